"""Making `import autogen` find our modules, and saying what to use in place of a name that we lack.

An alias is the very same module object, so a class is one class under either name.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn

from folkmoot.errors import ConfigError

_HOME = "folkmoot.compat."
_PACKAGES = ("autogen", "autogen_core", "autogen_ext", "autogen_agentchat")

# What to use instead, by a telltale part of the name. The first match wins.
_INSTEAD = {
    ("extract_code",): "a regular expression of your own",
    ("autogen_agentchat",): "folkmoot.Agent and folkmoot.Chat",
    ("swarm", "handoff", "agentchat.group", "initiate_group", "run_group", "eligibility", "oncondition", "afterwork"): (
        "GroupChat with transitions or a speaker function, or folkmoot.Chat"
    ),
    ("retriev", "graph_rag", "vectordb", "surfer", "teach"): "a tool registered with register_function",
    ("multimodal", "img_utils"): "ConversableAgent with image_url parts in a message",
    ("model_client", "modelclient"): 'an "api_type" or "base_url" in llm_config, or a subclass of folkmoot.Model',
    ("jupyter", "ipython", "code_utils", "run_code"): ("LocalCommandLineCodeExecutor or DockerCommandLineCodeExecutor"),
    ("logging", "logger"): "--store, and then `folkmoot show`",
    ("config_list",): "config_list_from_json, or a list of dicts",
    ("context",): "an object of your own that the tools share",
    ("updatesystem", "update_agent_state", "guardrail", "compress"): "register_hook",
    ("redis", "cosmos"): "Cache.disk, or any object with get and set",
    ("tool",): "register_function",
    ("run", "iostream", "autogen.io"): "initiate_chat, or folkmoot.Chat.stream for events",
}
_INSTEAD_IN_CORE = {
    ("azure",): "OpenAIChatCompletionClient with a base_url that ends in /openai/v1",
    ("autogen_ext.models",): "OpenAIChatCompletionClient with a base_url, or folkmoot.Model",
    ("mcp",): "folkmoot.MCP",
    ("executor",): "folkmoot.Sandbox",
    ("tool", "workbench"): "FunctionTool",
    ("memory", "context"): "BufferedChatCompletionContext, or a subclass of ChatCompletionContext",
    ("cache", "store"): "--store and --run-id, which replay finished calls",
    ("logging", "trace_"): "--store and then `folkmoot show`, or folkmoot.instrument",
}


def unsupported(name: str, instead: str | None = None) -> str:
    """The message for a name or argument of AutoGen's that we don't have."""
    in_core = name.startswith(("autogen_core", "autogen_ext"))
    page, table = ("autogen-core", _INSTEAD_IN_CORE) if in_core else ("autogen", _INSTEAD)
    known = (advice for words, advice in table.items() if any(word in name.lower() for word in words))
    instead = instead or next(known, "folkmoot's own API")
    return (
        f"folkmoot.compat does not support {name}. Use {instead}. Or install AutoGen itself, and run the program on "
        f"that with `folkmoot exec`. docs/{page}.md lists what is covered."
    )


def refuse_arguments(owner: str, extra: dict[str, object]) -> None:
    """Raise for the first argument in `extra` that was given a value."""
    for name, value in extra.items():
        if value is not None:
            raise TypeError(unsupported(f"{owner}({name}=...)"))


def warn(text: str) -> None:
    """Say, at the program's own line, that something which AutoGen accepts has no effect."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_HOME):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)


def warn_of_overrides(subclass: type, never_called: Iterable[str], instead: str) -> None:
    """For a subclass that overrides one of AutoGen's private methods, which we don't go through."""
    for name in vars(subclass).keys() & never_called:
        warn(f"folkmoot.compat never calls {subclass.__name__}.{name}. Use {instead}.")


def missing_names(module: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`."""

    def missing(name: str) -> NoReturn:
        from opcode import opmap

        # `from x import y` would swap an AttributeError's message for its own, and `hasattr` needs that very type.
        caller = sys._getframe(1)
        importing = caller.f_code.co_code[caller.f_lasti] == opmap["IMPORT_FROM"]
        problem = ImportError if importing and f"{module}.{name}" not in sys.modules else AttributeError
        raise problem(unsupported(f"{module.removeprefix(_HOME)}.{name}"))

    return missing


class _Aliases(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in _PACKAGES:
            return None
        if find_spec(_HOME + name) is None:
            raise ModuleNotFoundError(unsupported(name), name=name)
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        ours = import_module(_HOME + module.__name__)
        vars(ours).setdefault("__getattr__", missing_names(ours.__name__))
        sys.modules[module.__name__] = ours


_ALIASES = _Aliases()


def install() -> None:
    """Make `autogen`, `autogen_core` and `autogen_ext` resolve to ours. Call it before importing any of them."""
    if _ALIASES in sys.meta_path:
        return
    for name in _PACKAGES:
        if name in sys.modules:
            raise ConfigError(f"The real {name} is already imported. Call folkmoot.compat.install() before that.")
    sys.meta_path.insert(0, _ALIASES)
    # Agents that override `send` or `receive` converse by recursion, and ours has more frames to a message.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 3000))
