"""What agents and chats share: each is a member, and can also be run on a task of its own."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, TypeVar

from folkmoot.errors import ConfigError
from folkmoot.members.member import Member
from folkmoot.messages import USER, Image, Message, content
from folkmoot.result import Result
from folkmoot.run.job import Job
from folkmoot.run.runnable import Runnable
from folkmoot.run.scope import Scope
from folkmoot.values import fingerprint, plain

T = TypeVar("T")
Task = str | Sequence[str | Image]


class Conversational(Member, Runnable[Task, T]):
    of: str
    max_depth: int
    _checked: frozenset[bool] = frozenset()

    @abstractmethod
    async def converse(self, scope: Scope, result: Result[Any], task: int) -> None:
        """Carry on from `result.messages`, where the task is at index `task`, and fill in `result`."""

    @abstractmethod
    def _check(self, *, images: bool) -> None: ...

    def check(self, *, images: bool) -> None:
        if images not in self._checked:  # once, however many agents delegate to this one
            self._check(images=images)
            self._checked = self._checked | {images}

    def edges(self) -> dict[str, list[str]] | None:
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
        job = self.job_from([*history, asked := Message(USER, text, images=images)], len(history))
        job.input = {"task": plain(asked), "history": plain(history)}
        return job

    def job_from(self, messages: list[Message], task: int) -> Job:
        self.check(images=any(message.images for message in messages))

        async def body(scope: Scope, result: Result[Any]) -> None:
            result.messages += messages
            scope.say("task", messages[task])
            await self.converse(scope, result, task)

        mark = fingerprint([(message.speaker, message.text, message.images) for message in messages])
        title = messages[task].text
        return Job(self.name, self.of, mark, body, title, None, self.models, self.edges(), self.max_depth)
