"""A supervisor: it keeps a plan, gives members instructions, checks their progress, and writes the final answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from folkmoot.agent.output import Output
from folkmoot.agent.reading import answer_of
from folkmoot.agent.window import consult
from folkmoot.chat import format_1
from folkmoot.chat.gaps import ask_for_gaps
from folkmoot.chat.group import Group
from folkmoot.chat.names import named_in
from folkmoot.chat.rules import Speaker
from folkmoot.chat.state import ChatState, Pick
from folkmoot.errors import ConfigError
from folkmoot.events import CallEnded, Notice, Recorded, Said
from folkmoot.gates.hooks import hooks_at
from folkmoot.gates.model import is_answered
from folkmoot.gates.review import Review, add_retry
from folkmoot.members.labels import SUPERVISOR, fold, one_line
from folkmoot.members.member import Member
from folkmoot.members.recorded import calls_in
from folkmoot.members.turn import Briefing
from folkmoot.messages import Message, clip
from folkmoot.models import Item, Model
from folkmoot.prompts import agent as agent_wording, supervisor as wording
from folkmoot.result import Stop
from folkmoot.run.scope import Scope

_TRIES = 3
_IDLE_CHECKS_PER_PLAN = 2
_MOST_REPLANS = 2


@dataclass
class Assignment:
    member: str
    instruction: str


@dataclass
class Decision:
    """A reply that leaves out a field is read by the others."""

    done: bool = False
    answer: str = ""
    progress: bool = True
    plan: list[str] = field(default_factory=list)
    assignments: list[Assignment] = field(default_factory=list)
    parallel: bool = True


@dataclass
class _Ledger:
    """What the supervisor knows in one run, beside its view."""

    output: Output
    plan: str = ""
    idle_checks: int = 0
    replans: int = 0
    awaited: list[str] = field(default_factory=list)  # given a later step by its last decision, and not yet heard


@dataclass(eq=False)
class Supervisor(Speaker):
    """Its orders and answer are messages, and its plan is a notice, so a replay reads none of its replies."""

    model: Model | None = None
    leads = True
    agent = SUPERVISOR

    def check(self, group: Group) -> None:
        self.models(group)
        if SUPERVISOR in map(fold, group.members):
            raise ConfigError(f'"{SUPERVISOR}" is the name under which this policy speaks. Rename that member.')

    def models(self, group: Group) -> Sequence[Model]:
        return [self.model or group.first_model]

    async def open(self, state: ChatState) -> None:
        state.learnt[self] = _Ledger(Output(Decision))

    def brief(self, state: ChatState, member: Member, briefing: Briefing) -> None:
        briefing.notes.append(wording.MEMBER.format(supervisor=SUPERVISOR))
        ask_for_gaps(state, member.name, briefing)

    async def choose(self, state: ChatState, scope: Scope, candidates: list[str]) -> list[Pick] | Stop:
        ledger: _Ledger = state.learnt[self]
        decision = await self._decide(state, scope, candidates, _opening_request(state, ledger))
        if decision and decision.assignments and state.turns:
            ledger.idle_checks = 0 if decision.progress else ledger.idle_checks + 1
        if ledger.idle_checks >= _IDLE_CHECKS_PER_PLAN:
            if ledger.replans >= _MOST_REPLANS:
                return Stop("stalled", SUPERVISOR)
            ledger.idle_checks, ledger.replans = 0, ledger.replans + 1
            scope.notice("replan", "The team is making no progress, so the supervisor makes a new plan.")
            decision = await self._decide(state, scope, candidates, wording.REPLAN)
        if ledger.idle_checks:
            scope.journal.add_once(Recorded(scope.at("idle"), "checks without progress", "", ledger.idle_checks))
        if ledger.awaited:
            scope.journal.add_once(Recorded(scope.at("awaited"), "members with a later step", "", ledger.awaited))

        if not decision:
            name = state.next_in_order(candidates)
            scope.notice(
                "selector-fallback", f'The supervisor named no candidate, so "{name}" speaks, as next in order.'
            )
            return [Pick(name, "next in order, as the supervisor named no candidate")]
        if not decision.assignments:
            self._answer(state, decision.answer)
            return Stop("done", SUPERVISOR)
        return self._assign(state, scope, decision)

    async def replay(self, state: ChatState, scope: Scope) -> None:
        ledger: _Ledger = state.learnt[self]
        journal, everyone = scope.journal, list(state.group.members)
        calls = [step for step in calls_in(scope) if is_answered(scope, step)]
        for number in range(len(calls)):
            again = wording.AGAIN.format(problem=agent_wording.UNFIT)
            request = again if number else self._request(state, everyone, _opening_request(state, ledger))
            await self._ask(state, scope, request, self._schema(state))

        plan, replan = journal.find(Notice, scope.at("plan")), journal.find(Notice, scope.at("replan"))
        for notice in filter(None, [replan, plan]):
            journal.add_once(notice)
        ledger.plan = plan.text if plan else ledger.plan
        ledger.replans += bool(replan)
        awaited = journal.find(Recorded, scope.at("awaited"))
        ledger.awaited = awaited.value if awaited else []
        last_reply = journal.find(CallEnded, calls[-1]) if calls else None
        if last_reply and journal.is_format_1(last_reply) and state.turns and not replan:
            ledger.idle_checks = ledger.idle_checks + 1 if format_1.reports_no_progress(last_reply.text) else 0
        else:
            idle = journal.find(Recorded, scope.at("idle"))
            ledger.idle_checks = idle.value if idle else 0

    async def close(self, state: ChatState, stop: Stop) -> None:
        """Stopped short, it still gives the best answer that it can. A stop condition that was met has its own."""
        if stop.reason in ("done", "consensus") or state.group.answer_by in state.answers:
            return
        closing = state.scope.labelled(f"close{state.number - 1}")
        text = await closing.enter(lambda scope: self._ask(state, scope, wording.CLOSE, None))
        recorded = closing.journal.find(Said, state.scope.at(f"answer{state.number - 1}"))
        self._answer(state, recorded.text if recorded else text)

    def _assign(self, state: ChatState, scope: Scope, decision: Decision) -> list[Pick]:
        ledger: _Ledger = state.learnt[self]
        plan = "\n".join(f"{number}. {step}" for number, step in enumerate(decision.plan, 1))
        if plan != ledger.plan:
            ledger.plan = plan
            scope.notice("plan", plan)
        orders = (wording.ORDER.format(member=one.member, instruction=one.instruction) for one in decision.assignments)
        message = Message(SUPERVISOR, "\n".join(orders))
        state.messages.append(message)
        state.scope.say(f"orders{state.number}", message)
        return [
            Pick(one.member, f"assigned by the supervisor: {clip(one.instruction, 200)}")
            for one in decision.assignments
        ]

    def _answer(self, state: ChatState, text: str) -> None:
        message = Message(SUPERVISOR, text)
        state.scope.say(f"answer{state.number - 1}", message)
        state.enter(message)

    async def _decide(self, state: ChatState, scope: Scope, candidates: list[str], request: str) -> Decision | None:
        ledger: _Ledger = state.learnt[self]
        request = self._request(state, candidates, request)
        # Up to a new plan, a recorded reply that another call follows was of no use, however it reads now.
        retried = 0 if scope.journal.find(Notice, scope.at("replan")) else len(calls_in(scope)) - 1
        for number in range(_TRIES):
            reply = await self._ask(state, scope, request, self._schema(state))
            try:
                if number < retried:
                    raise ValueError(agent_wording.UNFIT)
                decision: Decision = ledger.output.parse(reply)[0]
                listed = decision.assignments
                decision.assignments = _allowed(state, _to_start_now(decision, state.turns), candidates)
                if not decision.assignments and not decision.answer.strip():
                    raise ValueError(wording.NOTHING_DECIDED)
                ledger.awaited = _awaited(state, listed, decision.assignments)
                return decision
            except ValueError as problem:
                request = wording.AGAIN.format(problem=one_line(str(problem)))
        ledger.awaited = []
        return None

    def _request(self, state: ChatState, candidates: list[str], request: str) -> str:
        plan = one_line(state.learnt[self].plan)  # restated, so that it outlives any trimming
        replied = ", ".join(name for name in state.answers if name != SUPERVISOR)
        sentences = [
            plan and wording.PLAN_SO_FAR.format(plan=plan),
            replied and wording.REPLIED.format(names=replied),
            request,
            wording.CANDIDATES.format(candidates=", ".join(candidates)),
        ]
        return " ".join(filter(None, sentences))

    def _schema(self, state: ChatState) -> dict[str, Any]:
        """A model fills in the fields in this order, so it judges whether the task is done before it plans."""
        text, flag = {"type": "string"}, {"type": "boolean"}
        assignment = _object(member=text | {"enum": list(state.group.members)}, instruction=text)
        plan, assignments = {"type": "array", "items": text}, {"type": "array", "items": assignment}
        if _is_at_start(state):  # given the chance, a small model makes up an answer and asks nobody
            return _object(plan=plan, assignments=assignments | {"minItems": 1}, parallel=flag)
        if state.learnt[self].awaited:  # or it takes one member's guess for another's answer, and ends early
            return _object(progress=flag, plan=plan, assignments=assignments | {"minItems": 1}, parallel=flag)
        return _object(
            missing=text, done=flag, answer=text, progress=flag, plan=plan, assignments=assignments, parallel=flag
        )

    async def _ask(self, state: ChatState, scope: Scope, request: str, schema: dict[str, Any] | None) -> str:
        group, view = state.group, state.conversation.views[SUPERVISOR]
        view.catch_up(SUPERVISOR, state.messages, state.task, group.folded_names)
        prompt = view.prompt
        prompt.add(Item("user", request))
        notes = [wording.ROLE.format(roster=group.roster(list(group.members))), state.memory_note]
        prompt.instructions = "\n\n".join(filter(None, notes))
        prompt.output = schema
        prompt.setup = {"members": group.roster_setup(), "memory": state.memory}
        for tries in count(1):  # until it passes any hooks, which on the last try means an error
            review = Review(_text_of, lambda _: None, tries < _TRIES) if hooks_at(scope, "on_reply") else None
            called = await consult(scope, SUPERVISOR, self.models(group)[0], prompt, review=review)
            if called.retry is None:
                break
            add_retry(prompt, called.retry)
        prompt.add(called.item)
        return _text_of(called.item)


def _text_of(reply: Item) -> str:
    return answer_of(reply.text)


def _is_at_start(state: ChatState) -> bool:
    return len(state.messages) == 1


def _opening_request(state: ChatState, ledger: _Ledger) -> str:
    if ledger.awaited:
        return wording.CARRY_ON.format(names=", ".join(ledger.awaited))
    return wording.BEGIN if _is_at_start(state) else wording.DECIDE


def _object(**fields: Any) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields)}


def _to_start_now(decision: Decision, turns: int) -> list[Assignment]:
    """Work that depends on other work waits for a later decision, which is made with that result in view."""
    is_finished = decision.done and decision.answer.strip() and turns
    if is_finished:
        return []
    return decision.assignments if decision.parallel else decision.assignments[:1]


def _awaited(state: ChatState, listed: list[Assignment], started: list[Assignment]) -> list[str]:
    """The members whose first step was listed, and must wait for a later decision."""
    if not started:
        return []
    names = dict.fromkeys(named_in(one.member, state.group.members) for one in listed)
    has_a_turn = {*state.answers, *(one.member for one in started)}
    return [name for name in names if name and name not in has_a_turn]


def _allowed(state: ChatState, assignments: list[Assignment], candidates: list[str]) -> list[Assignment]:
    """As many of them as can run at once, within the turn limit and with each entry following the transitions."""
    group, allowed = state.group, list[Assignment]()
    for one in assignments[: group.turn_limit - state.turns]:
        name = named_in(one.member, group.members)
        if name is None or (not allowed and name not in candidates):
            raise ValueError(wording.NOT_A_CANDIDATE.format(name=one.member, candidates=", ".join(candidates)))
        if allowed:
            before = allowed[-1].member
            may_follow = name in group.transitions.followers(before)
            is_assigned = any(earlier.member == name for earlier in allowed)
            if is_assigned or not may_follow or group.transitions.is_conditional(before, name):
                break
        allowed.append(Assignment(name, one.instruction))
    return allowed
