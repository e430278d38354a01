"""Teams of LLM agents that keep to a budget, survive a crash and stop for a stated reason.

Each name is imported on first use, so a program pays only for the parts it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from folkmoot import events as events, speakers as speakers, stop as stop
    from folkmoot.a2a import A2A as A2A
    from folkmoot.actors import (
        Actor as Actor,
        ActorError as ActorError,
        ActorId as ActorId,
        Runtime as Runtime,
        handler as handler,
    )
    from folkmoot.agent.agent import Agent as Agent
    from folkmoot.agent.tools import tool as tool
    from folkmoot.budget import Budget as Budget
    from folkmoot.chat.chat import Chat as Chat
    from folkmoot.chat.memory import Memory as Memory
    from folkmoot.code.runner import CodeRunner as CodeRunner
    from folkmoot.code.sandbox import Sandbox as Sandbox
    from folkmoot.compat.metering import meter as meter
    from folkmoot.deep import DeepAgent as DeepAgent
    from folkmoot.documents import Document as Document
    from folkmoot.errors import (
        Blocked as Blocked,
        BudgetExceeded as BudgetExceeded,
        ConfigError as ConfigError,
        FolkmootError as FolkmootError,
        InputNeeded as InputNeeded,
        ModelError as ModelError,
        ReplayMismatch as ReplayMismatch,
        Retry as Retry,
        RunFailed as RunFailed,
        RunLocked as RunLocked,
        StoreError as StoreError,
    )
    from folkmoot.graph import END as END, Graph as Graph
    from folkmoot.mcp import MCP as MCP
    from folkmoot.members.human import Human as Human
    from folkmoot.messages import Image as Image, Message as Message
    from folkmoot.models import Model as Model
    from folkmoot.otel import instrument as instrument
    from folkmoot.result import Approve as Approve, Result as Result
    from folkmoot.run.deletion import delete as delete
    from folkmoot.run.hooks import Hooks as Hooks
    from folkmoot.run.manage import (
        cancel as cancel,
        conversation as conversation,
        fork as fork,
        load as load,
        prune as prune,
    )
    from folkmoot.run.reports import RunSummary as RunSummary, list_runs as list_runs, spend as spend
    from folkmoot.run.scope import Context as Context
    from folkmoot.run.steps import step as step
    from folkmoot.usage import Price as Price, Usage as Usage

_HOMES = {
    "actors": ["Actor", "ActorError", "ActorId", "Runtime", "handler"],
    "otel": ["instrument"],
    "compat.metering": ["meter"],
    "mcp": ["MCP"],
    "a2a": ["A2A"],
    "code.sandbox": ["Sandbox"],
    "code.runner": ["CodeRunner"],
    "deep": ["DeepAgent"],
    "graph": ["END", "Graph"],
    "agent.agent": ["Agent"],
    "members.human": ["Human"],
    "agent.tools": ["tool"],
    "budget": ["Budget"],
    "chat.chat": ["Chat"],
    "chat.memory": ["Memory"],
    "errors": [
        "Blocked",
        "BudgetExceeded",
        "ConfigError",
        "FolkmootError",
        "InputNeeded",
        "ModelError",
        "ReplayMismatch",
        "Retry",
        "RunFailed",
        "RunLocked",
        "StoreError",
    ],
    "run.deletion": ["delete"],
    "run.reports": ["RunSummary", "list_runs", "spend"],
    "run.manage": ["cancel", "conversation", "fork", "load", "prune"],
    "run.scope": ["Context"],
    "run.steps": ["step"],
    "documents": ["Document"],
    "messages": ["Image", "Message"],
    "models": ["Model"],
    "result": ["Approve", "Result"],
    "run.hooks": ["Hooks"],
    "usage": ["Price", "Usage"],
}
_MODULES = ["events", "speakers", "stop"]

if not TYPE_CHECKING:
    __all__ = sorted([*_MODULES, *(name for names in _HOMES.values() for name in names)])

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return import_module(f"folkmoot.{name}")
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"folkmoot.{home}"), name)
        raise AttributeError(f"module 'folkmoot' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
