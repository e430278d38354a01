"""Exceptions as JSON, so that one which the user's code caught can be raised again on replay."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from folkmoot.errors import HookFailed
from folkmoot.values import plain

# Stored errors name their classes by path. These have moved since format 1.
_MOVED = {
    "folkmoot.actors.letter:ActorError": "folkmoot.actors.errors:ActorError",
    "folkmoot.actors.desk:Superseded": "folkmoot.actors.errors:Superseded",
    "folkmoot.journal.perform:Cancelled": "folkmoot.run.perform:Cancelled",
}


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def _is_simple(value: Any) -> bool:
    return all(map(_is_simple, value)) if isinstance(value, list) else isinstance(value, str | int | float | None)


def dump_error(error: BaseException, redact: Callable[[str], str]) -> dict[str, Any]:
    """Its classes, its text, its arguments, and those of its attributes that are simple values."""

    def keep(value: Any) -> Any:
        if isinstance(value, dict):
            return {keep(key): keep(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [keep(inner) for inner in value]
        return redact(value) if isinstance(value, str) else value

    def keep_argument(value: Any) -> Any:
        stored = plain(value)
        kept, printed = keep(stored), repr(value)
        hides_a_key = kept == stored and redact(printed) != printed  # in bytes, which are stored as base64
        return redact(printed) if hides_a_key else kept

    args = [*error.args, error.filename] if isinstance(error, OSError) and error.filename else [*error.args]
    return {
        "types": [f"{cls.__module__}:{cls.__qualname__}" for cls in type(error).__mro__ if issubclass(cls, Exception)],
        "text": redact(str(error)),
        "args": [keep_argument(one) for one in args],
        "attributes": {name: keep(value) for name, value in vars(error).items() if _is_simple(value)},
        "cause": None if isinstance(error, HookFailed) else error.__cause__ and dump_error(error.__cause__, redact),
    }


def rebuild_error(stored: dict[str, Any]) -> Exception | None:
    """It again, as the nearest class that this process has loaded, or None if that would not read the same.

    Nothing is imported, and no `__init__` runs.
    """
    loaded = {f"{cls.__module__}:{cls.__qualname__}": cls for cls in _subclasses(Exception)}
    paths = [_MOVED.get(path, path) for path in stored["types"]]
    cls = next((loaded[path] for path in paths if path in loaded), Exception)
    for args in (stored["args"], [stored["text"]]):
        with suppress(TypeError, AttributeError):  # a class that needs more than we stored
            error = cls.__new__(cls, *args)
            vars(error).update(stored["attributes"])
            if str(error) == stored["text"]:
                error.__cause__ = stored["cause"] and load_error(stored["cause"])
                return error
    return None


def load_error(stored: dict[str, Any]) -> Exception:
    return rebuild_error(stored) or Exception(stored["text"])


def _subclasses(cls: type[Exception]) -> Iterator[type[Exception]]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        for inner in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
            yield from causes(inner)
        error = error.__cause__
