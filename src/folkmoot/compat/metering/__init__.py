"""Our gate beneath other frameworks: their SDKs' HTTP requests are bounded, recorded and replayed.

A hook in `clients/` recognises a request (`apis`, `request`) and submits it to the run (`calls`). There it gets its
record (`matching`), or goes through the gate (`bounds`, `relay`) while the program's own client sends it (`exchange`,
`response`). `history` and `recording` are what is stored.
"""

from __future__ import annotations

import threading
from functools import cache, partial
from importlib import import_module
from types import ModuleType

# Each module that we hook, and the function of ours that does it.
_HOOKS = {
    "httpx": "clients.httpx:install",
    "httpx2": "clients.httpx:install",
    "requests.adapters": "clients.requests:install",
    "aiohttp": "clients.aiohttp:install",
    "autogen_core": "autogen:name_agents",
    "autogen_core.tools": "autogen:journal_tools",
    "autogen_core.code_executor": "autogen:journal_executors",
    "autogen_agentchat.agents": "autogen:journal_input",
}

_lock = threading.Lock()
_hooked: set[tuple[ModuleType, str]] = set()


def meter() -> None:
    """Put the model calls that other frameworks make within a run under its budget, on its bill and in its journal.

    It covers calls through the OpenAI, Anthropic, Google, Ollama and Azure AI Inference SDKs, made by a function
    member, tool or step. Calls outside any run pass untouched. It holds for the whole process, and is safe to repeat.
    """
    with _lock:
        _register_hooks()


@cache
def _register_hooks() -> None:
    from wrapt import register_post_import_hook

    for name, hook in _HOOKS.items():
        register_post_import_hook(partial(_install, hook), name)


def _install(hook: str, module: ModuleType) -> None:
    is_our_own_layer = module.__name__.startswith("folkmoot.")
    if not is_our_own_layer and (module, hook) not in _hooked:  # one module can be imported under two names
        _hooked.add((module, hook))
        home, _, name = hook.partition(":")
        getattr(import_module(f"{__name__}.{home}"), name)(module)
