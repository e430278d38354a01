"""The kinds of node. Each turns the state into an update, and gives the same one on a replay."""

from __future__ import annotations

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from string import Formatter
from typing import Any

from folkmoot.agent.conversational import Conversational
from folkmoot.errors import ConfigError, RunFailed
from folkmoot.events import Asked, Recorded, RunStarted, Said
from folkmoot.gates.question import ask
from folkmoot.graph.copies import Copies
from folkmoot.graph.state import StateType, Update
from folkmoot.models import Model
from folkmoot.result import Question, Result
from folkmoot.run.answers import is_yes
from folkmoot.run.job import Job
from folkmoot.run.launch import launch
from folkmoot.run.options import Options
from folkmoot.run.runnable import Runnable
from folkmoot.run.scope import Scope, is_context
from folkmoot.run.steps import Step
from folkmoot.values import hints_of

Template = str | Callable[[Any], Any]


@dataclass(frozen=True, slots=True)
class Visit:
    """One run of a node."""

    name: str
    scope: Scope
    schema: StateType[Any]
    state: Any
    copies: Copies

    def update(self, values: Mapping[str, Any]) -> Update:
        return self.schema.dump(values, f'The node "{self.name}"')

    def write(self, outputs: Mapping[str, Any]) -> Update:
        """As `update`, but a single value for a field that gathers a list is one more item."""
        collects = self.schema.collects
        return self.update(
            {name: [one] if collects(name) and not isinstance(one, list) else one for name, one in outputs.items()}
        )

    def fill(self, template: Template) -> Any:
        if isinstance(template, str):
            return template.format_map(self.schema.values(self.state))
        return template(self.state)


class Node(ABC):
    """A step of a graph."""

    @abstractmethod
    def check(self, name: str, schema: StateType[Any]) -> None:
        """Refuse what can't work with this state, when the graph is built."""

    @abstractmethod
    async def visit(self, visit: Visit) -> Update:
        """Do the work, or carry on with a visit that was cut off."""

    async def replay(self, visit: Visit) -> None:  # noqa: B027
        """Go over a finished visit, to compare its setup and tell its messages again."""

    @abstractmethod
    def can_resume(self, scope: Scope) -> bool:
        """Whether what the visit `scope` has recorded, if anything, is the work of a node like this."""

    @property
    def models(self) -> Sequence[Model]:
        return ()


