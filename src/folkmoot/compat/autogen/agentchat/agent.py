"""The base type of every agent."""

from typing import Any

Message = dict[str, Any]


class Agent:
    """Anything with a name, a description, and `send`, `receive` and `generate_reply` with their `a_` twins."""

    name: str
    description: str
