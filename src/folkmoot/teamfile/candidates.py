"""Which `file.py:name` the user may have meant. The file is read and not run, since a script may spend money."""

from __future__ import annotations

import ast
import shlex
from pathlib import Path

from folkmoot.errors import ConfigError
from folkmoot.teamfile.parsing import read_file

_MAKERS = {"Agent", "Chat", "Graph", "DeepAgent", "step", "Actor"}
_MOST_SHOWN = 8


def advice_for(file: str, folder: Path = Path()) -> str:
    """A sentence that names what the file seems to define. The last comes first, as a team follows its members."""
    try:
        statements = ast.parse(read_file(folder / Path(file).expanduser())).body
    except (ConfigError, SyntaxError, ValueError, RecursionError):  # loading it by a name will say what is wrong
        statements = []
    names = dict.fromkeys(filter(None, map(_team_defined_by, reversed(statements))))
    references = [shlex.quote(f"{file}:{name}") for name in names][:_MOST_SHOWN]
    if not references:
        return "Write it as file.py:name, with the name of a variable at the top level of the file."
    best, *others = references
    return f"Did you mean {best}?" + (f" It also has {', '.join(others)}." if others else "")


def _team_defined_by(statement: ast.stmt) -> str | None:
    match statement:
        case ast.Assign([ast.Name(name)], ast.Call(maker)) | ast.AnnAssign(ast.Name(name), value=ast.Call(maker)):
            makers = [maker]
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            makers = statement.decorator_list
        case ast.ClassDef(name):
            makers = statement.bases
        case _:
            return None
    return name if any(_last_name(maker) in _MAKERS for maker in makers) else None


def _last_name(expression: ast.expr) -> str:
    """`Agent`, for `folkmoot.Agent[Invoice]`."""
    return ast.unparse(expression).partition("[")[0].rpartition(".")[2]