class Function(Node):
    """A function of the state. Its update is recorded, so a finished visit is never run again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        hints = {} if isinstance(function, Step) else hints_of(function)  # a step fills in its own context
        self._context_names = [name for name, hint in hints.items() if name != "return" and is_context(hint)]

    def check(self, name: str, schema: StateType[Any]) -> None:
        try:
            if not isinstance(self._function, Step):
                inspect.signature(self._function).bind(None, **dict.fromkeys(self._context_names))
        except TypeError:
            raise ConfigError(f'The node "{name}" must take the state, and after it nothing but a Context.') from None

    async def visit(self, visit: Visit) -> Update:
        async def compute(scope: Scope) -> Update:
            context = {name: scope.context() for name in self._context_names}
            with visit.copies.lent(visit.state, f'The node "{visit.name}"') as given:
                values = await scope.call(self._function, given, **context)
            if not isinstance(values, Mapping | None):
                raise RunFailed(
                    f'The node "{visit.name}" returned a {type(values).__name__}. '
                    "Return a dict of the fields to change, or None."
                )
            update = visit.update(values or {})
            visit.schema.apply(given, update)  # a trial on the copy: one that the state refuses must not be recorded
            return update

        update: Update = await visit.scope.recorded(visit.name, "", compute)
        return update

    def can_resume(self, scope: Scope) -> bool:
        return not (scope.journal.find(Asked, scope.at("approval")) or scope.journal.find(Recorded, scope.at("asks")))


@dataclass(frozen=True)
class Ask(Node):
    """An agent, chat or graph. It journals its own steps, so a replay enters it and gets its messages again."""

    runnable: Runnable[Any, Any]
    task: Template
    into: str

    def check(self, name: str, schema: StateType[Any]) -> None:
        if not isinstance(self.runnable, Runnable):
            raise ConfigError(f'The node "{name}" can ask an Agent, a Chat or a Graph, not {self.runnable!r}.')
        if isinstance(self.runnable, Conversational):
            self.runnable.check(images=False)
        elif not callable(self.task):
            raise ConfigError(f'The node "{name}" asks a graph, so its task is a function that gives the first state.')
        _check_template(self.task, name, schema)
        schema.require(self.into, f'The node "{name}"')

    @property
    def models(self) -> Sequence[Model]:
        return getattr(self.runnable, "models", ())

    async def visit(self, visit: Visit) -> Update:
        scope = visit.scope
        if _is_untouched(scope):  # without this, its run would look like one that a function had started
            scope.journal.add(Recorded(scope.at("asks"), self.runnable.name, ""))
        result = await self._run(visit)
        if not isinstance(self.runnable, Conversational) and result.stop.reason != "done":
            raise RunFailed(
                f'The graph in the node "{visit.name}" did not finish: {result.stop.reason}, by {result.stop.by}. '
                "Mend its edges, or raise its max_steps and resume."
            )
        return visit.write({self.into: result.output})

    async def replay(self, visit: Visit) -> None:
        await self._run(visit)

    def can_resume(self, scope: Scope) -> bool:
        journal = scope.journal
        if asks := journal.find(Recorded, scope.at("asks")):
            return asks.name == self.runnable.name
        started = journal.find(RunStarted, scope.at(0))
        if started and not journal.find(Recorded, scope.step):  # format 1 has only the run to go by
            return started.name == self.runnable.name
        return _is_untouched(scope)

    async def _run(self, visit: Visit) -> Result[Any]:
        return await visit.scope.enter(lambda _: launch(self._job(visit), Options()))

    def _job(self, visit: Visit) -> Job:
        """Once it has begun, it keeps the task that it began with, whatever the template gives now."""
        scope, job = visit.scope, self.runnable.job(visit.fill(self.task))
        started = scope.journal.find(RunStarted, scope.at(0))
        if not started or started.fingerprint == job.fingerprint:
            return job
        scope.run.changed(scope.step, f'the node "{visit.name}"', "task")
        if task := scope.journal.find(Said, f"{started.step}.task"):
            job = self.runnable.job([task.text, *task.images, *task.documents])
        return replace(job, fingerprint=started.fingerprint)  # a graph reads its first state from the journal


@dataclass(frozen=True)
class Approval(Node):
    """A question to a person."""

    prompt: Template
    into: str
    feedback: str | None

    def check(self, name: str, schema: StateType[Any]) -> None:
        _check_template(self.prompt, name, schema)
        for field in (self.into,) if self.feedback is None else (self.into, self.feedback):
            schema.require(field, f'The node "{name}"')
        try:
            schema.dump({self.into: [True] if schema.collects(self.into) else True}, name)
        except RunFailed:
            raise ConfigError(f'The node "{name}" writes a yes or no into "{self.into}", so make it a bool.') from None

    async def visit(self, visit: Visit) -> Update:
        answer = await ask(visit.scope, self._question(visit))
        if is_yes(answer) or self.feedback is None:
            return visit.write({self.into: is_yes(answer)})
        return visit.write({self.into: False, self.feedback: answer})

    async def replay(self, visit: Visit) -> None:
        self._question(visit)

    def can_resume(self, scope: Scope) -> bool:
        return bool(scope.journal.find(Asked, scope.at("approval"))) or _is_untouched(scope)

    def _question(self, visit: Visit) -> Question:
        """An answer belongs to the question that the person was shown."""
        question = Question(visit.scope.at("approval"), "approval", visit.name, str(visit.fill(self.prompt)))
        asked = visit.scope.journal.find(Asked, question.id)
        if asked and asked.question.prompt != question.prompt:
            visit.scope.run.changed(question.id, f'the node "{visit.name}"', "question")
        return asked.question if asked else question


def as_node(name: str, given: object) -> Node:
    """What was given in `nodes=`, as a node."""
    if isinstance(given, Node):
        return given
    if isinstance(given, Runnable):
        raise ConfigError(
            f'The node "{name}" needs a task and a field for its answer: '
            f'Graph.ask({given.name}, "Do this with {{field}}", into="field").'
        )
    if not callable(given):
        raise ConfigError(
            f'The node "{name}" must be a function, Graph.ask(...) or Graph.approval(...), not {given!r}.'
        )
    return Function(given)


def _is_untouched(scope: Scope) -> bool:
    """Whether the journal has no more of this visit than that it is due."""
    return len(scope.journal.under(scope.step)) <= 1


def _check_template(template: Template, name: str, schema: StateType[Any]) -> None:
    if callable(template):
        return
    try:
        fields = [field for _, field, _, _ in Formatter().parse(template) if field is not None]
    except (ValueError, TypeError) as error:
        raise ConfigError(f'Can\'t read the text of the node "{name}": {error}. Write a brace as two.') from None
    for field in fields:
        schema.require(re.split(r"[.\[]", field)[0], f'The text of the node "{name}"')
