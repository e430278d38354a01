"""A supervisor: it keeps a plan, gives members instructions, checks their progress, and writes the final answer."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from folkmoot.agent.output import Output
from folkmoot.agent.reading import answer_of
from folkmoot.agent.window import consult
from folkmoot.chat.floor import Floor
from folkmoot.chat.names import fold, named_in
from folkmoot.chat.rules import Pick, Speaker
from folkmoot.chat.selector import roster
from folkmoot.errors import ConfigError
from folkmoot.members.member import Turn
from folkmoot.messages import Message, clip
from folkmoot.models import Item, Model
from folkmoot.models.prompt import Prompt
from folkmoot.result import Stop
from folkmoot.run.scope import Scope

if TYPE_CHECKING:
    from folkmoot.chat.chat import Chat

SUPERVISOR = "supervisor"
_TRIES = 3
_IDLE_CHECKS_PER_PLAN = 2
_MOST_REPLANS = 2

_ROLE = """You supervise a team, and do none of its work yourself. The members:
{roster}

Each time you are asked, give:
- plan: the steps that remain.
- progress: whether the latest messages brought the task closer to done.
- assignments: who acts now, each with one specific instruction. Several work at once and can't see each other's \
replies, so give more than one only for independent work. Give none once the task is done.
- answer: once the task is done, the whole final answer for the user. Until then, an empty string."""


@dataclass
class Assignment:
    member: str
    instruction: str


@dataclass
class Decision:
    plan: list[str]
    progress: bool
    assignments: list[Assignment]
    answer: str


@dataclass
class _Ledger:
    """What the supervisor knows in one run."""

    output: Output
    prompt: Prompt = field(default_factory=Prompt)
    seen: int = 0
    plan: list[str] = field(default_factory=list)
    idle_checks: int = 0
    replans: int = 0


@dataclass(eq=False)
class Supervisor(Speaker):
    model: Model | None = None
    leads = True

    def check(self, chat: Chat) -> None:
        self.models(chat)
        if SUPERVISOR in map(fold, chat.members):
            raise ConfigError(f'"{SUPERVISOR}" is the name under which this policy speaks. Rename that member.')

    def models(self, chat: Chat) -> Sequence[Model]:
        return [self.model or chat.first_model]

    async def open(self, floor: Floor) -> None:
        floor.state[self] = _Ledger(Output(Decision))

    def brief(self, floor: Floor, turn: Turn) -> None:
        turn.notes.append(f"The {SUPERVISOR} gives you instructions. Carry out your latest one.")

    async def choose(self, floor: Floor, scope: Scope, candidates: list[str]) -> list[Pick] | Stop:
        ledger: _Ledger = floor.state[self]
        decision = await self._decide(floor, scope, candidates, "Decide what happens next.")
        if decision and decision.assignments and floor.turns:
            ledger.idle_checks = 0 if decision.progress else ledger.idle_checks + 1
        if ledger.idle_checks >= _IDLE_CHECKS_PER_PLAN:
            if ledger.replans == _MOST_REPLANS:
                return Stop("stalled", SUPERVISOR)
            ledger.idle_checks, ledger.replans = 0, ledger.replans + 1
            scope.notice("replan", "The team is making no progress, so the supervisor makes a new plan.")
            decision = await self._decide(floor, scope, candidates, "That plan has stalled. Make a different one.")
        if not decision:
            name = floor.next_in_order(candidates)
            scope.notice(
                "selector-fallback", f'The supervisor named no candidate, so "{name}" speaks, as next in order.'
            )
            return [Pick(name, "next in order, as the supervisor named no candidate")]
        if not decision.assignments:
            self._answer(floor, decision.answer)
            return Stop("done", SUPERVISOR)
        if decision.plan != ledger.plan:
            ledger.plan = decision.plan
            scope.notice("plan", "\n".join(f"{number}. {step}" for number, step in enumerate(decision.plan, 1)))
        orders = "\n".join(f"@{one.member}: {one.instruction}" for one in decision.assignments)
        floor.messages.append(message := Message(SUPERVISOR, orders))
        floor.scope.say(f"orders{floor.turns + 1}", message)
        return [
            Pick(one.member, f"assigned by the supervisor: {clip(one.instruction, 200)}")
            for one in decision.assignments
        ]

    async def _decide(self, floor: Floor, scope: Scope, candidates: list[str], request: str) -> Decision | None:
        ledger: _Ledger = floor.state[self]
        schema = json.loads(json.dumps(ledger.output.schema()))
        schema["$defs"]["Assignment"]["properties"]["member"]["enum"] = list(floor.chat.members)
        if ledger.plan:  # restated, so that it outlives any trimming
            request += f" Your plan so far: {'; '.join(ledger.plan)}."
        request += f" Who may act now: {', '.join(candidates)}. Reply in JSON."
        for _ in range(_TRIES):
            try:
                decision: Decision = ledger.output.parse(await self._ask(floor, scope, request, schema))[0]
                decision.assignments = _allowed(floor, decision.assignments, candidates)
                if not decision.assignments and not decision.answer.strip():
                    raise ValueError("it has neither an assignment nor an answer")
                return decision
            except ValueError as problem:
                request = f"That can't be used: {problem}. Reply again, in JSON."
        return None

    async def _ask(self, floor: Floor, scope: Scope, request: str, schema: dict[str, Any] | None) -> str:
        ledger: _Ledger = floor.state[self]
        prompt, chat = ledger.prompt, floor.chat
        for index in range(ledger.seen, len(floor.messages)):
            message = floor.messages[index]
            if index == floor.task:
                prompt.task = len(prompt.parts)
            if message.speaker != SUPERVISOR or index < floor.task:
                prompt.add(Item("user", f"{message.speaker}: {message.text}"))
        ledger.seen = len(floor.messages)
        prompt.add(Item("user", request))
        notes = [_ROLE.format(roster=roster(chat, list(chat.members))), chat.memory.note(floor) if chat.memory else ""]
        notes.append(f"The schema: {json.dumps(schema, ensure_ascii=False)}" if schema else "")
        prompt.instructions = "\n\n".join(filter(None, notes))
        prompt.output = schema
        prompt.add(reply := (await consult(scope, SUPERVISOR, self.models(chat)[0], prompt)).item)
        return answer_of(reply.text)

    def _answer(self, floor: Floor, text: str) -> None:
        floor.enter(f"answer{floor.turns}", Message(SUPERVISOR, text))

    async def close(self, floor: Floor, stop: Stop) -> None:
        """Stopped short, it still gives the best answer that it can. A stop condition that was met has its own."""
        if stop.reason not in ("done", "consensus") and floor.chat.answer_by not in floor.answers:
            request = "The team has stopped. In plain text, not JSON, give the user the best final answer that you can."
            closing = floor.scope.labelled(f"close{floor.turns}")
            self._answer(floor, await closing.enter(lambda scope: self._ask(floor, scope, request, None)))


def _allowed(floor: Floor, assignments: list[Assignment], candidates: list[str]) -> list[Assignment]:
    """As many of them as can run at once, within the turn limit and with each entry following the transitions."""
    chat, allowed = floor.chat, list[Assignment]()
    for one in assignments[: chat.turn_limit - floor.turns]:
        name = named_in(one.member, chat.members)
        if name is None or (not allowed and name not in candidates):
            raise ValueError(f'"{one.member}" is not one of {", ".join(candidates)}')
        if allowed:
            before = allowed[-1].member
            may_follow = name in chat.transitions.followers(before) and not chat.transitions.is_conditional(
                before, name
            )
            if not may_follow or any(earlier.member == name for earlier in allowed):
                break
        allowed.append(Assignment(name, one.instruction))
    return allowed
