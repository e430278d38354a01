"""Saving code blocks as files in a work folder and running them: all that the executors share."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from folkmoot.code import blocks
from folkmoot.code.outcome import Outcome
from folkmoot.code.workspace import Workspace
from folkmoot.compat import program
from folkmoot.compat.autogen._modes import BLOCKING, Mode, finish
from folkmoot.compat.autogen.coding._places import Place
from folkmoot.compat.autogen.coding.base import CodeBlock, CodeResult, CommandLineCodeResult
from folkmoot.compat.autogen.coding.markdown_code_extractor import MarkdownCodeExtractor
from folkmoot.errors import ConfigError

# Each language's interpreter, and the suffix of its files.
LANGUAGES = {
    "python": ("python", "py"),
    "bash": ("bash", "bash"),
    "shell": ("sh", "sh"),
    "sh": ("sh", "sh"),
    "pwsh": ("pwsh", "ps1"),
    "powershell": ("pwsh", "ps1"),
    "ps1": ("pwsh", "ps1"),
    "javascript": ("node", "js"),
    "html": (None, "html"),
    "css": (None, "css"),
}
SAVED_ONLY = ("javascript", "html", "css")
_BARE_NAME = re.compile(r"(?:#|//|<!--|/\*) *+([\w./-]+\.\w{1,10}) *+(?:-->|\*/)?")


def language_of(label: str) -> str:
    label = label.strip().lower()
    return {"py": "python", "python3": "python", "js": "javascript"}.get(label, label)


def named_file(code: str, bare: bool) -> str | None:
    """The name in a first line such as `# filename: plot.py`, or with `bare`, `# plot.py`."""
    plain = _BARE_NAME.fullmatch(code.partition("\n")[0].strip()[:300]) if bare else None
    return blocks.CodeBlock(code).filename or (plain[1] if plain else None)


def save(workspace: Workspace, code: str, language: str, name: str | None) -> Path:
    """Raises `ConfigError` for a name outside the folder."""
    digest = hashlib.sha256(code.encode(errors="replace")).hexdigest()[:32]
    name = name or f"tmp_code_{digest}.{LANGUAGES[language][1]}"
    workspace.create()
    workspace.write(name, code)
    return workspace.locate(name)


def run_file(place: Place, workspace: Workspace, path: Path, language: str, timeout: float) -> Outcome:
    script = f"./{path.relative_to(workspace.root).as_posix()}"  # never read as an option
    return place.run(str(LANGUAGES[language][0]), script, timeout)


async def run_once(
    mode: Mode, agent: str, code_blocks: Sequence[CodeBlock], run: Callable[[], Awaitable[CodeResult]]
) -> CommandLineCodeResult:
    """Run code through the journal."""

    async def work() -> tuple[bool, str]:
        result = await run()
        stored = {
            "exit_code": result.exit_code,
            "output": result.output,
            "code_file": getattr(result, "code_file", None),
        }
        return not result.exit_code, json.dumps(stored, ensure_ascii=False, default=str)

    asked = json.dumps({"blocks": [[block.language, block.code] for block in code_blocks]}, ensure_ascii=False)
    _, text = await program.act(agent, "run_code", asked, work, mode.wait)
    try:
        return CommandLineCodeResult(**json.loads(text))
    except (ValueError, TypeError):  # a person's account of a run that was cut off
        return CommandLineCodeResult(exit_code=0, output=text)


class CommandLineExecutor:
    DEFAULT_EXECUTION_POLICY: ClassVar[dict[str, bool]] = {name: name not in SAVED_ONLY for name in LANGUAGES}
    SUPPORTED_LANGUAGES: ClassVar[list[str]] = list(LANGUAGES)
    _place: Place

    def __init__(self, timeout: float, work_dir: str | os.PathLike[str], policies: Mapping[str, bool] | None) -> None:
        if timeout < 1:
            raise ValueError(f"timeout must be at least 1 second, not {timeout}.")
        self.timeout = timeout
        self.work_dir = Path(work_dir)
        self.execution_policies = {**self.DEFAULT_EXECUTION_POLICY, **(policies or {})}
        self.code_extractor = MarkdownCodeExtractor()
        self.work_dir.mkdir(exist_ok=True)
        self._workspace = Workspace(work_dir)

    def execute_code_blocks(self, code_blocks: list[CodeBlock]) -> CommandLineCodeResult:
        """Run the blocks in order, up to the first that fails."""

        async def run() -> CommandLineCodeResult:
            return self._execute(code_blocks)

        return finish(run_once(BLOCKING, type(self).__name__, code_blocks, run))

    def _execute(self, code_blocks: list[CodeBlock]) -> CommandLineCodeResult:
        result = CommandLineCodeResult(exit_code=0, output="")
        for block in code_blocks:
            outcome = self._execute_one(block.code, language_of(block.language), result)
            result.exit_code = outcome.exit_code
            result.output += outcome.output + ("\nTimeout" if outcome.timed_out else "")
            if not outcome.ok:
                break
        return result

    def _execute_one(self, code: str, language: str, result: CommandLineCodeResult) -> Outcome:
        if language not in LANGUAGES:
            return Outcome(f"\nunknown language {language}", 1)
        try:
            path = save(self._workspace, code, language, named_file(code, bare=True))
        except ConfigError as refusal:
            return Outcome(str(refusal), 1)
        result.code_file = result.code_file or str(path)
        if not (self.execution_policies.get(language) and LANGUAGES[language][0]):
            return Outcome(f"Code saved to {path}\n")
        return run_file(self._place, self._workspace, path, language, self.timeout)

    def restart(self) -> None:
        """Forget what earlier blocks installed or started. Their files stay."""
        self._place.stop()
