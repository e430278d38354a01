"""The addresses of agents and topics. Each is written `type/rest`, so only the rest may hold a slash."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class AgentType:
    type: str


def type_name(given: str | AgentType) -> str:
    return given.type if isinstance(given, AgentType) else given


def _halves(text: str) -> tuple[str, str]:
    kind, slash, rest = text.partition("/")
    if not slash:
        raise ValueError(f"{text!r} is not an id. Write its two parts with a slash between them.")
    return kind, rest


@dataclass(frozen=True, init=False)
class AgentId:
    type: str
    key: str

    def __init__(self, type: str | AgentType, key: str) -> None:
        if not re.fullmatch(r"[\w.-]+", name := type_name(type)):
            raise ValueError(f"An agent type has only letters, digits, dots, hyphens and underscores, not {name!r}.")
        vars(self).update(type=name, key=key)

    @classmethod
    def from_str(cls, agent_id: str) -> Self:
        return cls(*_halves(agent_id))

    def __str__(self) -> str:
        return f"{self.type}/{self.key}"

    def __repr__(self) -> str:
        return f'AgentId(type="{self.type}", key="{self.key}")'


@dataclass(frozen=True)
class TopicId:
    type: str
    source: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.:=-]+", self.type):
            raise ValueError(f"A topic type has only letters, digits and the marks . - _ : =, not {self.type!r}.")

    @classmethod
    def from_str(cls, topic_id: str) -> Self:
        return cls(*_halves(topic_id))

    def __str__(self) -> str:
        return f"{self.type}/{self.source}"
