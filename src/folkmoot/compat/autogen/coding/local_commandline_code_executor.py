"""The executor that runs code on this machine, unconfined. Choosing it is the program's consent to that."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from folkmoot.compat.aliases import unsupported
from folkmoot.compat.autogen.coding._command_line import CommandLineExecutor, language_of
from folkmoot.compat.autogen.coding._places import Host
from folkmoot.compat.autogen.coding.base import CodeBlock, CommandLineCodeResult

_RUINOUS = re.compile(r"\brm\s++-(?:rf|fr)\b|\bdd\s|\bmv\s[^\n]{0,500}/dev/null|>\s*+/dev/sd[a-z]|:\(\)\s*+\{")


class LocalCommandLineCodeExecutor(CommandLineExecutor):
    def __init__(
        self,
        timeout: float = 60,
        virtual_env_context: Any = None,
        work_dir: str | os.PathLike[str] = ".",
        functions: Sequence[object] = (),
        functions_module: str = "functions",
        execution_policies: Mapping[str, bool] | None = None,
    ) -> None:
        if functions or functions_module != "functions":
            raise TypeError(unsupported("an executor's functions=", "a module of your own in work_dir"))
        super().__init__(timeout, work_dir, execution_policies)
        self._place = Host(self._workspace.root, virtual_env_context.bin_path if virtual_env_context else None)

    @staticmethod
    def sanitize_command(lang: str, code: str) -> None:
        """Refuse a few ruinous shell commands, as AutoGen does. It catches accidents and is no sandbox."""
        if language_of(lang) in ("bash", "shell", "sh") and (found := _RUINOUS.search(code)):
            raise ValueError(f"The local executor won't run a script that holds `{found[0].strip()}`.")

    def execute_code_blocks(self, code_blocks: list[CodeBlock]) -> CommandLineCodeResult:
        for block in code_blocks:
            self.sanitize_command(block.language, block.code)
        return super().execute_code_blocks(code_blocks)
