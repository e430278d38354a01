from folkmoot.compat.aliases import missing_names
from folkmoot.compat.autogen.coding.base import CodeBlock, CodeExecutor, CodeExtractor, CodeResult
from folkmoot.compat.autogen.coding.docker_commandline_code_executor import DockerCommandLineCodeExecutor
from folkmoot.compat.autogen.coding.factory import CodeExecutorFactory
from folkmoot.compat.autogen.coding.local_commandline_code_executor import LocalCommandLineCodeExecutor
from folkmoot.compat.autogen.coding.markdown_code_extractor import MarkdownCodeExtractor

__getattr__ = missing_names(__name__)
__all__ = [
    "CodeBlock",
    "CodeExecutor",
    "CodeExecutorFactory",
    "CodeExtractor",
    "CodeResult",
    "DockerCommandLineCodeExecutor",
    "LocalCommandLineCodeExecutor",
    "MarkdownCodeExtractor",
]
