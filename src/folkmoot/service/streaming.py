"""What a client can be shown before a run has ended: the start of a message, and lines of progress.

Most protocols can't take text back. So a reply is passed on as it arrives only while it is sure to be the message.
"""

from __future__ import annotations

from folkmoot.agent.agent import Agent
from folkmoot.events import ToolStarted, TurnStarted, parent_of
from folkmoot.service.following import Preview, Update
from folkmoot.teamfile import Team

_MAY_NOT_BE_PROSE = ("<", "{", "[", "`")  # reasoning in tags, JSON, or a tool call written as text


class MessageStream:
    """One message, sent piece by piece while its reply arrives."""

    def __init__(self, speaker: str) -> None:
        self._label = f"{speaker}:"  # a model often opens with its own name, which its message leaves out
        self._sent: list[str] = []
        self._held = ""
        self._waits_for_the_end = False

    @property
    def has_begun(self) -> bool:
        """Whether any of it has been sent."""
        return bool(self._sent)

    def more(self, text: str) -> str:
        """Take more of the reply, and return what can be sent of it."""
        if self._waits_for_the_end:
            return ""
        self._held += text
        if not self._sent:
            self._held = self._held.lstrip().removeprefix(self._label).lstrip()
            self._waits_for_the_end = self._held.startswith(_MAY_NOT_BE_PROSE)
            if self._waits_for_the_end or self._label.startswith(self._held):
                return ""
        ready = self._held.rstrip()  # a message has no space at its end
        self._held = self._held[len(ready) :]
        self._sent.append(ready)
        return ready

    def rest(self, message: str) -> str | None:
        """What is left to send of the finished message. None if what was sent is not how it begins."""
        sent = "".join(self._sent)
        return message[len(sent) :] if message.startswith(sent) else None

    def holds(self, message: str) -> bool:
        """Whether all of `message` has been sent, perhaps with a closing line, such as a vote, that it leaves out."""
        return "".join(self._sent).startswith(message)


class AnswerStream(MessageStream):
    """A run's answer. Only a lone agent with no tools is known to be writing it before it has finished."""

    def __init__(self, team: Team) -> None:
        super().__init__(team.name)
        agent = team.runnable
        self._is_known_early = isinstance(agent, Agent) and not agent.tools and agent.output is str
        self._step: str | None = None

    def hear(self, update: Update) -> str:
        """What `update` adds to the answer."""
        if not (self._is_known_early and isinstance(update, Preview) and is_in_a_turn(update.step)):
            return ""
        if self._step is None:
            self._step = update.step
        elif update.step != self._step or not update.offset:  # the call was made again
            self._is_known_early = False
            return ""
        return self.more(update.text)


def is_in_a_turn(step: str) -> bool:
    """Whether a call is made by a member of the outermost agent or chat for its own turn, such as "3.0"."""
    return parent_of(step).isdigit() and step.rpartition(".")[2].isdigit()


def progress(update: Update) -> str | None:
    """A line that tells a waiting person what has just begun."""
    if isinstance(update, TurnStarted):
        return f"{update.speaker} is speaking."
    if isinstance(update, ToolStarted):
        return f"{update.agent} is calling {update.name}."
    return None
