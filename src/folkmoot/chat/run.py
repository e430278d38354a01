"""One run of a chat: replay the turns that were recorded, then pick speakers and let them speak until it ends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from folkmoot import loops
from folkmoot.chat.rules import Condition, Rule, Speaker
from folkmoot.chat.state import DRAFT_AS_NEEDED, PARALLEL_OPENING, ChatState, Pick
from folkmoot.chat.turns import TurnTaker
from folkmoot.events import Asked, CallStarted, RunEnded, Said, TurnStarted
from folkmoot.gates.question import ask
from folkmoot.members.labels import SUPERVISOR
from folkmoot.members.recorded import begun_by, drop, dropped, ending_of
from folkmoot.result import Stop
from folkmoot.run.scope import Scope
from folkmoot.values import plain


class ChatRun:
    """The loop. All that the journal holds stands, whatever the policy, transitions, limits and members are now."""

    def __init__(
        self, state: ChatState, speaker: Speaker, until: Condition | None, rules: Sequence[Rule], notes: Sequence[str]
    ) -> None:
        self.state, self.speaker, self.until, self.rules = state, speaker, until, rules
        self.group, self.scope, self.journal = state.group, state.scope, state.scope.journal
        self.taker = TurnTaker(state, rules, notes)
        self.undrafted = dict.fromkeys(self.group.drafters if self.group.opening != "in_turn" else ())

    async def run(self) -> None:
        """Go on to the end, and fill in the result."""
        state, ending = self.state, self._final_ending()
        try:
            for rule in self.rules:
                await rule.open(state)
            while picks := self._recorded_picks():
                is_over = ending or state.turns >= self.group.turn_limit
                if is_over and not self._have_begun(picks):
                    break
                await self._replay_choice(picks)
                await self._take(picks)
            state.result.stop = await self._replay_ending(ending) if ending else await self._go_on()
        finally:
            self._conclude()
        if ending and plain(state.result.output) != ending.output:  # others may have been given that
            state.result.output = ending.output

    def _final_ending(self) -> RunEnded | None:
        """The recorded ending, unless the chat was only cut short and may go on under today's settings."""
        ending = ending_of(self.scope)
        if not ending or self.scope.step:  # what follows a nested chat was built on its ending
            return ending
        return ending if ending.reason in ("done", "consensus") or ending.by == SUPERVISOR else None

    def _recorded_picks(self) -> list[Pick]:
        """The journal's next turns: those that began before any of them had finished."""
        picks: list[Pick] = []
        first_end = math.inf
        drops: list[int] = []
        while started := self.journal.find(TurnStarted, self.scope.at(self.state.number + len(picks))):
            all_were_dropped = picks and len(drops) == len(picks)
            if started.seq > (max(drops) if all_were_dropped else first_end):
                break
            picks.append(Pick(started.speaker, started.why))
            if said := self.journal.find(Said, started.step):
                first_end = min(first_end, said.seq)
            elif notice := dropped(self.scope.labelled(self.state.number + len(picks) - 1)):
                drops.append(notice.seq)
        return picks

    def _have_begun(self, picks: list[Pick]) -> bool:
        """Whether the journal has more of these turns than who was to take them."""
        steps = (self.scope.at(self.state.number + offset) for offset in range(len(picks)))
        return any(len(self.journal.under(step)) > 1 for step in steps)

    async def _replay_choice(self, picks: list[Pick]) -> None:
        state, group = self.state, self.group
        state.must_speak = None
        await self._replay_policy()
        if orders := self.journal.find(Said, self.scope.at(f"orders{state.number}")):
            state.messages.append(orders.message)
            self.journal.add_once(orders)

        first, last = picks[0], state.last
        is_checked = last and not first.is_draft and last.speaker in group.members and first.name in group.members
        if last and is_checked and first.name not in group.transitions.followers(last.speaker):
            self.scope.run.changed(self.scope.at(state.number), f'the turn of "{first.name}"', "transitions")

    async def _replay_policy(self) -> None:
        if self.speaker.leads:
            await self._choice_scope().enter(lambda scope: self.speaker.replay(self.state, scope))

    async def _replay_ending(self, ending: RunEnded) -> Stop:
        await self._replay_policy()
        if answer := self.journal.find(Said, self.scope.at(f"answer{self.state.number - 1}")):
            self.state.enter(answer.message)
            self.journal.add_once(answer)
        return Stop(ending.reason, ending.by)

    async def _go_on(self) -> Stop:
        while True:
            picks = await self._next()
            if isinstance(picks, Stop):
                await self.speaker.close(self.state, picks)
                return picks
            await self._take(picks)

    async def _next(self) -> list[Pick] | Stop:
        state, group = self.state, self.group
        if answered := await self._answer_to_open_choice():
            return answered
        if group.opening == "parallel" and self.undrafted:
            return [Pick(name, PARALLEL_OPENING) for name in self.undrafted]
        if state.turns and self.until is not None:
            stop = await self.until.met(state, self.scope.labelled(f"stop{state.number - 1}"))
            if stop:
                return stop
        if state.turns >= group.turn_limit:
            return Stop("max_turns" if group.turn_limit == group.max_turns else "max_rounds")
        if forced := state.must_speak:
            state.must_speak = None
            return [forced]
        return self._drafts_as_needed() or await self._choose()

    async def _answer_to_open_choice(self) -> list[Pick]:
        """A person who was asked to choose has the say, whatever the policy is now."""
        asked = self.journal.find(Asked, self.scope.at(f"pick{self.state.number}"))
        if not asked:
            return []
        name = await ask(self.scope, asked.question)
        return [Pick(name, "chosen by a person")] if name in self.group.members else []

    def _drafts_as_needed(self) -> list[Pick]:
        """At first, as many as could make the quorum. After that, one at a time."""
        if not self.undrafted:
            return []
        needed = min(filter(None, (rule.drafts_needed(self.group) for rule in self.rules)))
        return [Pick(name, DRAFT_AS_NEEDED) for name in islice(self.undrafted, max(needed - self.state.turns, 1))]

    async def _choose(self) -> list[Pick] | Stop:
        state, speaker = self.state, self.speaker
        holder = state.conversation.floor
        if speaker.keeps_the_floor and not state.last and holder and holder in self.group.members:
            return [Pick(holder, "holds the floor")]
        candidates = state.candidates()
        if not candidates:
            return Stop("dead_end", state.last.speaker if state.last else None)
        if len(candidates) == 1 and not speaker.leads:
            return [Pick(candidates[0], "only candidate" if state.last else "first")]
        return await self._choice_scope().enter(lambda scope: speaker.choose(state, scope, candidates))

    def _choice_scope(self) -> Scope:
        """The step of the next choice. If another policy began on that, this one gets a step of its own."""
        scope = self.scope.labelled(f"pick{self.state.number}")
        call = self.journal.find(CallStarted, scope.at(0))
        is_begun = self.journal.under(scope.at(0))
        is_anothers = is_begun and (call.agent if call else "") != self.speaker.agent
        if is_anothers or self.journal.find(Asked, scope.step):
            return self.scope.labelled(f"pick{self.state.number}-{self.speaker.agent}")
        return scope

    async def _take(self, picks: list[Pick]) -> None:
        """Several picks speak at once, unseen by each other, and enter the transcript in the order given."""
        state = self.state
        turns = [(pick, self.scope.labelled(state.number + offset)) for offset, pick in enumerate(picks)]
        for pick, scope in turns:
            self.journal.add_once(TurnStarted(scope.step, pick.name, pick.why))
        turns = [(pick, scope) for pick, scope in turns if self._is_kept(pick, scope)]
        outcomes = await loops.gather_all(self.taker.take(pick, scope) for pick, scope in turns)
        state.number += len(picks)
        for (pick, scope), outcome in zip(turns, outcomes, strict=True):
            self.taker.finish(pick, scope, outcome)
            if pick.is_draft:
                self.undrafted.pop(pick.name, None)
            else:  # the discussion has begun
                self.undrafted.clear()

    def _is_kept(self, pick: Pick, scope: Scope) -> bool:
        """False for the unfinished turn of a member who is gone, or whose name another kind of member has taken."""
        if dropped(scope):
            return False
        member = self.group.members.get(pick.name)
        if self.journal.find(Said, scope.step):
            if not member:
                self.scope.run.changed(scope.step, f'the turn of "{pick.name}"', "members")
            return True
        if member and begun_by(scope) in (None, member.of):
            return True
        drop(scope, pick.name)
        return False

    def _conclude(self) -> None:
        state, result, answer_by = self.state, self.state.result, self.group.answer_by
        has_consensus = result.stop.reason == "consensus"
        if result.agreement and has_consensus:
            result.agreement = replace(result.agreement, reached=True)
        if answer_by in state.answers:
            result.output = state.answers[answer_by]
        elif state.agreed and has_consensus:
            result.output = state.answer_in(state.agreed)
        elif not answer_by or self.speaker.leads:
            result.output = next(reversed(state.answers.values()), None)
