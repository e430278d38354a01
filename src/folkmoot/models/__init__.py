"""Models, and the types that a new provider is written against."""

from folkmoot.models.base import Model
from folkmoot.models.wire import Item, Reply, Request, ToolCall, ToolSpec
from folkmoot.usage import Price, Tokens

__all__ = ["Item", "Model", "Price", "Reply", "Request", "Tokens", "ToolCall", "ToolSpec"]
