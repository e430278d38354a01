"""Hooks that see every message of a runtime in one process, and may change or drop it."""

from __future__ import annotations

from typing import Any, Protocol

from ._context import MessageContext
from ._ids import AgentId


class DropMessage:
    """Return this class, or an instance of it, in place of the message."""


class InterventionHandler(Protocol):
    async def on_send(self, message: Any, *, message_context: MessageContext, recipient: AgentId) -> Any:
        return message

    async def on_publish(self, message: Any, *, message_context: MessageContext) -> Any:
        return message

    async def on_response(self, message: Any, *, sender: AgentId, recipient: AgentId | None) -> Any:
        return message


class DefaultInterventionHandler(InterventionHandler):
    """Lets everything through. Override the hooks that you need."""
