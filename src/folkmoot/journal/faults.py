"""Exceptions as JSON, so that one which the user's code caught can be raised again on replay."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from folkmoot.values import plain


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def dump_error(error: BaseException, redact: Callable[[str], str]) -> dict[str, Any]:
    """Its classes, its text, and those of its arguments and attributes that are simple values."""

    def keep(value: Any) -> Any:
        return redact(value) if isinstance(value, str) else plain(value)

    simple = (str, int, float, type(None))
    return {
        "types": [f"{cls.__module__}:{cls.__qualname__}" for cls in type(error).__mro__ if issubclass(cls, Exception)],
        "text": redact(str(error)),
        "args": [keep(arg) for arg in error.args],
        "attributes": {name: keep(value) for name, value in vars(error).items() if isinstance(value, simple)},
        "cause": error.__cause__ and dump_error(error.__cause__, redact),
    }


def load_error(stored: dict[str, Any]) -> Exception:
    """Rebuild it as the nearest class that this process has loaded. Nothing is imported, and no `__init__` runs."""
    loaded = {f"{cls.__module__}:{cls.__qualname__}": cls for cls in _subclasses(Exception)}
    cls = next((loaded[name] for name in stored["types"] if name in loaded), Exception)
    try:
        error = cls.__new__(cls)
    except TypeError:  # a class that can't be made without its arguments
        error = Exception()
    error.args = tuple(stored["args"])
    vars(error).update(stored["attributes"])
    if str(error) != stored["text"]:
        error.args = (stored["text"],)
    error.__cause__ = stored["cause"] and load_error(stored["cause"])
    return error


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
