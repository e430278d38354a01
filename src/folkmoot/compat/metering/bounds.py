"""The most input tokens that another framework's request can be billed for.

The rule is that of our own prompts: the provider's count for the part that it has counted before, a token for each
byte since, and the provider's overheads.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from folkmoot.compat.metering.apis import Responses
from folkmoot.compat.metering.history import Sent
from folkmoot.compat.metering.request import ModelRequest, to_json
from folkmoot.models import Model

_IMAGES = ("image_url", "input_image", "image", "computer_screenshot")
# Their tokens go by pages or seconds, which their size doesn't give.
_MEDIA = ("file", "input_file", "input_audio", "audio_url", "video_url", "document", "container_upload")
_GEMINI_MEDIA = ("inlineData", "inline_data", "fileData", "file_data")
_FORMATS = ("response_format", "text", "output_config", "output_format", "format", "generationConfig")
_ARGUMENTS = ("input", "args", "arguments", "response")  # a tool's own JSON, whose fields mean nothing to the API


class Bound:
    """Works out `tokens`, and lists in `unbounded` whatever makes that figure unsafe.

    Args:
        earlier: The request that this one carries on, if any.
        held: The tokens of each response and item that the provider keeps, by its id.
    """

    def __init__(self, request: ModelRequest, model: Model, earlier: Sent | None, held: Mapping[str, int]) -> None:
        adapter, settings = model.adapter, request.settings
        self._image_tokens = adapter.image_tokens
        self._held = held
        self.unbounded = list(request.api.unbounded(request.body))
        if earlier and earlier.input_tokens:
            self.tokens, new = earlier.input_tokens, request.messages[earlier.messages :]
        else:
            self.tokens, new = adapter.request_overhead + _size(settings), request.messages
            self.tokens += adapter.tools_overhead if settings.get("tools") or settings.get("functions") else 0
            self.tokens += adapter.output_overhead if any(map(settings.get, _FORMATS)) else 0
            self.tokens += len(settings.get("images") or ()) * self._image_tokens
            if settings.get("previous_response_id"):
                self._add_held(settings["previous_response_id"])
        if isinstance(request.api, Responses):
            for item in filter(_is_reference, new):
                self._add_held(item.get("id"))
        text_size = _size(self._without_media(new))
        self.tokens += text_size + len(new) * adapter.item_overhead

    def _add_held(self, name: str) -> None:
        if name not in self._held:
            self.unbounded.append(f'"{name}", which the provider keeps from outside this run')
        self.tokens += self._held.get(name, 0)

    def _without_media(self, value: Any) -> Any:
        """`value` less its images, each of which is counted at its worst case instead."""
        if isinstance(value, list):
            return [self._without_media(part) for part in value]
        if not isinstance(value, dict):
            return value
        kind = _kind_of(value)
        if kind in _IMAGES:
            self.tokens += self._image_tokens
            return None
        if kind in _MEDIA:
            self.unbounded.append(f'a part of the type "{kind}"')
            return None
        self.tokens += len(value.get("images") or ()) * self._image_tokens  # as Ollama takes them
        parts = ((key, part) for key, part in value.items() if key != "images")
        return {key: part if key in _ARGUMENTS else self._without_media(part) for key, part in parts}


def _kind_of(part: dict[str, Any]) -> Any:
    blob = next((part[key] for key in _GEMINI_MEDIA if key in part), None)
    if isinstance(blob, dict):
        media_type = blob.get("mimeType") or blob.get("mime_type") or ""
        return "text" if media_type.startswith("text/") and "data" in blob else _by_media_type(media_type)
    is_plain_document = part.get("type") == "document" and (part.get("source") or {}).get("type") in ("text", "content")
    return "text" if is_plain_document else part.get("type")


def _by_media_type(media_type: str) -> str:
    return "image" if media_type.startswith("image/") else "file"


def _is_reference(item: Any) -> bool:
    """Whether an item of the Responses API only points to something that the provider keeps."""
    kind = item.get("type") if isinstance(item, dict) else None
    return kind == "item_reference" or (kind == "reasoning" and not item.get("encrypted_content"))


def _size(value: Any) -> int:
    return len(to_json(value))
