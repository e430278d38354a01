"""Small helpers that programs import from `autogen.code_utils`."""

import ast
import os
import re
import sys
import warnings
from types import SimpleNamespace
from typing import Any

from folkmoot.code.blocks import code_blocks
from folkmoot.compat.aliases import refuse_arguments

WIN32 = sys.platform == "win32"
UNKNOWN = "unknown"

# AutoGen also takes a fence that opens at the end of a sentence, or closes just before a model signs off.
_LATE_FENCE = re.compile(r"^([ \t]*+[^\s`][^`\n]*+)(```\w++[ \t\r]*+)$", re.MULTILINE)
_EARLY_FENCE = re.compile(r"^([ \t]*+```)(?=[ \t]*+TERMINATE\b)", re.MULTILINE)
_SWITCH = {"1": True, "true": True, "yes": True, "t": True, "0": False, "false": False, "no": False, "f": False}


def content_str(content: str | list[dict[str, Any]] | None) -> str:
    """A message's content as text, with a placeholder for each picture."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        raise TypeError(f"A message's content is text, None or a list of dicts, not {type(content).__name__}.")
    for part in content:
        if part.get("type") not in ("text", "image_url"):
            raise ValueError(f'A part of a message has the type "text" or "image_url", not {part.get("type")!r}.')
    return "".join(part["text"] if part["type"] == "text" else "<image>" for part in content)


def content_of(message: dict[str, Any]) -> Any:
    """A message's content. Where that is a function, it is what the function makes of the message's `context`."""
    content = message.get("content")
    return content(message["context"]) if callable(content) and message.get("context") else content


def infer_lang(code: str) -> str:
    if code.startswith(("python ", "python3 ", "pip ", "pip3 ")):
        return "sh"
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return UNKNOWN
    return "python"


def extract_code(text: str | list[dict[str, Any]] | None, **extra: object) -> list[tuple[str, str]]:
    """Each fenced block's language and code. Text with no block is one block in an unknown language."""
    refuse_arguments("code_utils.extract_code", {name: value or None for name, value in extra.items()})
    text = content_str(text)
    blocks = code_blocks(_EARLY_FENCE.sub(r"\1\n", _LATE_FENCE.sub(r"\1\n\2", text))) if "```" in text else []
    return [(block.language, block.code.removesuffix("\n")) for block in blocks] or [(UNKNOWN, text)]


def create_virtual_env(dir_path: str, **env_args: Any) -> SimpleNamespace:
    """An environment to give an executor as its `virtual_env_context`."""
    from venv import EnvBuilder

    builder = EnvBuilder(**(env_args or {"with_pip": True}))
    builder.create(dir_path)
    return builder.ensure_directories(dir_path)


def is_docker_running() -> bool:
    from folkmoot.compat.autogen.coding._docker import engine_answers

    return engine_answers()


def decide_use_docker(use_docker: bool | None) -> bool | None:
    """`use_docker` if it is given, or else what AUTOGEN_USE_DOCKER says. The default is true."""
    if use_docker is not None:
        return use_docker
    setting = os.environ.get("AUTOGEN_USE_DOCKER", "true").strip().lower()
    if setting not in _SWITCH and setting != "none":
        raise ValueError(f'AUTOGEN_USE_DOCKER is "{setting}". Set it to true or false, or unset it.')
    return _SWITCH.get(setting)
