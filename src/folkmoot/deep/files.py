"""A deep agent's tools for its plan and its files. Each is safe to run again, so a crash in one needs no person."""

import asyncio
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import Any, Literal

from folkmoot import loops
from folkmoot.agent.tools import Tool, tool
from folkmoot.code.workspace import Workspace
from folkmoot.errors import ConfigError
from folkmoot.run.steps import step
from folkmoot.values import fingerprint

PLAN = "plan.md"
_BOXES = {"todo": " ", "doing": "~", "done": "x"}
_MARGIN = 100  # characters shown on each side of a match


@dataclass
class Todo:
    task: str
    status: Literal["todo", "doing", "done"] = "todo"


def _file_tool(method: Callable[..., Any]) -> Tool:
    """The calls of one reply start at once, but a model means them in order: they queue for the folder."""

    @wraps(method)
    async def in_turn(self: "Files", /, *args: Any, **kwargs: Any) -> Any:
        async with await loops.per_loop(("files", self._workspace.root), asyncio.Lock):
            try:
                return await loops.call(method, self, *args, **kwargs)
            except ConfigError as error:  # one of ours would end the run, but a bad name is the model's to correct
                raise ValueError(str(error)) from None

    return tool(in_turn, retry_safe=True)


class Files:
    """No result is much over `page` characters."""

    def __init__(self, workspace: Workspace, page: int) -> None:
        self._workspace = workspace
        self._page = page

    def tools(self) -> list[Tool]:
        return [self.list_files, self.read_file, self.search_files, self.write_file, self.edit_file]

    @_file_tool
    def write_plan(self, todos: list[Todo]) -> str:
        """Set your whole to-do list, with the status of each task."""
        plan = "".join(f"- [{_BOXES[todo.status]}] {' '.join(todo.task.split())}\n" for todo in todos)
        self._workspace.write(PLAN, plan)
        return f"{PLAN} now reads:\n{plan}"

    @_file_tool
    def list_files(self, folder: str = ".") -> str:
        """List the files in a folder and below it."""
        return self._lines(self._workspace.files(folder), "Name a folder.") or "There are no files there."

    @_file_tool
    def read_file(self, path: str, offset: int = 0) -> str:
        """Read one page of a text file, starting `offset` characters in."""
        text, start = self._workspace.read(path), max(offset, 0)
        end = start + self._page
        more = f"\n[{len(text) - end:,} more characters. Read on with offset={end}.]" if end < len(text) else ""
        return text[start:end] + more or f"Nothing there: the file has {len(text):,} characters."

    @_file_tool
    def search_files(self, text: str, folder: str = ".") -> str:
        """Find `text`, in any letter case. Each place comes with its file and an offset to read from."""
        if not text:
            raise ValueError("Give some text to look for.")
        return self._lines(self._matches(text, folder), "Search for more words.") or "No file has that text."

    @_file_tool
    def write_file(self, path: str, text: str) -> str:
        """Create or replace a text file."""
        self._workspace.write(path, text)
        return f"Wrote {len(text):,} characters to {path}."

    @_file_tool
    async def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace the one place in a file that reads `old` with `new`."""
        # With both fingerprints on record, an edit that is entered again can tell whether it was made.
        before, after = await self._foresee(path, old, new)
        text = self._workspace.read(path, keep_bom=True)
        if (now := fingerprint(text)) == before:
            self._workspace.write(path, _edited(text, old, new))
        elif now != after:
            raise ValueError(f"{path} changed meanwhile. Read it, and edit it again if that is still needed.")
        return f"Edited {path}."

    @step
    async def _foresee(self, path: str, old: str, new: str) -> tuple[str, str]:
        text = self._workspace.read(path, keep_bom=True)
        return fingerprint(text), fingerprint(_edited(text, old, new))

    def _matches(self, wanted: str, folder: str) -> Iterator[str]:
        """A long line, such as a tool's JSON, gives an excerpt for each place."""
        pattern = re.compile(rf"{re.escape(wanted)}[^\r\n]{{0,{_MARGIN}}}", re.IGNORECASE)
        for name in self._workspace.files(folder):
            with suppress(ConfigError):  # not text, or too large
                for found in pattern.finditer(text := self._workspace.read(name)):
                    lead = text[max(found.start() - _MARGIN, 0) : found.start()].rpartition("\n")[2]
                    yield f"{name}, offset {found.start() - len(lead)}: {lead}{found[0].rstrip()}"

    def _lines(self, lines: Iterable[str], advice: str) -> str:
        kept, size = [], 0
        for line in lines:
            if size > self._page:
                kept.append(f"[There are more. {advice}]")
                break
            kept.append(line)
            size += len(line) + 1
        return "\n".join(kept)


def _edited(text: str, old: str, new: str) -> str:
    if "\r\n" in text and (old not in text or "\n" not in old):
        old, new = (re.sub(r"\r?\n", "\r\n", part) for part in (old, new))  # a model writes plain line ends
    if (count := text.count(old)) != 1:
        raise ValueError(f"`old` must be in the file exactly once, and is there {count} times.")
    return text.replace(old, new)
