"""A deep agent's tools for its plan and its files. Each is safe to run again, so a crash in one needs no person."""

import asyncio
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import Any, Literal

from folkmoot import loops
from folkmoot.agent.tools import tool
from folkmoot.code.workspace import Workspace
from folkmoot.errors import ConfigError
from folkmoot.members.tool import Tool
from folkmoot.prompts import files as wording
from folkmoot.run.steps import step
from folkmoot.values import fingerprint

PLAN = "plan.md"
_BOXES = {"todo": " ", "doing": "~", "done": "x"}
_MARGIN = 100  # characters shown on each side of a match


@dataclass
class Todo:
    task: str
    status: Literal["todo", "doing", "done"] = "todo"


class Files:
    """No result is much over `page` characters."""

    def __init__(self, workspace: Workspace, page: int) -> None:
        self._workspace = workspace
        self._page = page

    def tools(self) -> list[Tool]:
        """Those that a sub-agent gets too."""
        return [
            self._tool(self.list_files, wording.LIST_FILES),
            self._tool(self.read_file, wording.READ_FILE),
            self._tool(self.search_files, wording.SEARCH_FILES),
            self._tool(self.write_file, wording.WRITE_FILE),
            self._tool(self.edit_file, wording.EDIT_FILE),
        ]

    def plan_tool(self) -> Tool:
        """The one for the to-do list."""
        return self._tool(self.write_plan, wording.WRITE_PLAN)

    def _tool(self, method: Callable[..., Any], description: str) -> Tool:
        """The calls of one reply start at once, but a model means them in order: they queue for the folder."""

        @wraps(method)
        async def in_turn(*args: Any, **kwargs: Any) -> Any:
            async with await loops.per_loop(("files", self._workspace.root), asyncio.Lock):
                try:
                    return await loops.call(method, *args, **kwargs)
                except ConfigError as error:  # one of ours would end the run, but a bad name is the model's to correct
                    raise ValueError(str(error)) from None

        made = tool(in_turn, retry_safe=True, description=description)
        made.setup = None
        return made

    def write_plan(self, todos: list[Todo]) -> str:
        """Replace the plan."""
        plan = "".join(f"- [{_BOXES[todo.status]}] {' '.join(todo.task.split())}\n" for todo in todos)
        self._workspace.write(PLAN, plan)
        return wording.PLAN_WRITTEN.format(path=PLAN, plan=plan)

    def list_files(self, folder: str = ".") -> str:
        """List the files in a folder and below it."""
        return self._lines(self._workspace.files(folder), wording.MORE_FILES) or wording.NO_FILES

    def read_file(self, path: str, offset: int = 0) -> str:
        """Read one page of a text file, starting `offset` characters in."""
        text, start = self._workspace.read(path), max(offset, 0)
        end = start + self._page
        more = wording.READ_ON.format(left=len(text) - end, offset=end) if end < len(text) else ""
        return text[start:end] + more or wording.PAST_THE_END.format(size=len(text))

    def search_files(self, text: str, folder: str = ".") -> str:
        """Find `text`, in any letter case. Each place comes with its file and an offset to read from."""
        if not text:
            raise ValueError(wording.NOTHING_TO_FIND)
        return self._lines(self._matches(text, folder), wording.MORE_MATCHES) or wording.NO_MATCH

    def write_file(self, path: str, text: str) -> str:
        """Create or replace a text file."""
        self._workspace.write(path, text)
        return wording.WRITTEN.format(size=len(text), path=path)

    async def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace the one place in a file that reads `old` with `new`."""
        # With both fingerprints on record, an edit that is entered again can tell whether it was made.
        before, after = await self._foresee(path, old, new)
        text = self._workspace.read(path, keep_bom=True)
        now = fingerprint(text)
        if now == before:
            self._workspace.write(path, _edited(text, old, new))
        elif now != after:
            raise ValueError(wording.CHANGED_MEANWHILE.format(path=path))
        return wording.EDITED.format(path=path)

    @step
    async def _foresee(self, path: str, old: str, new: str) -> tuple[str, str]:
        text = self._workspace.read(path, keep_bom=True)
        return fingerprint(text), fingerprint(_edited(text, old, new))

    def _matches(self, wanted: str, folder: str) -> Iterator[str]:
        """A long line, such as a tool's JSON, gives an excerpt for each place."""
        pattern = re.compile(rf"{re.escape(wanted)}[^\r\n]{{0,{_MARGIN}}}", re.IGNORECASE)
        for name in self._workspace.files(folder):
            with suppress(ConfigError):  # not text, or too large
                text = self._workspace.read(name)
                for found in pattern.finditer(text):
                    lead = text[max(found.start() - _MARGIN, 0) : found.start()].rpartition("\n")[2]
                    yield wording.MATCH.format(
                        path=name, offset=found.start() - len(lead), excerpt=lead + found[0].rstrip()
                    )

    def _lines(self, lines: Iterable[str], if_more: str) -> str:
        kept, size = [], 0
        for line in lines:
            if size > self._page:
                kept.append(if_more)
                break
            kept.append(line)
            size += len(line) + 1
        return "\n".join(kept)


def _edited(text: str, old: str, new: str) -> str:
    if "\r\n" in text and (old not in text or "\n" not in old):
        old, new = (re.sub(r"\r?\n", "\r\n", part) for part in (old, new))  # a model writes plain line ends
    count = text.count(old)
    if count != 1:
        raise ValueError(wording.NOT_ONCE.format(count=count))
    return text.replace(old, new)
