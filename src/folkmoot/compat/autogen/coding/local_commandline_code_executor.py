"""The executor that runs code on this machine, unconfined. Choosing it is the program's consent to that."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from string import Template
from typing import Any, ClassVar

from folkmoot.compat.autogen.coding._command_line import CommandLineExecutor, language_of
from folkmoot.compat.autogen.coding._places import Host
from folkmoot.compat.autogen.coding.base import CodeBlock, CommandLineCodeResult
from folkmoot.compat.autogen.coding.func_with_reqs import module_of, to_stub
from folkmoot.prompts.executor_functions import FUNCTIONS

_RUINOUS = re.compile(r"\brm\s++-(?:rf|fr)\b|\bdd\s|\bmv\s[^\n]{0,500}/dev/null|>\s*+/dev/sd[a-z]|:\(\)\s*+\{")


class LocalCommandLineCodeExecutor(CommandLineExecutor):
    FUNCTION_PROMPT_TEMPLATE: ClassVar[str] = FUNCTIONS

    def __init__(
        self,
        timeout: float = 60,
        virtual_env_context: Any = None,
        work_dir: str | os.PathLike[str] = ".",
        functions: Sequence[Callable[..., Any]] = (),
        functions_module: str = "functions",
        execution_policies: Mapping[str, bool] | None = None,
    ) -> None:
        if not functions_module.isidentifier():
            raise ValueError(f"functions_module must be a name that Python can import, not {functions_module!r}.")
        super().__init__(timeout, work_dir, execution_policies)
        self._place = Host(self._workspace.root, virtual_env_context.bin_path if virtual_env_context else None)
        self.functions, self.functions_module = list(functions), functions_module
        self._has_set_up = not functions

    def format_functions_for_prompt(self, prompt_template: str = FUNCTIONS) -> str:
        """Tell a model of the functions. The template may use `$module_name` and `$functions`."""
        stubs = "\n\n".join(map(to_stub, self.functions))
        return Template(prompt_template).substitute(module_name=self.functions_module, functions=stubs)

    def _execute(self, code_blocks: list[CodeBlock]) -> CommandLineCodeResult:
        if not self._has_set_up:
            self._set_up_functions()
        return super()._execute(code_blocks)

    def _set_up_functions(self) -> None:
        """Save their module, install what they require, and check that it loads."""
        self._workspace.write(f"{self.functions_module}.py", module_of(self.functions))
        packages = [name for function in self.functions for name in getattr(function, "python_packages", ())]
        pip = f"import subprocess, sys\nsubprocess.check_call([sys.executable, '-m', 'pip', 'install', *{packages!r}])"
        scripts = [*([pip] if packages else []), f"import {self.functions_module}"]
        result = super()._execute([CodeBlock(code=script, language="python") for script in scripts])
        if result.exit_code:
            raise ValueError(f"The executor's functions can't be loaded: {result.output}")
        self._has_set_up = True

    @staticmethod
    def sanitize_command(lang: str, code: str) -> None:
        """Refuse a few ruinous shell commands, as AutoGen does. It catches accidents and is no sandbox."""
        if language_of(lang) in ("bash", "shell", "sh") and (found := _RUINOUS.search(code)):
            raise ValueError(f"The local executor won't run a script that holds `{found[0].strip()}`.")

    def execute_code_blocks(self, code_blocks: list[CodeBlock]) -> CommandLineCodeResult:
        for block in code_blocks:
            self.sanitize_command(block.language, block.code)
        return super().execute_code_blocks(code_blocks)
