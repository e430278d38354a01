"""`check` and `schema`: help with writing a team, at no cost."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

import click
from rich.table import Table
from rich.text import Text

from folkmoot.agent.agent import Agent
from folkmoot.agent.conversational import Conversational
from folkmoot.budget import keyed_in_words
from folkmoot.chat.chat import Chat
from folkmoot.cli import complain
from folkmoot.cli.options import model_option
from folkmoot.cli.screen import Screen, one_line, print_json, table, text
from folkmoot.cli.transcript import Colours
from folkmoot.errors import counted
from folkmoot.graph import Graph
from folkmoot.members.function import FunctionMember
from folkmoot.members.human import Human
from folkmoot.members.member import Member
from folkmoot.models.checks import check_model
from folkmoot.teamfile import load_team
from folkmoot.teamfile.document import spelling
from folkmoot.teamfile.schema import POLICIES, TEAM

_MOST_FOLLOWERS = 20


@click.command()
@click.argument("team")
@model_option
def check(team: str, model: str | None) -> None:
    """Validate a team and draw its transitions, with no model call.

    TEAM is a team file or file.py:name. If a team file needs a key, a model's extra or a program that is not here,
    that is a warning.
    """
    with redirect_stdout(sys.stderr):
        loaded = load_team(team, model)
    found, screen = loaded.runnable, Screen()
    if not loaded.lacks:
        for one in getattr(found, "models", ()):
            check_model(one, needs_price=any(budget.usd is not None for budget in loaded.budgets))
        if isinstance(found, Conversational):
            found.check(images=False)
    screen.print(Text.assemble(text(team, "bold"), (" is valid.", "green")))
    drawing = _Drawing(screen)
    if isinstance(found, Chat):
        drawing.chat(found)
    elif isinstance(found, Agent):
        drawing.members([found])
    elif isinstance(found, Graph):
        screen.print(text(f"\n{found.mermaid()}"))
    if limits := loaded.budget.limits():
        screen.print(f"\nBudget: {', '.join(f'{name} {limit:,}' for name, limit in limits.items())}")
    for shared in loaded.keyed:
        for name in shared.limits():
            screen.print(text(f"Shared budget: {keyed_in_words(shared, name)}"))
    for lack in dict.fromkeys(map(str, loaded.lacks)):
        complain(lack, "Warning")


@click.command()
def schema() -> None:
    """Print the JSON Schema of team files, for an editor's completion and checks."""
    print_json(TEAM)


class _Drawing:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._colours = Colours()

    def _name(self, name: str) -> Text:
        return Text.assemble(text(one_line(name), self._colours[name]))

    def members(self, members: Sequence[Member]) -> None:
        listing = table("member", "is")
        for member in members:
            listing.add_row(self._name(member.name), text(_described(member)))
        self._screen.print()
        self._screen.print_block(listing)

    def chat(self, chat: Chat) -> None:
        self.members(list(chat.members.values()))
        self._screen.print()
        is_crowd = chat.transitions.are_free and len(chat.members) > _MOST_FOLLOWERS
        self._screen.print_block("Anyone may follow anyone." if is_crowd else self._arrows(chat))
        openings = {"parallel": "All open at once. ", "as_needed": "Only as many draft as are needed. "}
        opener = openings.get(chat.opening, f"{chat.first} opens. " if chat.first else "")
        ending = "its stop condition, or " * (chat.until is not None)
        policies = {spelling(policy): policy for policy in POLICIES}
        policy = policies.get(spelling(type(chat.speaker).__name__), "a function")
        self._screen.print(
            text(f"\n{opener}Where several may speak, {policy} chooses. It ends at {ending}turn {chat.turn_limit:,}.")
        )
        for member in chat.members.values():
            if isinstance(member, Chat):
                self._screen.print(Text.assemble("\nWithin ", self._name(member.name), ":"))
                self.chat(member)

    def _arrows(self, chat: Chat) -> Table:
        arrows = table("after", "", "may speak")
        for name in chat.members:
            followers = chat.transitions.followers(name)
            shown = [self._edge(chat, name, follower) for follower in followers[:_MOST_FOLLOWERS]]
            shown += [Text(f"{len(followers) - len(shown)} more", "dim")] * (len(followers) > len(shown))
            targets = Text(", ").join(shown) if shown else Text("nobody: the chat ends", "dim")
            arrows.add_row(self._name(name), self._screen.mark("→", "->"), targets)
        return arrows

    def _edge(self, chat: Chat, source: str, target: str) -> Text:
        condition = chat.transitions.condition(source, target)
        return self._name(target) + text(condition and f" ({condition})", "dim")


def _described(member: Member) -> str:
    if isinstance(member, Agent):
        tools = ", ".join(getattr(tool, "name", type(tool).__name__) for tool in member.tools)
        parts = [member.model.name, tools and f"tools: {tools}", "" if member.output is str else "typed output"]
        return "; ".join(filter(None, parts))
    if isinstance(member, Chat):
        return f"a chat of {counted(len(member.members), 'member')}"
    if isinstance(member, Human | FunctionMember):
        return "a person" if isinstance(member, Human) else "a function"
    return member.description
