"""A batch's results as a file: JSONL or CSV, in the order of the tasks.

Results wait in a temporary file, so memory stays flat. The output is replaced in one step, so it is never half written.
"""

from __future__ import annotations

import csv
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from folkmoot.cli.spreadsheets import as_cell
from folkmoot.errors import ConfigError
from folkmoot.result import Result
from folkmoot.teamfile.tasks import Task
from folkmoot.values import plain

_FIRST_COLUMNS = ("key", "task", "expected")
_LAST_COLUMNS = ("status", "error", "requests", "tokens", "usd", "run_id")


class BatchOutput:
    """Collects results, for `write`. Making one refuses a path that can't be written."""

    def __init__(self, path: str) -> None:
        self.path = Path(path).expanduser()
        self._is_csv = self.path.suffix.lower() == ".csv"
        if self.path.suffix.lower() not in (".csv", ".jsonl"):
            raise ConfigError(f"The name of the output ends in .csv or .jsonl, which {path} does not.")
        try:
            if self.path.exists():
                self.path.open("a").close()
            self._spool = tempfile.TemporaryFile(dir=self.path.parent)  # noqa: SIM115
        except OSError as error:
            raise ConfigError(f"Can't write {path}: {error.strerror}. Choose another path.") from None
        self._offsets: dict[str, int] = {}
        self._fields: dict[str, None] = {}  # of typed outputs
        self._has_whole_outputs = False
        self._has_expected = False

    def add(self, key: str, task: Task, result: Result[Any]) -> None:
        """Keep an item's row."""
        output, usage = plain(result.output), result.usage
        row = {
            "key": key,
            "task": task.text,
            **({} if task.expected is None else {"expected": task.expected}),
            "output": output,
            "status": result.stop.reason,
            "error": "\n".join(question.prompt for question in result.pending) or result.stop.detail,
            "requests": usage.requests,
            "tokens": usage.tokens,
            "usd": usage.usd,
            "run_id": result.run_id,
        }
        self._fields |= dict.fromkeys(output) if isinstance(output, dict) else {}
        self._has_whole_outputs |= output is not None and not isinstance(output, dict)
        self._has_expected |= task.expected is not None
        self._offsets[key] = self._spool.tell()
        self._spool.write(json.dumps(row).encode() + b"\n")

    def write(self, keys: Iterable[str]) -> None:
        """Write the rows of those of `keys` that have one. With none at all, an earlier output is left as it is."""
        partial = self.path.with_name(f".{self.path.name}.{os.getpid()}")
        with self._spool:
            if not self._offsets:
                return
            try:
                with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                    (self._write_csv if self._is_csv else _write_json_lines)(self._rows(keys), file)
                partial.replace(self.path)
            except OSError as error:
                partial.unlink(missing_ok=True)
                advice = "The results are in the store, so running the batch again pays for none of them."
                raise ConfigError(f"Can't write {self.path}: {error.strerror}. {advice}") from None

    def _rows(self, keys: Iterable[str]) -> Iterator[dict[str, Any]]:
        for key in keys:
            if key in self._offsets:
                self._spool.seek(self._offsets[key])
                yield json.loads(self._spool.readline())

    def _write_csv(self, rows: Iterable[dict[str, Any]], file: TextIO) -> None:
        first = [name for name in _FIRST_COLUMNS if name != "expected" or self._has_expected]
        first += ["output"] if self._has_whole_outputs or not self._fields else []
        headings = [f"output.{name}" if name in (*first, *_LAST_COLUMNS) else name for name in self._fields]
        table = csv.writer(file)
        table.writerow(map(as_cell, [*first, *headings, *_LAST_COLUMNS]))
        for row in rows:
            fields = row.pop("output") if isinstance(row["output"], dict) else {}
            values = [*map(row.get, first), *map(fields.get, self._fields), *map(row.get, _LAST_COLUMNS)]
            table.writerow(map(_cell, values))


def _cell(value: Any) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list | bool) else as_cell(value)


def _write_json_lines(rows: Iterable[dict[str, Any]], file: TextIO) -> None:
    file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
