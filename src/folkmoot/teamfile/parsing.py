"""A file's bytes as YAML nodes or as text, within the limits on size and nesting."""

from __future__ import annotations

import io
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import yaml

from folkmoot.errors import ConfigError

MAX_BYTES = 1_000_000
MAX_NESTING = 50

LOOKALIKE = "It has a no-break or full-width space or colon where YAML needs a plain one. Type it again."

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TOO_DEEP = f"It is nested past the limit of {MAX_NESTING} levels. Flatten it."
_NOT_UNICODE = "This is not UTF-8 text. Save the file as UTF-8, in place of a legacy encoding such as Windows-1252."


def error_at(name: str, line: int | None, problem: str) -> ConfigError:
    return ConfigError(f"{name}, line {line}: {problem}" if line else f"{name}: {problem}")


def read_file(path: str | Path, most: int = MAX_BYTES) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            return read_stream(file, str(path), most)
    except OSError as error:
        raise ConfigError(f"Can't read {path}: {error.strerror}.") from None


def read_stream(stream: BinaryIO, name: str, most: int = MAX_BYTES) -> bytes:
    data = stream.read(most + 1)
    if len(data) > most:
        advice = "Give long material to an agent through a tool."
        raise error_at(name, None, f"It is over the limit of {most // 10**6} MB. {advice}")
    return data


def decode(data: bytes, name: str) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, with plain line ends."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        raise error_at(name, data.count(b"\n", 0, error.start) + 1, _NOT_UNICODE) from None


def refuse_fence(text: str, name: str, line: int = 1) -> None:
    if text.lstrip().startswith("```"):
        raise error_at(name, line, "This is a Markdown fence. Remove the lines that start with ```.")


def as_nodes(data: bytes, name: str) -> yaml.Node:
    """No error quotes the file, since a line may hold a key."""
    try:
        _check_limits(data, name)
        node: yaml.Node | None = yaml.compose(data, _Loader)
    except yaml.reader.ReaderError as error:
        is_control = "characters are not allowed" in error.reason and b"\0" not in data[:4]
        problem = f"It holds the control character U+{error.character:04X}. Remove it." if is_control else _NOT_UNICODE
        raise error_at(name, data.count(b"\n", 0, error.position) + 1, problem) from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data, name) from None
    if node is None:
        raise error_at(name, 1, "The file is empty.")
    return node


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes, name: str) -> ConfigError:
    assert error.problem_mark
    line, problem = error.problem_mark.line, error.problem or ""
    lines = [*decode(data, name).split("\n"), ""]
    line = min(line, len(lines) - 1)  # YAML also ends a line at characters that editors don't
    text = lines[line]
    if "nesting" in problem:  # the parser reads ahead, and has a higher limit of its own
        return error_at(name, line + 1, _TOO_DEEP)
    if "\t" in text[: error.problem_mark.column + 1]:
        return error_at(name, line + 1, "YAML can't be indented with a tab. Use spaces.")
    refuse_fence(text, name, line + 1)
    for near in range(max(line - 1, 0), line + 1):  # the parser notices a missing colon only on the next line
        if re.match(r"[\w -]*(:?[\xa0\u3000]|：)", lines[near]):
            return error_at(name, near + 1, LOOKALIKE)
    if error.context_mark and error.context_mark.line != line:
        problem += f", {error.context} that starts on line {error.context_mark.line + 1}"
    advice = 'Check the indentation, and put quotes around text that holds ": " or starts with a symbol.'
    return error_at(name, line + 1, f"This is not valid YAML: {problem}. {advice}")


@dataclass(slots=True)
class _Extent:
    """What a node comes to once its aliases are written out."""

    size: int = 1
    depth: int = 0
    anchor: str | None = None


def _check_limits(data: bytes, name: str) -> None:
    """On the parser's events, since building nodes recurses, and an alias costs nothing until it is read."""
    anchored: dict[str | None, _Extent] = {}
    open_nodes, total = [_Extent()], 0
    for event in yaml.parse(data, _Loader):
        assert event.start_mark
        line, node = event.start_mark.line + 1, None
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append(_Extent(depth=1, anchor=event.anchor))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            node = open_nodes.pop()
        elif isinstance(event, yaml.ScalarEvent):
            node = _Extent(len(event.value) + 1, anchor=event.anchor)
            total += node.size
        elif isinstance(event, yaml.AliasEvent):
            if not (node := anchored.get(event.anchor)):
                problem = f"*{event.anchor} refers to no anchor that ends before it. If it is text, put it in quotes."
                raise error_at(name, line, problem)
            total += node.size
        if len(open_nodes) - 1 + (node.depth if node else 0) > MAX_NESTING:
            raise error_at(name, line, _TOO_DEEP)
        if total > MAX_BYTES:
            raise error_at(name, line, "With its aliases written out, it is over the limit of 1 MB. Use fewer.")
        if node:
            anchored[node.anchor] = node
            open_nodes[-1].size += node.size
            open_nodes[-1].depth = max(open_nodes[-1].depth, node.depth + 1)
