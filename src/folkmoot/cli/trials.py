"""A comparison as one run, with each trial nested in it. So one budget covers them all, and it resumes like any run.

Trials go task by task, not policy by policy, so that a budget that runs out leaves the policies about level.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from folkmoot.agent.agent import Agent
from folkmoot.agent.conversational import Conversational
from folkmoot.agent.reading import find_word
from folkmoot.chat.chat import Chat
from folkmoot.chat.memory import Memory
from folkmoot.chat.rules import Rule
from folkmoot.errors import ConfigError, FolkmootError, ModelError
from folkmoot.members.member import Human
from folkmoot.result import Result
from folkmoot.run.job import Job
from folkmoot.run.scope import Scope
from folkmoot.speakers import as_speaker, manual
from folkmoot.teamfile.tasks import Task
from folkmoot.usage import Usage
from folkmoot.values import as_text, fingerprint, plain

SINGLE = "single agent"
_ONE_TRIAL_ONLY = ("bad-output", "cut-off", "empty", "overflow", "refused")  # any other fault would fail them all


@dataclass(frozen=True, slots=True)
class Trial:
    """`correct` is None with no expected answer, and for a trial that was cut short through no fault of its own."""

    policy: str
    task: int
    stop: str
    turns: int
    usage: Usage
    output: Any
    correct: bool | None


@dataclass(slots=True)
class Row:
    policy: str
    tasks: int = 0
    turns: int = 0
    usage: Usage = field(default_factory=Usage)
    stops: Counter[str] = field(default_factory=Counter)
    correct: int = 0
    graded: int = 0

    def add(self, trial: Trial) -> None:
        self.tasks += 1
        self.turns += trial.turns
        self.usage.add(trial.usage)
        self.stops[trial.stop] += 1
        self.correct += bool(trial.correct)
        self.graded += trial.correct is not None


def contenders(chat: Chat, policies: Sequence[str]) -> dict[str, Conversational[Any]]:
    if any(isinstance(member, Human) for member in chat.members.values()) or manual in map(as_speaker, policies):
        raise ConfigError("A comparison runs unattended, so it takes no human member, nor the manual policy.")
    return {**{policy: _under(chat, policy) for policy in policies}, SINGLE: _alone(chat)}


def _under(chat: Chat, policy: str) -> Chat:
    variant, speaker = copy(chat), as_speaker(policy)
    variant.name = policy
    variant.speaker = chat.speaker if type(chat.speaker) is type(speaker) else speaker  # with the team's model for it
    # Without its name, or what one trial remembered would help the next.
    variant.memory = chat.memory and Memory(chat.memory.facts, writers=chat.memory.writers)
    swapped: dict[object, Rule | None] = {chat.speaker: variant.speaker, chat.memory: variant.memory}
    variant.rules = [swapped.get(rule) or rule for rule in chat.rules]
    variant.speaker.check(variant)
    return variant


def _alone(chat: Chat) -> Agent[Any]:
    """One agent that is told all that the team is, and has all of its tools."""
    agents = list(_agents_of(chat))
    if not agents:
        raise ConfigError(f'"{chat.name}" has no agent, so there is nothing to compare.')
    answerer = next((agent for agent in agents if agent.name == chat.answer_by), None)
    notes = ["Do the whole task yourself, and reply with the final answer. A team would share it like this:"]
    notes += [f"- {agent.name}: {agent.instructions}" for agent in agents]
    notes += [f"Keep in mind: {fact}" for fact in (chat.memory.facts if chat.memory else ())]
    tools = {getattr(tool, "name", id(tool)): tool for agent in agents for tool in agent.tools}
    return Agent(
        SINGLE,
        (answerer or agents[0]).model,
        instructions="\n".join(notes),
        tools=list(tools.values()),
        output=(answerer or agents[-1]).output,
    )


def _agents_of(chat: Chat) -> Iterator[Agent[Any]]:
    for member in chat.members.values():
        if isinstance(member, Chat):
            yield from _agents_of(member)
        elif isinstance(member, Agent):
            yield member


def comparison(
    name: str, entrants: dict[str, Conversational[Any]], tasks: list[Task], exact: bool, report: Callable[[Trial], None]
) -> Job:
    for entrant in entrants.values():
        entrant.check(images=False)

    def note(policy: str, number: int, result: Result[Any], *, counts: bool) -> None:
        expected = tasks[number - 1].expected
        correct = is_correct(result.output, expected, exact) if expected and counts else None
        members = getattr(entrants[policy], "members", [SINGLE])
        turns = sum(message.speaker in members for message in result.messages[1:])
        report(Trial(policy, number, result.stop.reason, turns, result.usage, plain(result.output), correct))

    async def body(scope: Scope, result: Result[Any]) -> None:
        for number, task in enumerate(tasks, 1):
            for policy, entrant in entrants.items():
                try:
                    note(policy, number, await entrant.run(task.text), counts=True)
                except FolkmootError as error:
                    is_its_own = isinstance(error, ModelError) and error.code in _ONE_TRIAL_ONLY
                    if hasattr(error, "result") and (is_its_own or error.result.usage.requests):
                        note(policy, number, error.result, counts=is_its_own)
                    if not is_its_own:
                        raise

    models = [model for entrant in entrants.values() for model in entrant.models]
    mark = fingerprint(list(entrants), [task.text for task in tasks])
    return Job(name, "comparison", mark, body, f"compare {', '.join(entrants)}", models=models)


def is_correct(output: Any, expected: str, exact: bool) -> bool:
    """Whether the output, or a field of a typed one, is the answer or else holds it as a whole word or number."""
    if isinstance(output := plain(output), dict | list):
        parts = output.values() if isinstance(output, dict) else output
        return any(is_correct(part, expected, exact) for part in parts)
    given, wanted = _normal(as_text(output)), _normal(expected)
    if exact:
        return given == wanted
    return any(
        not re.search(r"\d[.,]$|(?<!\w)-$", given[max(start - 2, 0) : start] if wanted[:1].isdigit() else "")
        and not re.match(r"\d[.,]\d", given[end - 1 : end + 2])
        for start, end in find_word(given, wanted)
    )


def _normal(text: str) -> str:
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return folded.rstrip(".。") or folded
