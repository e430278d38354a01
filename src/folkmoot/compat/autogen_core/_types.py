"""What messages to and from a model are made of."""

from __future__ import annotations

import base64
import io
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic_core import CoreSchema, core_schema

_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


@dataclass
class FunctionCall:
    id: str
    arguments: str
    name: str


class Image:
    """A picture, kept as the bytes of its file, so that only a program which uses Pillow needs it."""

    def __init__(self, image: Any) -> None:
        if not isinstance(image, bytes):
            image.convert("RGB").save(file := io.BytesIO(), format="PNG")
            image = file.getvalue()
        self._data: bytes = image
        self._kind = next((kind for start, kind in _SIGNATURES.items() if image.startswith(start)), None)
        if not self._kind:
            raise ValueError("An image must be a PNG, JPEG, GIF or WebP. Open any other with Pillow, for from_pil.")

    @classmethod
    def from_pil(cls, pil_image: Any) -> Image:
        return cls(pil_image)

    @classmethod
    def from_file(cls, file_path: str | PathLike[str]) -> Image:
        return cls(Path(file_path).read_bytes())

    @classmethod
    def from_base64(cls, base64_str: str) -> Image:
        return cls(base64.b64decode(base64_str))

    @classmethod
    def from_uri(cls, uri: str) -> Image:
        head, _, data = uri.partition(";base64,")
        if not (head.startswith("data:image/") and data):
            raise ValueError('An image\'s URI must hold its data, as in "data:image/png;base64,...".')
        return cls.from_base64(data)

    def to_base64(self) -> str:
        return base64.b64encode(self._data).decode()

    @property
    def data_uri(self) -> str:
        return f"data:image/{self._kind};base64,{self.to_base64()}"

    @property
    def image(self) -> Any:
        return import_module("PIL.Image").open(io.BytesIO(self._data)).convert("RGB")

    def to_openai_format(self, detail: str = "auto") -> dict[str, Any]:
        return {"type": "image_url", "image_url": {"url": self.data_uri, "detail": detail}}

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> CoreSchema:
        def load(value: Any) -> Image:
            if isinstance(value, dict) and isinstance(value.get("data"), str):
                return cls.from_base64(value["data"])
            if not isinstance(value, cls):
                raise ValueError('an image is an Image, or {"data": its base64}')
            return value

        dump = core_schema.plain_serializer_function_ser_schema(lambda image: {"data": image.to_base64()})
        return core_schema.no_info_after_validator_function(load, core_schema.any_schema(), serialization=dump)
