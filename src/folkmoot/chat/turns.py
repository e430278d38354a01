"""One turn of a chat: brief the member, let it speak, decide what its words come to, and record that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from folkmoot.agent.agent import Agent
from folkmoot.agent.reading import split_asides
from folkmoot.chat import format_1
from folkmoot.chat.handoff import HandoffTool
from folkmoot.chat.rules import Rule
from folkmoot.chat.state import ChatState, Heard, Pick, Stated
from folkmoot.chat.votes import read_vote
from folkmoot.events import Asked, Said
from folkmoot.members.human import Human
from folkmoot.members.member import TEXT_SCHEMA, Member
from folkmoot.members.turn import Briefing, Speech, Turn
from folkmoot.messages import Message
from folkmoot.prompts import chat as wording
from folkmoot.run.scope import Scope, as_said

_MOST_NAMES_TOLD = 20

Outcome = tuple[Message, Stated | None]  # with nothing stated if all was decided when the turn was recorded


class TurnTaker:
    """Takes the turns of one run. `notes` are what a chat that this one is a member of has told it."""

    def __init__(self, state: ChatState, rules: Sequence[Rule], notes: Sequence[str]) -> None:
        self.state, self.rules, self.notes = state, rules, notes
        self.group, self.journal = state.group, state.scope.journal

    async def take(self, pick: Pick, scope: Scope) -> Outcome:
        """Have the member speak, or recall what it said."""
        state, said = self.state, self.journal.find(Said, scope.step)
        member = self.group.members.get(pick.name)
        if member is None:
            assert said
            return said.message, self._stated_in_format_1(scope, said)
        if not said and self.journal.find(Asked, scope.at("message")):  # a person was asked, so a person answers
            member = member if isinstance(member, Human) else Human(member.name)

        messages = state.messages[: state.task + 1] if pick.is_draft else state.messages
        turn = Turn(scope, messages, state.task, self._brief(member))
        view = state.conversation.views[member.name]
        if said:
            message = await scope.enter(lambda _: member.replay(turn, view, said))
            return message, self._stated_in_format_1(scope, said)
        return self._read(turn, await scope.enter(lambda _: member.speak(turn, view)))

    def finish(self, pick: Pick, scope: Scope, outcome: Outcome) -> None:
        """Enter the turn in the journal and the transcript, and tell the rules."""
        state, (message, stated) = self.state, outcome
        state.turns += 1
        recorded = self.journal.find(Said, scope.step)
        said = replace(recorded) if recorded else as_said(scope.step, message, state.turns)
        if stated:
            for rule in self.rules:
                rule.decide(state, pick, stated, said)
        self.journal.add_once(recorded or said)
        state.last = message
        state.enter(message)
        if not (message.text or recorded or said.vote in ("agree", "object")):
            scope.notice("empty-turn", f'"{message.speaker}" said nothing.')
        heard = Heard(scope, self.group.members.get(pick.name), message, said, is_replay=recorded is not None)
        for rule in self.rules:
            rule.hear(state, heard)

    def _brief(self, member: Member) -> Briefing:
        state = self.state
        others = [name for name in islice(self.group.members, _MOST_NAMES_TOLD) if name != member.name]
        briefing = Briefing(
            names=self.group.folded_names,
            notes=[*self.notes, state.memory_note],
            setup={"members": others, "memory": state.memory},
        )
        for rule in self.rules:
            rule.brief(state, member, briefing)
        has_tools = briefing.tools or (isinstance(member, Agent) and member.tools)
        role = wording.ROLE_WITH_TOOLS if has_tools else wording.ROLE
        briefing.role = role.format(name=member.name, others=", ".join(others) or wording.ONLY_THE_USER)
        # Told only at the top how to end, a small model starts with the ending. Told to answer first, it calls no tool.
        can_only_write = isinstance(member, Agent) and not has_tools and member.schema == TEXT_SCHEMA
        if can_only_write and not briefing.cue:
            briefing.cue = briefing.reminder
        return briefing

    def _read(self, turn: Turn, speech: Speech) -> Outcome:
        message, asides = speech.message, speech.asides
        handoff = speech.ended_by.target if isinstance(speech.ended_by, HandoffTool) else None
        options = {aside.key: aside.options for aside in turn.briefing.asides}
        if options and (old := format_1.unrecorded_turn(turn.scope, message, options)):
            return old[0], replace(old[1], handoff=handoff)
        if message.data is None and not speech.reply:
            text, in_lines = split_asides(message.text, options)
            message, asides = replace(message, text=text), in_lines | asides
        vote, remark = read_vote(asides.get("VOTE", ""))
        # After a whole message a remark only sums it up. A vote that comes first may have the message on its line.
        if remark and message.data is None and not (message.text and speech.message.text.startswith(message.text)):
            message = replace(message, text=f"{remark}\n{message.text}".strip())
        return message, Stated(vote, asides.get("NEXT", ""), handoff, speech.reply)

    def _stated_in_format_1(self, scope: Scope, said: Said) -> Stated | None:
        return format_1.recorded_turn(scope, said) if self.journal.is_format_1(said) else None
