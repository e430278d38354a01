"""`Context`: what a run hands to the user's own functions."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import UnionType
from typing import Annotated, Any, Generic, TypeVar, Union, get_args, get_origin

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Context(Generic[T]):
    """What a tool or step gets for a parameter of this type. The model never sees it, and it is never stored.

    Attributes:
        deps: The object that the run was given as `deps=`.
        run_id: The run's name in its store.
        idempotency_key: The same each time that this call is entered, so a service can refuse to act on it twice.
    """

    deps: T = field(repr=False)
    run_id: str
    idempotency_key: str


def is_context(annotation: Any) -> bool:
    """Whether a parameter with this annotation is filled in by the run."""
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):  # were `Context | None` missed, a model could fill it in
        return any(map(is_context, get_args(annotation)))
    return (origin or annotation) is Context
