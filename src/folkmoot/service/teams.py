"""The teams that the server was given, and the most that each may spend.

These are all that it ever runs. It loads no code that a request or a stored run names.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from folkmoot.agent.conversational import Conversational
from folkmoot.budget import Budget, Budgets, check_budget, keyed, own_limits
from folkmoot.errors import ConfigError, suggest
from folkmoot.events import RunStarted
from folkmoot.messages import Attachment, Message
from folkmoot.run.job import Job
from folkmoot.run.runnable import Runnable
from folkmoot.run.steps import Step
from folkmoot.service.callers import Caller
from folkmoot.service.refusals import Refused
from folkmoot.teamfile import Team, is_same_team, load_team

Given = Runnable[Any, Any] | Step[..., Any, Any] | Team | str | os.PathLike[str]
GivenTeams = Sequence[Given] | Mapping[str, Given]

SERVED = "served"  # the key, in a run's source, of the name under which a server ran it


class Teams:
    """The served teams by name. Each one's `budget` is its ceiling: its own, with the server's over it."""

    def __init__(self, given: GivenTeams, budget: Budgets) -> None:
        if isinstance(given, str) or not isinstance(given, Sequence | Mapping):
            raise ConfigError("teams is a list, or a mapping from names, of agents, chats, graphs or team files.")
        check_budget(budget)
        self.by_name: dict[str, Team] = {}
        for name, one in given.items() if isinstance(given, Mapping) else (("", one) for one in given):
            team = _loaded(one)
            if (name := name or team.label) in self.by_name:
                raise ConfigError(f'Two teams are named "{name}". Give one of them another name.')
            ceiling = replace(team.budget, **own_limits(budget))
            self.by_name[name] = replace(
                team, source=team.source | {SERVED: name}, budget=ceiling, keyed=[*team.keyed, *keyed(budget)]
            )

    def named(self, name: str | None) -> Team:
        """The team that a request names. It may name none if there is only one."""
        if not self.by_name:
            raise Refused("unknown_team", "This server was given no team, so it only shows runs. Start it with one.")
        if name is None and len(self.by_name) == 1:
            return next(iter(self.by_name.values()))
        if name not in self.by_name:
            problem = "Say which team to run." if name is None else f'There is no team "{name[:200]}".'
            raise Refused("unknown_team", f"{problem} {suggest((name or '')[:200], self.by_name)}")
        return self.by_name[name]

    def converses(self, name: str) -> bool:
        """Whether the team is an agent or a chat, and so can hold a conversation."""
        return isinstance(self.named(name).runnable, Conversational)

    def of(self, started: RunStarted | None) -> Team | None:
        """The team that can carry on a run, whoever began it."""
        teams = [team for team in self.by_name.values() if started and _is_of(team, started)]
        return teams[0] if len(teams) == 1 else None

    def budget_for(
        self, team: Team, owner: Caller | None, asked: Budget, earlier: Mapping[str, float] | None = None
    ) -> list[Budget]:
        """What was asked for, else what the run had, and in any case within the server's budgets and its owner's."""
        owners = owner.budget if owner else None
        limits: dict[str, Any] = {**(earlier or {}), **asked.limits()}
        for name, most in own_limits([team.budget, Budget(**own_limits(owners))]).items():
            if asked.limits().get(name, 0) > most:
                raise ConfigError(
                    f"This server allows each run a budget of {name}={most:,} at most. "
                    "Ask for less, or start the server with more."
                )
            limits[name] = min(limits.get(name, most), most)
        return [Budget(**limits), *team.keyed, *keyed(owners)]


def job_for(team: Team, task: str | None, attachments: Sequence[Attachment], history: Sequence[Message]) -> Job:
    """The team's work on `task`, after a `history` that a client brings."""
    job = team.job(task, attachments)
    if history and isinstance(team.runnable, Conversational):
        return replace(team.runnable.job([task or "", *attachments], history), label=job.label)
    return job


def _is_of(team: Team, started: RunStarted) -> bool:
    if not (source := started.source):  # a script's run, which only a team from Python can be
        return team.name == started.name and "file" not in team.source
    if SERVED in source and source[SERVED] != team.source[SERVED]:
        return False
    return is_same_team(source, team.source) and team.name == started.name


def _loaded(given: Given) -> Team:
    if isinstance(given, str | os.PathLike):
        return load_team(os.fspath(given))
    if isinstance(given, Runnable | Step):
        return Team(given, {})
    if not isinstance(given, Team):
        raise ConfigError(f"A team is an Agent, Chat, Graph, @step function or team file, not {given!r}.")
    return given
