"""What agents and chats share: each is a member, and can also be run on a task of its own."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from os import PathLike
from typing import Any, TypeVar

from folkmoot.agent.continuing import attach_tool_rounds, keep, restore
from folkmoot.agent.guarding import blocked, passed_history, put_in_force, screened
from folkmoot.errors import ConfigError
from folkmoot.journal.past import Past
from folkmoot.journal.stored import dump_message
from folkmoot.members.member import Member
from folkmoot.members.view import ConversationState
from folkmoot.messages import USER, Attachment, Message, content
from folkmoot.result import Result
from folkmoot.run.hooks import Hooks
from folkmoot.run.job import Job
from folkmoot.run.runnable import Runnable
from folkmoot.run.scope import Scope
from folkmoot.values import fingerprint

T = TypeVar("T")
Task = str | Sequence[str | Attachment]


class Conversational(Member, Runnable[Task, T]):
    """An agent or a chat."""

    of: str
    max_depth: int
    hooks: Sequence[Hooks] = ()
    _checked: frozenset[tuple[bool, bool]] = frozenset()

    @abstractmethod
    async def converse(self, scope: Scope, result: Result[Any], task: int, state: ConversationState) -> None:
        """Carry on from `result.messages`, where the task is at index `task`. Fill in `result`, and update `state`."""

    @property
    def answers_in_text(self) -> bool:
        """Whether the type of its output is `str`."""
        return False

    @abstractmethod
    def _check(self, *, images: bool, documents: bool) -> None: ...

    def check(self, *, images: bool, documents: bool = False) -> None:
        if (images, documents) not in self._checked:  # once, however many agents delegate to this one
            self._check(images=images, documents=documents)
            self._checked = self._checked | {(images, documents)}

    def edges(self) -> dict[str, list[str]] | None:
        """Who may follow whom, unless anyone may."""
        return None

    def message_from(self, task: Task) -> Message:
        """`task`, checked, as the user's message."""
        parts = [task] if isinstance(task, str | bytes) else task
        if not isinstance(parts, Sequence):
            raise _not_a_task(task)
        for part in parts:
            if not isinstance(part, str | Attachment):
                raise _not_a_task(part)
        given = content(parts)
        if not given.text.strip() and not given.attachments:
            raise ConfigError(f'The task is empty. Say what "{self.name}" should do.')
        return given.said_by(USER)

    def job(self, task: Task, history: Sequence[Message] = ()) -> Job:
        asked = self.message_from(task)
        if not isinstance(history, Sequence) or not all(isinstance(message, Message) for message in history):
            raise ConfigError("history is a list of Message, such as an earlier result's messages.")
        job = self.job_from([*history, asked], len(history))
        job.input = {"task": dump_message(asked), "history": [dump_message(message) for message in history]}
        return job

    def job_from(self, messages: list[Message], task: int, *, is_new: bool = True, past: Past | None = None) -> Job:
        """The work of carrying on from `messages`, where the task is at index `task`.

        Unless it `is_new`, the task is already in a transcript, and too late for hooks. `past` is a conversation that
        the caller keeps itself, which comes before the messages.
        """
        self.check(images=any(one.images for one in messages), documents=any(one.documents for one in messages))
        added = Past()

        async def body(scope: Scope, result: Result[Any]) -> None:
            put_in_force(scope, self.name, self.hooks, scope.step)
            earlier = past or (None if scope.step else scope.journal.past)
            result.messages += earlier.messages if earlier else ()
            try:
                if not blocked(scope):
                    await self._take_task(scope, result, list(messages), task, earlier, added)
            except Exception:
                if not blocked(scope):
                    raise
            if stop := blocked(scope):
                scope.forget_failures()
                before = [*(earlier.messages if earlier else ()), *passed_history(scope, messages[:task])]
                result.messages, result.agreement = [*before, *scope.journal.spoken(scope.step)], None
                result.stop, result.output = stop, stop.detail if self.answers_in_text else None

        return Job(
            self.name,
            self.of,
            fingerprint([(one.speaker, one.text, (*one.images, *one.documents)) for one in messages]),
            body,
            title=messages[task].text,
            models=self.models,
            edges=self.edges(),
            max_depth=self.max_depth,
            task=messages[task].text if is_new else None,
            hooks=self.hooks,
            added=added,
            as_stored=self.job_as_stored,
        )

    async def _take_task(
        self, scope: Scope, result: Result[Any], messages: list[Message], task: int, past: Past | None, added: Past
    ) -> None:
        history, asked = await screened(scope, messages[:task], messages[task])
        place = len(result.messages) + len(history)
        result.messages += [*history, asked, *messages[task + 1 :]]
        given = len(result.messages)
        scope.say("task", asked)
        state = restore(past, scope.run) if past else ConversationState()
        try:
            await self.converse(scope, result, place, state)
        finally:
            attach_tool_rounds(scope, result.messages, given)
            if past:
                keep(state, scope.run, len(result.messages), added)


def _not_a_task(value: object) -> ConfigError:
    problem = f"A task is text, or a list of text and images or documents, not {type(value).__name__}."
    if isinstance(value, PathLike | bytes):
        return ConfigError(f"{problem} For a file, use from_file or from_bytes of Document or Image.")
    return ConfigError(problem)
