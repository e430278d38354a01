"""One run of a chat: find the candidates, pick one, let them speak, check the stops."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from folkmoot import loops
from folkmoot.agent.reading import split_asides
from folkmoot.chat.rules import Pick, Rule
from folkmoot.events import TurnStarted
from folkmoot.members.member import Seat, Turn
from folkmoot.messages import Message
from folkmoot.result import Result, Stop
from folkmoot.run.scope import Scope

if TYPE_CHECKING:
    from folkmoot.chat.chat import Chat

_MOST_NAMES_TOLD = 20


class Floor:
    def __init__(self, chat: Chat, scope: Scope, result: Result[Any], task: int) -> None:
        self.chat, self.scope, self.result, self.task = chat, scope, result, task
        self.messages = result.messages
        self.turns = 0
        self.last: Message | None = None  # the latest from a member
        self.state: dict[Rule, Any] = {}
        self.must_speak: Pick | None = None
        self.agreed: Message | None = None  # the message that holds the leading answer, in a discussion
        self.answers: dict[str, Any] = {}  # what each speaker last said that could be the output, oldest first
        self._seats: dict[str, Seat] = {}

    async def run(self) -> None:
        chat = self.chat
        try:
            for rule in chat.rules:
                await rule.open(self)
            if chat.opening == "parallel":
                await self._take([Pick(name, "parallel opening") for name in chat.drafters])
            while not isinstance(picks := await self._next(), Stop):
                await self._take(picks)
            await chat.speaker.close(self, picks)
            self.result.stop = picks
        finally:
            self._conclude()

    def _conclude(self) -> None:
        result, answer_by = self.result, self.chat.answer_by
        if result.agreement and result.stop.reason == "consensus":
            result.agreement = replace(result.agreement, reached=True)
        if answer_by in self.answers:
            result.output = self.answers[answer_by]
        elif self.agreed and result.stop.reason == "consensus":
            result.output = self.answer_in(self.agreed)
        elif not answer_by or self.chat.speaker.leads:
            result.output = next(reversed(self.answers.values()), None)

    async def _next(self) -> list[Pick] | Stop:
        chat, number = self.chat, self.turns + 1
        # If the journal has the next turn, the chat went on from here, whatever a predicate would say today.
        recorded = self.scope.journal.find(TurnStarted, self.scope.at(number))
        until = chat.until if self.turns and not recorded else None
        if until is not None and (stop := await until.met(self, self.scope.labelled(f"stop{self.turns}"))):
            return stop
        if self.turns >= chat.turn_limit:
            return Stop("max_turns" if self.turns == chat.max_turns else "max_rounds")
        if forced := self.must_speak:
            self.must_speak = None
            return [forced]
        if recorded and not chat.speaker.leads:
            if recorded.speaker not in (chat.transitions.followers(self.last.speaker) if self.last else chat.members):
                raise self.scope.run.mismatch(recorded.step, f'the turn of "{recorded.speaker}"')
            return [Pick(recorded.speaker, recorded.why)]
        candidates = self.candidates()
        if not candidates:
            return Stop("dead_end", self.last.speaker if self.last else None)
        if len(candidates) == 1 and not chat.speaker.leads:
            return [Pick(candidates[0], "only candidate" if self.last else "first")]
        return await self.scope.labelled(f"pick{number}").enter(
            lambda scope: chat.speaker.choose(self, scope, candidates)
        )

    def candidates(self) -> list[str]:
        if self.last:
            return self.chat.transitions.after(self.last)
        return [self.chat.first] if self.chat.first else list(self.chat.members)

    def next_in_order(self, candidates: list[str]) -> str:
        """The first candidate after the last speaker, going round the members."""
        order = list(self.chat.members)
        start = order.index(self.last.speaker) + 1 if self.last else 0
        allowed = set(candidates)
        return next(name for name in order[start:] + order[:start] if name in allowed)

    async def _take(self, picks: list[Pick]) -> None:
        """Several picks speak at once, unseen by each other, and enter the transcript in the order given."""
        turns = [self._brief(pick, self.turns + offset) for offset, pick in enumerate(picks, 1)]
        spoken = await loops.gather_all(map(self._speak, turns))
        for turn, message in zip(turns, spoken, strict=True):
            self.turns += 1
            self.last = message
            self.enter(self.turns, message, self.turns)
            if not message.text:
                turn.scope.notice("empty-turn", f'"{message.speaker}" said nothing.')
            for rule in self.chat.rules:
                rule.hear(self, turn, message)

    def _brief(self, pick: Pick, number: int) -> Turn:
        turn = Turn(self.scope.labelled(number), self.chat.members[pick.name], self.messages, self.task, cue=pick.cue)
        self.scope.journal.add_once(TurnStarted(turn.scope.step, pick.name, pick.why))
        others = [name for name in list(self.chat.members)[:_MOST_NAMES_TOLD] if name != pick.name]
        turn.notes += self.chat.outer_notes
        turn.role = (
            f"You are {pick.name}, in a group chat with {', '.join(others) or 'the user'}. "
            "Their messages start with their names. Write only your own next message."
        )
        for rule in self.chat.rules:
            rule.brief(self, turn)
        return turn

    async def _speak(self, turn: Turn) -> Message:
        member = turn.member
        seat = self._seats.get(member.name) or self._seats.setdefault(member.name, member.seat())
        message = await turn.scope.enter(lambda _: seat(turn))
        if turn.asides and message.data is None:
            text, turn.heard = split_asides(message.text, [aside.key for aside in turn.asides])
            message = replace(message, text=text)
        return message

    def enter(self, label: str | int, message: Message, turn: int = 0) -> None:
        self.messages.append(message)
        self.scope.say(label, message, turn)
        if (answer := self.answer_in(message)) != "":
            self.answers.pop(message.speaker, None)
            self.answers[message.speaker] = answer

    def answer_in(self, message: Message) -> Any:
        """What `message` gives as an output: its parsed object, or its text less any stop word."""
        if message.data is not None:
            return message.data
        text = message.text
        for rule in self.chat.rules:
            text = rule.strip(self, message.speaker, text)
        return text
