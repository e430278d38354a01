"""What a code executor takes, gives and must be able to do."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable


@dataclass(kw_only=True)
class CodeBlock:
    code: str
    language: str


@dataclass(kw_only=True)
class CodeResult:
    exit_code: int
    output: str


@dataclass(kw_only=True)
class CommandLineCodeResult(CodeResult):
    code_file: str | None = None  # where the first block was saved


@runtime_checkable
class CodeExtractor(Protocol):
    def extract_code_blocks(self, message: str | list[dict[str, Any]] | None) -> list[CodeBlock]: ...


@runtime_checkable
class CodeExecutor(Protocol):
    @property
    def code_extractor(self) -> CodeExtractor: ...

    def execute_code_blocks(self, code_blocks: list[CodeBlock]) -> CodeResult: ...

    def restart(self) -> None: ...
