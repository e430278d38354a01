"""Addresses of actors and of servers, and checks on the other names and numbers that a runtime is given."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from folkmoot.errors import ConfigError

MAX_KEY_LENGTH = 500
_TYPE = re.compile(r"[\w.-]{1,100}")
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})")


class ActorId(NamedTuple):
    """An actor's address. `type` names a registered factory, and each `key` has an instance of its own."""

    type: str
    key: str = "default"

    def __str__(self) -> str:
        return f"{self.type}/{self.key}"


def check_type(name: object) -> None:
    if not (isinstance(name, str) and _TYPE.fullmatch(name)):
        raise ConfigError(f'An actor type is up to 100 letters, digits, ".", "_" and "-", not {name!r:.200}.')


def check_key(key: object, what: str = "An actor's key") -> None:
    if not (isinstance(key, str) and 0 < len(key) <= MAX_KEY_LENGTH and key.isprintable()):
        raise ConfigError(f"{what} is 1 to {MAX_KEY_LENGTH} printable characters, not {key!r:.200}.")


def check_id(id: object) -> None:
    if not isinstance(id, ActorId):
        raise ConfigError(f'An actor\'s address is an ActorId, such as ActorId("counter", "alice"), not {id!r:.200}.')
    check_type(id.type)
    check_key(id.key)


def check_seconds(name: str, value: object) -> None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf
    ):
        raise ConfigError(f"{name} must be a number of seconds above zero, or None, not {value!r}.")


def check_answers(answers: object) -> None:
    if answers is not None and not (
        isinstance(answers, Mapping) and all(isinstance(answer, str | bool) for answer in answers.values())
    ):
        raise ConfigError(f"answers maps each question's id to text, True or False, and can't be {answers!r:.200}.")


def split_address(address: object) -> tuple[str, int]:
    if not (isinstance(address, str) and (match := _ADDRESS.fullmatch(address)) and 0 < int(match[2]) < 65536):
        raise ConfigError('A Temporal address is a host and port, such as "localhost:7233". A store goes in store=.')
    return match[1], int(match[2])


def default_store(address: str) -> str | Path:
    """One that every process on this machine finds, whatever its working folder."""
    host, port = split_address(address)
    if named := os.environ.get("FOLKMOOT_STORE"):
        return named
    if not re.fullmatch(r"localhost|127(\.\d+){3}|\[::1\]|0\.0\.0\.0", host, re.IGNORECASE):
        raise ConfigError(
            f"With Temporal on another machine ({address}), name a store that every worker reaches: "
            'store="postgresql://...", or FOLKMOOT_STORE.'
        )
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "folkmoot", f"cluster-{port}.db")
