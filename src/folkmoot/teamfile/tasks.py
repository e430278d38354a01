"""A file of tasks, each perhaps with its expected answer. The file's name says which form it has."""

from __future__ import annotations

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from folkmoot.errors import suggest
from folkmoot.teamfile import document, schema
from folkmoot.teamfile.document import Place, spelling
from folkmoot.teamfile.parsing import MAX_BYTES, decode, error_at, read_file, refuse_fence
from folkmoot.values import as_text, fingerprint

MAX_BATCH_BYTES = 100_000_000


class Task(NamedTuple):
    text: str
    expected: str | None = None
    documents: tuple[Path, ...] = ()  # only a batch reads them


def read_tasks(path: str) -> list[Task]:
    """The file's tasks, in its order."""
    entries = _entries(path)
    for place in entries:
        if _READERS[Path(path).suffix.lower()] is _yaml and _given_documents(place):
            raise place.error('Only a batch takes a "document". Remove it.')
    return list(map(_task, entries))


def read_keyed_tasks(path: str, *, by_place: bool = False) -> dict[str, Task]:
    """The same, each by its "key" or "id". Without one, a task's key is a digest of its text, or its place from 1."""
    tasks: dict[str, Task] = {}
    repeats: Counter[str] = Counter()
    for place in _entries(path, MAX_BATCH_BYTES):
        names, key = _given_documents(place), _given_key(place)
        task = _task(place)._replace(documents=tuple(Path(path).parent / name for name in names))
        if by_place and not key:
            key = str(len(tasks) + 1)
        if key in tasks:
            raise place.error(f'An earlier task has the key "{key}" too. Give each its own.')
        if not key:
            digest = fingerprint(task.text, *names)[:12]
            repeats[digest] += 1
            key = digest if repeats[digest] == 1 else f"{digest}-{repeats[digest]}"
        tasks[key] = task
    return tasks


def _fields(place: Place) -> dict[str, Any]:
    """An entry's fields, by their one spelling. An entry that is no mapping is its task."""
    given = place.value if isinstance(place.value, dict) else {"task": place.value}
    return {spelling(name): value for name, value in given.items()}


def _given_key(place: Place) -> str:
    fields = _fields(place)
    return as_text(fields.get("key", fields.get("id"))).strip()


def _given_documents(place: Place) -> list[str]:
    """The paths under "document" or "documents", each of which may hold one or a list."""
    fields = _fields(place)
    given = [fields.get("document"), fields.get("documents")]
    names = [name for value in given for name in (value if isinstance(value, list) else [value])]
    return [text for text in (as_text(name).strip() for name in names) if text]


def _entries(path: str, most: int = MAX_BYTES) -> list[Place]:
    suffix = Path(path).suffix.lower()
    if suffix not in _READERS:
        raise error_at(path, None, f"The name of a file of tasks ends in one of {', '.join(_READERS)}.")
    data = read_file(path, MAX_BYTES if _READERS[suffix] is _yaml else most)  # YAML is far slower to read
    refuse_fence(decode(data, path), path)
    entries = list(_READERS[suffix](data, path))
    if not entries:
        raise error_at(path, None, "It holds no task.")
    return entries


def _task(place: Place) -> Task:
    fields = _fields(place)
    if "expected" not in fields:  # other columns are the user's own, but a near miss would silently lose the accuracy
        for key in fields:
            if key == "answer" or suggest(key, ["expected"]).endswith("?"):
                raise place.error(f'"{key}" is not read. For the right answer, name it "expected".')
    if any(isinstance(fields.get(key), dict | list) for key in ("task", "expected")):
        raise place.error('A "task" or an "expected" answer is text or a number, not a list or mapping.')
    task, expected = (as_text(fields.get(key)).strip() for key in ("task", "expected"))
    if not task:
        raise place.error('This entry has no "task".')
    return Task(task, expected or None)


def _yaml(data: bytes, path: str) -> list[Place]:
    return document.read(data, path, schema.TASKS).each()


def _lines(data: bytes, path: str) -> Iterator[Place]:
    for number, line in enumerate(decode(data, path).split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield Place(line, path, number)


def _parsed(text: str, path: str, line: int) -> Any:
    """Numbers stay text, so that an expected 1.50 is as it was written."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len({spelling(key) for key, _ in pairs}) < len(pairs):
            raise error_at(path, None if "\n" in text else line, "An entry has a duplicate key. Keep one.")
        return dict(pairs)

    try:
        return json.loads(text, parse_float=str, parse_int=str, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        rules = "JSON takes no comment or trailing comma."
        raise error_at(path, line + error.lineno - 1, f"This is not valid JSON: {error.msg}. {rules}") from None
    except RecursionError:
        raise error_at(path, line, "It is nested too deeply.") from None


def _json(data: bytes, path: str) -> list[Place]:
    """A parsed entry has no line, so its errors give its number."""
    entries = Place(_parsed(decode(data, path), path, 1), path).each()
    return [Place(entry.value, f"{path}, entry {number}") for number, entry in enumerate(entries, 1)]


def _json_lines(data: bytes, path: str) -> Iterator[Place]:
    for line in _lines(data, path):
        if line.value.lstrip().startswith("["):
            raise line.error("This is a JSON list, not an entry on each line. End the file's name in .json.")
        yield Place(_parsed(line.value, path, line.line or 1), path, line.line)


def _table(data: bytes, path: str) -> Iterator[Place]:
    """The header is the first line with a column named task, and it shows which separator the file uses."""
    lines = list(io.StringIO(decode(data, path)))
    csv.field_size_limit(MAX_BYTES)
    for start, line in enumerate(lines):
        for separator in sorted(",;\t|", key=line.count, reverse=True):
            if "task" in (header := [spelling(name).strip("\"'") for name in line.split(separator)]):
                return _rows(lines[start + 1 :], header, separator, Place(None, path, start + 1))
    raise error_at(path, 1, 'It needs a header row with a column named "task", and may have one named "expected".')


def _rows(lines: list[str], header: list[str], separator: str, top: Place) -> Iterator[Place]:
    if header.count("task") > 1 or header.count("expected") > 1:
        raise top.error("Two columns have the same name. Keep one.")
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            place = Place(dict(zip(header, row, strict=False)), top.file, (top.line or 0) + rows.line_num)
            if "".join(row[len(header) :]).strip():
                raise place.error(
                    f"This row has more cells than the header. Put quotes around text with {separator!r}."
                )
            if "".join(row).strip():
                yield place
    except csv.Error as error:
        raise error_at(top.file, (top.line or 0) + rows.line_num, f"Its quotes don't pair up: {error}.") from None


_READERS = {
    ".yaml": _yaml,
    ".yml": _yaml,
    ".json": _json,
    ".jsonl": _json_lines,
    ".csv": _table,
    ".tsv": _table,
    ".txt": _lines,
}
