"""`@step`: a user's function as part of the journal."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any, Generic, ParamSpec, TypeVar, overload

from folkmoot import loops
from folkmoot.errors import ConfigError, FolkmootError, RunFailed
from folkmoot.events import Event, RunEnded
from folkmoot.result import Result
from folkmoot.run import runnable
from folkmoot.run.job import Job
from folkmoot.run.scope import Scope, is_context
from folkmoot.values import Returns, fingerprint, hints_of, name_of

P = ParamSpec("P")
T = TypeVar("T")
Called = TypeVar("Called")

_OPTIONS = ("budget", "store", "run_id", "deps", "answers")


class Step(Generic[P, T, Called]):
    """A function whose result is recorded. Call it for its value, or `run` it, with a run's options, for a `Result`."""

    def __init__(self, function: Callable[P, Any]) -> None:
        functools.update_wrapper(self, function)
        self.name = name_of(function)
        self._function = function
        self._returns = Returns(function)
        self._signature = inspect.signature(function)

    def __get__(self, instance: object, owner: type | None = None) -> Step[..., T, Called]:
        return self if instance is None else Step(self._function.__get__(instance, owner))

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Called:
        """In async code, await it. A sync function called from sync code gives its value directly."""
        work = runnable.run(self.job(*args, **kwargs), {})

        async def value() -> Any:
            try:
                return (await work).output
            except RunFailed as error:
                own = error.__cause__
                if type(error) is not RunFailed or not own or isinstance(own, FolkmootError):
                    raise
            raise own

        blocks = not inspect.iscoroutinefunction(self._function) and loops.running_loop() is None
        return loops.run_blocking(value()) if blocks else value()  # type: ignore[return-value]

    def run(self, *args: Any, **kwargs: Any) -> Coroutine[Any, Any, Result[T]]:
        return runnable.run(*self._split(args, kwargs))

    def run_sync(self, *args: Any, **kwargs: Any) -> Result[T]:
        return runnable.run_sync(*self._split(args, kwargs))

    def stream(self, *args: Any, **kwargs: Any) -> AsyncGenerator[Event, None]:
        return runnable.stream(*self._split(args, kwargs))

    def _split(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Job, dict[str, Any]]:
        options = {name: kwargs.pop(name) for name in _OPTIONS if name in kwargs}
        for name in options:
            if name in self._signature.parameters and name not in self._signature.bind_partial(*args).arguments:
                raise ConfigError(f'"{name}" is both a run option and a parameter of {self.name}. Pass it by position.')
        return self.job(*args, **kwargs), options

    @functools.cached_property
    def _context_names(self) -> list[str]:
        return [name for name, hint in hints_of(self._function).items() if name != "return" and is_context(hint)]

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        """As callers see it, a model among them: without the parameters that the run fills in."""
        own = [one for name, one in self._signature.parameters.items() if name not in self._context_names]
        return self._signature.replace(parameters=own)

    def job(self, *args: Any, **kwargs: Any) -> Job:
        given = self.__signature__.bind(*args, **kwargs)
        given.apply_defaults()
        self._returns.adapter  # noqa: B018
        stored: Any = None

        async def body(scope: Scope, result: Result[Any]) -> None:
            nonlocal stored
            if (ended := scope.journal.find(RunEnded, scope.step)) and ended.reason == "done":
                stored = ended.output
                try:
                    result.output = self._returns.load(stored)
                except ValueError:
                    raise scope.run.mismatch(scope.step, f'the return type of "{self.name}"') from None
                return
            await scope.journal.commit()
            call = self._signature.bind_partial()
            call.arguments.update(given.arguments, **dict.fromkeys(self._context_names, scope.context()))
            stored = self._returns.dump(await scope.call(self._function, *call.args, **call.kwargs))
            result.output = self._returns.load(stored)

        return Job(
            self.name,
            "step",
            fingerprint(given.arguments, getattr(self._function, "__self__", None)),
            body,
            output=lambda _: stored,
        )


@overload
def step(function: Callable[P, Coroutine[Any, Any, T]]) -> Step[P, T, Coroutine[Any, Any, T]]: ...
@overload
def step(function: Callable[P, T]) -> Step[P, T, Any]: ...
def step(function: Callable[P, Any]) -> Step[P, Any, Any]:
    """Make a function durable: once it has finished, a resumed run gets its recorded result without calling it."""
    return Step(function)
