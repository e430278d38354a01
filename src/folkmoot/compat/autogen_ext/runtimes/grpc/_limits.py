"""The two gRPC options that mean something here: the most that a host or worker sends, and the most that it takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from folkmoot.compat.aliases import unsupported
from folkmoot.compat.autogen_core.exceptions import UndeliverableException

GrpcConfig = Sequence[tuple[str, Any]]

SEND, RECEIVE = "grpc.max_send_message_length", "grpc.max_receive_message_length"
MOST_BYTES = 500_000_000  # in base64, this still fits one value of SQLite or PostgreSQL
_GRPC_DEFAULTS = {SEND: -1, RECEIVE: 4 * 2**20}


class HostConnection:
    """`DEFAULT_GRPC_CONFIG` is what a worker's `extra_grpc_config` overrides, by name."""

    DEFAULT_GRPC_CONFIG: ClassVar[GrpcConfig] = list(_GRPC_DEFAULTS.items())


class Limits(NamedTuple):
    send: int
    receive: int

    @classmethod
    def read(cls, *configs: GrpcConfig | None) -> Limits:
        options = _GRPC_DEFAULTS | {name: value for config in configs for name, value in dict(config or ()).items()}
        for name, value in options.items():
            if name not in _GRPC_DEFAULTS:
                raise ValueError(unsupported(f"autogen_ext's gRPC option {name}", f"only {SEND} and {RECEIVE}"))
            if type(value) is not int or value < -1:
                raise ValueError(f"{name} must be a number of bytes, or -1 for no limit, not {value!r}.")
        return cls(*(MOST_BYTES if value == -1 else min(value, MOST_BYTES) for value in options.values()))

    def check(self, what: str, size: int, whose: str, *options: str) -> None:
        for option in options:
            if size > (limit := self.send if option == SEND else self.receive):
                advice = "Raise it in extra_grpc_config, on the host and the workers."
                raise UndeliverableException(
                    f"{what} is {size:,} bytes, and {option} on {whose} is {limit:,}. "
                    f"{advice if size <= MOST_BYTES else f'It can be {MOST_BYTES:,} at most, so send less.'}"
                )
