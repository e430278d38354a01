from collections.abc import Mapping
from typing import Any

from folkmoot.compat.aliases import unsupported
from folkmoot.compat.autogen.coding.base import CodeExecutor
from folkmoot.compat.autogen.coding.local_commandline_code_executor import LocalCommandLineCodeExecutor


class CodeExecutorFactory:
    @staticmethod
    def create(code_execution_config: Mapping[str, Any]) -> CodeExecutor:
        executor = code_execution_config.get("executor")
        if isinstance(executor, CodeExecutor):
            return executor
        if executor == "commandline-local":
            return LocalCommandLineCodeExecutor(**code_execution_config.get("commandline-local", {}))
        raise ValueError(unsupported(f"the executor {executor!r}", '"commandline-local", or an executor object'))
