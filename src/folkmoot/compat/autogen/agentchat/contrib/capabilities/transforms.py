"""Ways to shorten or label a history before a model sees it."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from folkmoot.compat.aliases import warn
from folkmoot.compat.autogen.agentchat.agent import Message
from folkmoot.compat.autogen.oai.openai_utils import filter_config

_BYTES_PER_TOKEN = 4


class MessageTransform(Protocol):
    def apply_transform(self, messages: list[Message]) -> list[Message]: ...

    def get_logs(
        self, pre_transform_messages: list[Message], post_transform_messages: list[Message]
    ) -> tuple[str, bool]:
        """A line about what changed, and whether anything did."""


class MessageHistoryLimiter:
    def __init__(
        self,
        max_messages: int | None = None,
        keep_first_message: bool = False,
        exclude_names: Sequence[str] | None = None,
    ) -> None:
        if max_messages is not None and max_messages < 1:
            raise ValueError(f"max_messages must be at least 1, not {max_messages}.")
        self._max_messages = max_messages
        self._keep_first_message = keep_first_message
        self._exclude_names = exclude_names or ()

    def apply_transform(self, messages: list[Message]) -> list[Message]:
        messages = [message for message in messages if message.get("name") not in self._exclude_names]
        if self._max_messages is None or len(messages) <= self._max_messages:
            return messages
        first = messages[:1] if self._keep_first_message else []
        rest = messages[len(messages) - self._max_messages + len(first) :]
        return first + (rest[1:] if rest and rest[0].get("role") == "tool" else rest)  # no result without its call

    def get_logs(
        self, pre_transform_messages: list[Message], post_transform_messages: list[Message]
    ) -> tuple[str, bool]:
        before, after = len(pre_transform_messages), len(post_transform_messages)
        return f"Kept {after} of {before} messages.", after < before


class MessageTokenLimiter:
    """Cuts text from the ends of messages, and then drops the oldest. A token is taken to be four bytes."""

    def __init__(
        self,
        max_tokens_per_message: int | None = None,
        max_tokens: int | None = None,
        min_tokens: int | None = None,
        model: str | None = None,
        filter_dict: Mapping[str, Any] | None = None,
        exclude_filter: bool = True,
    ) -> None:
        if min(max_tokens_per_message or 0, max_tokens or 0, min_tokens or 0) < 0:
            raise ValueError("A token limit can't be negative.")
        if max_tokens is not None and (min_tokens or 0) > max_tokens:
            raise ValueError("min_tokens can't be more than max_tokens.")
        if model:
            warn(f'model="{model}" has no effect: MessageTokenLimiter takes a token to be {_BYTES_PER_TOKEN} bytes.')
        self._each = float("inf") if max_tokens_per_message is None else max_tokens_per_message
        self._total = float("inf") if max_tokens is None else max_tokens
        self._least = min_tokens or 0
        self._filter = filter_dict, exclude_filter

    def apply_transform(self, messages: list[Message]) -> list[Message]:
        if _tokens(messages) < self._least:
            return messages
        kept, left = [], self._total
        for message in reversed(messages):
            if left <= 0:
                break
            if isinstance(text := message.get("content"), str) and filter_config([message], *self._filter):
                room = int(min(self._each, left, len(text)) * _BYTES_PER_TOKEN)
                message = {**message, "content": text.encode(errors="replace")[:room].decode(errors="ignore")}
            left -= _tokens([message])
            kept.append(message)
        return kept[::-1]

    def get_logs(
        self, pre_transform_messages: list[Message], post_transform_messages: list[Message]
    ) -> tuple[str, bool]:
        before, after = _tokens(pre_transform_messages), _tokens(post_transform_messages)
        return f"Kept about {after} of {before} tokens.", after < before


class TextMessageContentName:
    def __init__(
        self,
        position: str = "start",
        format_string: str = "{name}:\n",
        deduplicate: bool = True,
        filter_dict: Mapping[str, Any] | None = None,
        exclude_filter: bool = True,
    ) -> None:
        if position not in ("start", "end") or "{name}" not in format_string:
            raise AssertionError('position is "start" or "end", and format_string holds "{name}".')
        self._at_start = position == "start"
        self._format = format_string
        self._deduplicate = deduplicate
        self._filter = filter_dict, exclude_filter

    def apply_transform(self, messages: list[Message]) -> list[Message]:
        return [self._labelled(message) for message in messages]

    def _labelled(self, message: Message) -> Message:
        text = message.get("content")
        if not (text and isinstance(text, str) and message.get("name") and filter_config([message], *self._filter)):
            return message
        label = self._format.format(name=message["name"])
        if self._deduplicate and (text.startswith(label) if self._at_start else text.endswith(label)):
            return message
        return {**message, "content": label + text if self._at_start else text + label}

    def get_logs(
        self, pre_transform_messages: list[Message], post_transform_messages: list[Message]
    ) -> tuple[str, bool]:
        changed = sum(a != b for a, b in zip(pre_transform_messages, post_transform_messages, strict=True))
        return f"Added a name to {changed} messages.", changed > 0


def _tokens(messages: Sequence[Message]) -> int:
    texts = (text for message in messages if isinstance(text := message.get("content"), str))
    return sum(-(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN) for text in texts)
