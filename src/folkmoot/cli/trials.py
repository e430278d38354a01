"""A comparison as one run, with each trial nested in it. So one budget covers them all, and it resumes like any run.

Trials go task by task, not policy by policy, so that a budget that runs out leaves the policies about level.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from folkmoot.agent.agent import Agent
from folkmoot.agent.conversational import Conversational
from folkmoot.chat.chat import Chat
from folkmoot.chat.memory import Memory
from folkmoot.chat.policies import as_speaker, manual
from folkmoot.chat.rules import Rule, Speaker
from folkmoot.cli.baselines import SINGLE, VOTE, MajorityVote, single_agent
from folkmoot.cli.chance import interval
from folkmoot.cli.grading import is_correct, is_unusable_reply
from folkmoot.errors import ConfigError, FolkmootError
from folkmoot.members.human import Human
from folkmoot.result import Result
from folkmoot.run.job import Job
from folkmoot.run.scope import Scope
from folkmoot.teamfile.tasks import Task
from folkmoot.usage import Usage
from folkmoot.values import fingerprint, plain

Entrants = dict[str, Conversational[Any]]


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
    """The totals of one policy, team or baseline. `interval` is that of its accuracy."""

    policy: str
    tasks: int = 0
    turns: int = 0
    usage: Usage = field(default_factory=Usage)
    stops: Counter[str] = field(default_factory=Counter)
    correct: int = 0
    graded: int = 0
    interval: tuple[float, float] | None = None

    def add(self, trial: Trial) -> None:
        """Count one more trial."""
        self.tasks += 1
        self.turns += trial.turns
        self.usage.add(trial.usage)
        self.stops[trial.stop] += 1
        if trial.correct is not None:
            self.correct += trial.correct
            self.graded += 1
            self.interval = interval(self.correct, self.graded)


def under_policies(chat: Chat, policies: Sequence[str]) -> Entrants:
    """A copy of the chat for each speaker policy."""
    entrants: Entrants = {}
    for policy in policies:
        speaker = as_speaker(policy)
        is_its_own = type(chat.speaker) is type(speaker)  # and so may have the team's own model
        entrants[policy] = _variant(chat, policy, chat.speaker if is_its_own else speaker)
    return entrants


def as_written(team: Agent[Any] | Chat, name: str) -> Conversational[Any]:
    """The team under its own policy."""
    return _variant(team, name, team.speaker) if isinstance(team, Chat) else team


def baselines(team: Agent[Any] | Chat, votes: int, exact: bool) -> Entrants:
    """A single agent, unless the team is one, and a vote among that agent's answers."""
    alone = single_agent(team) if isinstance(team, Chat) else team
    entrants: Entrants = {} if alone is team else {SINGLE: alone}
    if votes:
        entrants[VOTE] = MajorityVote(alone, votes, bare=exact)
    return entrants


def _variant(chat: Chat, name: str, speaker: Speaker) -> Chat:
    if speaker is manual or any(isinstance(member, Human) for member in chat.members.values()):
        raise ConfigError("A comparison runs unattended, so it takes no human member, nor the manual policy.")
    variant = copy(chat)
    variant.name, variant.speaker = name, speaker
    # Without its name, or what one trial remembered would help the next.
    variant.memory = chat.memory and Memory(chat.memory.facts, writers=chat.memory.writers)
    swapped: dict[object, Rule | None] = {chat.speaker: variant.speaker, chat.memory: variant.memory}
    variant.rules = [swapped.get(rule) or rule for rule in chat.rules]
    variant.speaker.check(variant)
    return variant


def comparison(name: str, entrants: Entrants, tasks: list[Task], exact: bool, report: Callable[[Trial], None]) -> Job:
    """The run that gives every task to every entrant, and reports each trial as it ends."""
    for entrant in entrants.values():
        entrant.check(images=False)

    def note(policy: str, number: int, result: Result[Any], *, counts: bool) -> None:
        expected = tasks[number - 1].expected
        correct = is_correct(result.output, expected, exact) if expected and counts else None
        entrant = entrants[policy]
        turns = sum(not isinstance(entrant, Chat) or said.speaker in entrant.members for said in result.messages[1:])
        report(Trial(policy, number, result.stop.reason, turns, result.usage, plain(result.output), correct))

    async def hold_trial(policy: str, number: int, scope: Scope) -> None:
        try:
            note(policy, number, await entrants[policy].run(tasks[number - 1].text), counts=True)
        except FolkmootError as error:
            is_its_own = is_unusable_reply(error)
            if hasattr(error, "result") and (is_its_own or error.result.usage.requests):
                note(policy, number, error.result, counts=is_its_own)
            if not is_its_own:
                raise

    # The vote has steps of its own and no part in the fingerprint, so a comparison resumes with or without it.
    others = [policy for policy in entrants if policy != VOTE]

    async def body(scope: Scope, result: Result[Any]) -> None:
        for number in range(1, len(tasks) + 1):
            for policy in others:
                await hold_trial(policy, number, scope)
            if VOTE in entrants:
                await scope.labelled(f"vote{number}").enter(partial(hold_trial, VOTE, number))

    models = [model for entrant in entrants.values() for model in entrant.models]
    mark = fingerprint(others, [task.text for task in tasks])
    return Job(name, "comparison", mark, body, f"compare {', '.join(entrants)}", models=models)
