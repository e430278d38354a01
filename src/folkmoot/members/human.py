"""A person as a member."""

from __future__ import annotations

from folkmoot.gates.question import ask
from folkmoot.members.member import Member
from folkmoot.members.turn import Speech, Turn
from folkmoot.members.view import View
from folkmoot.messages import Message
from folkmoot.prompts import chat as wording
from folkmoot.result import Question


class Human(Member):
    """A person in a chat. At a terminal the run asks them; anywhere else it pauses until they answer.

    Args:
        name: What the other members call them.
        description: What they are there for. A model that chooses speakers reads it.
    """

    def __init__(self, name: str, *, description: str | None = None) -> None:
        super().__init__(name, description, wording.HUMAN)

    async def speak(self, turn: Turn, view: View) -> Speech:
        last, briefing = turn.messages[-1], turn.briefing
        lines = [f"{last.speaker}: {last.text}", briefing.cue, *(aside.note() for aside in briefing.asides)]
        question = Question(turn.scope.at("message"), "message", self.name, "\n".join(filter(None, lines)))
        return Speech(Message(self.name, await ask(turn.scope, question)))
