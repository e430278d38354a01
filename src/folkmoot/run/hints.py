"""Reading a function's annotations when some name types that are imported only under `TYPE_CHECKING`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, get_type_hints

from folkmoot.errors import ConfigError
from folkmoot.run.context import Context, is_context
from folkmoot.values import hints_of

_NAMES_CONTEXT = re.compile(r"""['"]?((\w+\.)?(Optional|Annotated)\[)?(folkmoot\.)?Context\b""")


def parameter_hints(function: Callable[..., Any]) -> dict[str, Any]:
    """The types of its parameters. What a `Context` holds, and what it returns, need not be known at run time."""
    try:
        return hints_of(function)
    except ConfigError:
        inner = inspect.unwrap(getattr(function, "func", function))
        routine = inner if inspect.isroutine(inner) else inner.__call__
        names = getattr(routine, "__globals__", {})
        annotations = {
            name: Context if _is_written_as_context(written, names) else written
            for name, written in inspect.get_annotations(routine).items()
            if name != "return"
        }
        try:
            return get_type_hints(SimpleNamespace(__annotations__=annotations), names, include_extras=True)
        except NameError:
            pass
        raise


def _is_written_as_context(written: Any, names: dict[str, Any]) -> bool:
    if not isinstance(written, str):
        return is_context(written)
    is_ours = "folkmoot.Context" in written or names.get("Context", Context) is Context
    return is_ours and _NAMES_CONTEXT.match(written) is not None
