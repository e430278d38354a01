"""Functions that a program gives to a code executor, for a model's scripts to import."""

from __future__ import annotations

import ast
import functools
import inspect
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass
class Alias:
    """`import name as alias`."""

    name: str
    alias: str

    def __str__(self) -> str:
        return f"{self.name} as {self.alias}"


@dataclass
class ImportFromModule:
    """`from module import ...`."""

    module: str
    imports: Sequence[str | Alias]


Import = str | Alias | ImportFromModule


@dataclass
class FunctionWithRequirements:
    """A function, or its source, with the packages to install for it and the imports to put above it."""

    func: Callable[..., Any] | str
    python_packages: Sequence[str] = ()
    global_imports: Sequence[Import] = ()

    @classmethod
    def from_callable(
        cls, func: Callable[..., Any] | str, python_packages: Sequence[str] = (), global_imports: Sequence[Import] = ()
    ) -> FunctionWithRequirements:
        """The same as calling the class."""
        return cls(func, python_packages, global_imports)

    from_str = from_callable

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self.func, str):
            raise NotImplementedError("A function that was given as text can be called only by a script.")
        return self.func(*args, **kwargs)


def with_requirements(
    python_packages: Sequence[str] = (), global_imports: Sequence[Import] = ()
) -> Callable[[Callable[..., Any]], FunctionWithRequirements]:
    """Decorate a function with what it needs."""

    def decorate(func: Callable[..., Any]) -> FunctionWithRequirements:
        decorated = FunctionWithRequirements(func, python_packages, global_imports)
        functools.update_wrapper(decorated, func)
        return decorated

    return decorate


def module_of(functions: Sequence[Callable[..., Any]]) -> str:
    """The source of a module that holds the functions."""
    imports = [one for function in functions for one in getattr(function, "global_imports", ())]
    lines = dict.fromkeys(map(_statement, imports))
    return "\n\n".join(["\n".join(lines), *(ast.unparse(_definition(function)) for function in functions)]) + "\n"


def to_stub(func: Callable[..., Any]) -> str:
    """The function's signature and docstring, to show to a model."""
    definition = _definition(func)
    docstring = definition.body[:1] if ast.get_docstring(definition) else []
    definition.body = [*docstring, ast.Expr(ast.Constant(...))]
    return ast.unparse(definition)


def _statement(wanted: Import) -> str:
    if isinstance(wanted, ImportFromModule):
        return f"from {wanted.module} import {', '.join(map(str, wanted.imports))}"
    return f"import {wanted}"


def _definition(function: Callable[..., Any]) -> ast.FunctionDef | ast.AsyncFunctionDef:
    given = function.func if isinstance(function, FunctionWithRequirements) else function
    source = textwrap.dedent(given if isinstance(given, str) else inspect.getsource(given))
    found = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    if len(found) != 1:
        raise ValueError(f"An executor's function is one def statement, not: {source.strip()[:80]}")
    del found[0].decorator_list[:1]  # with_requirements, which a script doesn't have
    return found[0]
