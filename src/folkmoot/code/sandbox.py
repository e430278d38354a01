"""One interface to every place where code can run.

A sandbox is tried when it is made. If it doesn't work, that is an error: code never runs somewhere less safe instead.
"""

import asyncio
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

from folkmoot.code.backends import BACKENDS, Script
from folkmoot.code.blocks import CodeBlock
from folkmoot.code.outcome import TIMED_OUT, Capture, Outcome
from folkmoot.code.workspace import Workspace
from folkmoot.errors import ConfigError, require_count, suggest
from folkmoot.members.tool import NeedsApproval
from folkmoot.messages import encodable
from folkmoot.prompts import code as wording

if TYPE_CHECKING:
    from folkmoot.members.tool import Tool


class Sandbox:
    """Where code runs, and its limits.

    Args:
        kind: "monty" (a subset of Python, on any platform), "bubblewrap" (full Python and shell, on Linux) or "host"
            (no isolation at all).
        folder: The one place that code may write to. Without it, each run has an empty one that is then deleted.
        timeout: In seconds, for each block.
        memory_mb: The most memory that the code may use.
        max_output: In bytes, for a whole run. Of more than that, the start and the end are kept.
        env: Environment variables for the code, which gets none of this process's keys.
    """

    def __init__(
        self,
        kind: Literal["monty", "bubblewrap", "host"] = "monty",
        *,
        folder: str | os.PathLike[str] | None = None,
        timeout: float = 60,
        memory_mb: int = 1024,
        max_output: int = 20_000,
        env: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(kind, str) or kind not in BACKENDS:
            raise ConfigError(f"There is no sandbox called {kind!r}. {suggest(str(kind), BACKENDS)}")
        if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout <= 86_400:
            raise ConfigError(f"timeout must be a number of seconds above 0 and up to a day, not {timeout!r}.")
        require_count("memory_mb", memory_mb, 32)
        require_count("max_output", max_output, 200)
        if not all(isinstance(value, str) for value in (env or {}).values()):
            raise ConfigError("The values of env must be strings.")
        self.kind = kind
        self.timeout = timeout
        self.max_output = max_output
        self._backend = BACKENDS[kind](timeout, memory_mb * 2**20, dict(env or {}))
        self._backend.check()
        self._workspace = None if folder is None else Workspace(folder)
        if self._workspace:
            self._workspace.create()

    @property
    def languages(self) -> tuple[str, ...]:
        return self._backend.languages

    @property
    def summary(self) -> str:
        """What a model should know before it writes code for this sandbox."""
        return self._backend.summary

    @property
    def leaves_no_trace(self) -> bool:
        """Whether code that a crash cut off can simply run again."""
        return self.kind != "host" and self._workspace is None

    def as_tool(
        self, name: str = "run_code", *, needs_approval: NeedsApproval = False, retry_safe: bool | None = None
    ) -> "Tool":
        """A tool with which an agent runs code here."""
        from folkmoot.code.tool import code_tool  # with it comes all of an agent

        safe = self.leaves_no_trace if retry_safe is None else retry_safe
        return code_tool(
            self.run_blocks, self.languages, self.summary, name, needs_approval=needs_approval, retry_safe=safe
        )

    async def run(self, code: str, language: str = "python") -> Outcome:
        """Run one script. Whatever the code does wrong is told in the outcome, not raised."""
        return await self.run_blocks([CodeBlock(code, language)])

    async def run_blocks(self, blocks: Sequence[CodeBlock]) -> Outcome:
        """Run `blocks` in order in one folder, up to the first that fails. A block with a file name is saved first."""
        output = Capture(self.max_output)
        exit_code = 0
        with self._folder() as workspace:
            for block in blocks:
                try:
                    async with asyncio.timeout(self.timeout):
                        exit_code = await self._run_block(block, workspace, output)
                except TimeoutError:
                    output.note(wording.TIME_LIMIT.format(seconds=self.timeout))
                    return Outcome(output.text(), TIMED_OUT, timed_out=True)
                if exit_code:
                    break
        return Outcome(output.text(), exit_code)

    async def _run_block(self, block: CodeBlock, workspace: Workspace, output: Capture) -> int:
        saved_as = None
        if block.filename:
            try:
                workspace.write(block.filename, block.code)
                saved_as = workspace.locate(block.filename).relative_to(workspace.root).as_posix()
            except ConfigError as refusal:
                output.note(str(refusal))
                return 1
        if block.kind in self.languages:
            return await self._backend.run(Script(encodable(block.code), block.kind, workspace.root, saved_as), output)
        if saved_as and block.kind != "shell":
            output.note(wording.SAVED.format(path=saved_as))
            return 0
        language = block.language or wording.UNLABELLED
        output.note(wording.CANNOT_RUN.format(language=language, languages=" or ".join(self.languages)))
        return 1

    @contextmanager
    def _folder(self) -> Iterator[Workspace]:
        if self._workspace:
            self._workspace.create()
            yield self._workspace
        else:
            with tempfile.TemporaryDirectory(prefix="folkmoot-", ignore_cleanup_errors=True) as folder:
                yield Workspace(folder)
