"""What agents and chats share: each is a member, and can also be run on a task of its own."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, TypeVar

from folkmoot.errors import ConfigError
from folkmoot.members.member import Member
from folkmoot.members.view import ConversationState
from folkmoot.messages import USER, Image, Message, content
from folkmoot.result import Result
from folkmoot.run.job import Job
from folkmoot.run.runnable import Runnable
from folkmoot.run.scope import Scope
from folkmoot.values import fingerprint, plain

T = TypeVar("T")
Task = str | Sequence[str | Image]


class Conversational(Member, Runnable[Task, T]):
    """An agent or a chat."""

    of: str
    max_depth: int
    _checked: frozenset[bool] = frozenset()

    @abstractmethod
    async def converse(self, scope: Scope, result: Result[Any], task: int, state: ConversationState) -> None:
        """Carry on from `result.messages`, where the task is at index `task`. Fill in `result`, and update `state`."""

    @abstractmethod
    def _check(self, *, images: bool) -> None: ...

    def check(self, *, images: bool) -> None:
        if images not in self._checked:  # once, however many agents delegate to this one
            self._check(images=images)
            self._checked = self._checked | {images}

    def edges(self) -> dict[str, list[str]] | None:
        """Who may follow whom, unless anyone may."""
        return None

    def job(self, task: Task, history: Sequence[Message] = ()) -> Job:
        parts = [task] if isinstance(task, str) else task
        if not isinstance(parts, Sequence) or not all(isinstance(part, str | Image) for part in parts):
            raise ConfigError(f"A task is text, or a list of text and images, not {type(task).__name__}.")
        text, images = content(parts)
        if not text.strip() and not images:
            raise ConfigError(f'The task is empty. Say what "{self.name}" should do.')
        if not isinstance(history, Sequence) or not all(isinstance(message, Message) for message in history):
            raise ConfigError("history is a list of Message, such as an earlier result's messages.")
        asked = Message(USER, text, images=images)
        job = self.job_from([*history, asked], len(history))
        job.input = {"task": plain(asked), "history": plain(history)}
        return job

    def job_from(self, messages: list[Message], task: int, state: ConversationState | None = None) -> Job:
        """The work of carrying on from `messages`, where the task is at index `task`.

        `state` is what earlier runs of the same conversation left, and is updated in place.
        """
        self.check(images=any(message.images for message in messages))

        async def body(scope: Scope, result: Result[Any]) -> None:
            result.messages += messages
            scope.say("task", messages[task])
            await self.converse(scope, result, task, state or ConversationState())

        return Job(
            self.name,
            self.of,
            fingerprint([(message.speaker, message.text, message.images) for message in messages]),
            body,
            title=messages[task].text,
            models=self.models,
            edges=self.edges(),
            max_depth=self.max_depth,
        )
