"""`@step`: a user's function as part of the journal."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from folkmoot import loops
from folkmoot.errors import ConfigError, FolkmootError, RunFailed
from folkmoot.events import Event, RunEnded
from folkmoot.result import Result
from folkmoot.run import runnable
from folkmoot.run.arguments import Arguments
from folkmoot.run.context import is_context
from folkmoot.run.job import Job
from folkmoot.run.options import RunOptions
from folkmoot.run.scope import Scope
from folkmoot.values import Returns, hints_of, name_of

P = ParamSpec("P")
Rest = ParamSpec("Rest")
T = TypeVar("T")
Called = TypeVar("Called")

# Any other option goes to the function if that takes the keyword, so a new option never breaks a step.
_ALWAYS_OPTIONS = ("budget", "store", "run_id", "deps", "answers")


class Step(Generic[P, T, Called]):
    """A function whose result is recorded. Call it for its value, or `run` it, with a run's options, for a `Result`."""

    def __init__(self, function: Callable[P, Any]) -> None:
        functools.update_wrapper(self, function)
        self.name = name_of(function)
        self._function = function
        self._returns = Returns(function)
        self._signature = inspect.signature(function)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Step[Concatenate[Any, Rest], T, Called], instance: object, owner: type | None = None
    ) -> Step[Rest, T, Called]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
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
        return _block_on(value()) if blocks else value()  # type: ignore[return-value]

    def run(self, *args: Any, **kwargs: Any) -> Coroutine[Any, Any, Result[T]]:
        """Run it with the function's own arguments, and any of the options of `Agent.run` but `history`.

        Its arguments aren't stored, so to resume it, give them again with the same `store` and `run_id`.
        """
        return runnable.run(*self._split(args, kwargs))

    def run_sync(self, *args: Any, **kwargs: Any) -> Result[T]:
        """`run`, for code that is not async, or a notebook."""
        return runnable.run_sync(*self._split(args, kwargs))

    def stream(self, *args: Any, **kwargs: Any) -> AsyncGenerator[Event, None]:
        """`run`, yielding each event. The last is `Finished`, with the result."""
        return runnable.stream(*self._split(args, kwargs))

    def _split(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Job, dict[str, Any]]:
        options = {name: kwargs.pop(name) for name in list(kwargs) if self._is_option(name)}
        for name in options.keys() & _ALWAYS_OPTIONS:
            if name in self._signature.parameters and name not in self._signature.bind_partial(*args).arguments:
                raise ConfigError(f'"{name}" is both a run option and a parameter of {self.name}. Pass it by position.')
        return self.job(*args, **kwargs), options

    def _is_option(self, name: str) -> bool:
        takes_it = any(
            one.kind is one.VAR_KEYWORD or (one.name == name and one.kind is not one.POSITIONAL_ONLY)
            for one in self._signature.parameters.values()
        )
        return name in _ALWAYS_OPTIONS or (name in RunOptions.__annotations__ and name != "history" and not takes_it)

    @functools.cached_property
    def _context_names(self) -> list[str]:
        return [name for name, hint in hints_of(self._function).items() if name != "return" and is_context(hint)]

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        """As callers see it, a model among them: without the parameters that the run fills in."""
        own = [one for name, one in self._signature.parameters.items() if name not in self._context_names]
        return self._signature.replace(parameters=own)

    def job(self, *args: Any, **kwargs: Any) -> Job:
        """Check the arguments and describe the call, without making it."""
        given = self.__signature__.bind(*args, **kwargs)
        given.apply_defaults()
        self._returns.check()
        stored: Any = None

        async def body(scope: Scope, result: Result[Any]) -> None:
            nonlocal stored
            ended = scope.journal.find(RunEnded, scope.step)
            is_replay = ended is not None and ended.reason == "done"
            stored = ended.output if ended and is_replay else await self._call(scope, given)
            try:
                result.output = self._returns.load(stored)
            except ValueError:
                if not is_replay:
                    raise
                raise scope.run.mismatch(scope.step, f'the return type of "{self.name}"') from None

        arguments = Arguments(given.arguments, getattr(self._function, "__self__", None))
        return Job(self.name, "step", arguments.fingerprint, body, output=lambda _: stored, arguments=arguments)

    async def _call(self, scope: Scope, given: inspect.BoundArguments) -> Any:
        """Call the function, and return its value as it is stored."""
        scope.raise_if_stopped()
        call = self._signature.bind_partial()
        call.arguments.update(given.arguments)
        if self._context_names:
            scope.require_deps(self.name)
            call.arguments.update(dict.fromkeys(self._context_names, scope.context()))
        await scope.journal.commit()
        return self._returns.dump(await scope.call(self._function, *call.args, **call.kwargs))


def _block_on(call: Coroutine[Any, Any, T]) -> T:
    try:
        return loops.run_blocking(call)
    except loops.Exited as error:
        raise error.__cause__ or error from None  # to sync code it is a plain call, so `sys.exit` means what it says


@overload
def step(function: Callable[P, Coroutine[Any, Any, T]]) -> Step[P, T, Coroutine[Any, Any, T]]: ...
@overload
def step(function: Callable[P, T]) -> Step[P, T, Any]: ...
def step(function: Callable[P, Any]) -> Step[P, Any, Any]:
    """Make a function durable: once it has finished, a resumed run gets its recorded result without calling it.

    Args:
        function: Sync or async. Its result is stored as JSON and rebuilt by its return annotation. Runs that it
            starts join its journal and budget. The run fills in any parameter of type `Context`.
    """
    return Step(function)
