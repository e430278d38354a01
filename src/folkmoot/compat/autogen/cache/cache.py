"""Replies kept on disk, one JSON file each, so that a question asked again costs nothing."""

import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any, NoReturn, Protocol, Self

from folkmoot.compat.aliases import unsupported


class AbstractCache(Protocol):
    def get(self, key: str, default: Any = None) -> Any: ...

    def set(self, key: str, value: Any) -> None: ...


class Cache:
    def __init__(self, config: dict[str, Any]) -> None:
        for key in config.keys() - {"cache_seed", "cache_path_root"}:
            raise ValueError(unsupported(f'a Cache with "{key}"', "Cache.disk, or any object with get and set"))
        self._folder = Path(config.get("cache_path_root", ".cache"), str(config.get("cache_seed", 42))).absolute()

    @staticmethod
    def disk(cache_seed: str | int = 42, cache_path_root: str = ".cache") -> "Cache":
        return Cache({"cache_seed": cache_seed, "cache_path_root": cache_path_root})

    @staticmethod
    def redis(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(unsupported("Cache.redis"))

    @staticmethod
    def cosmos_db(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(unsupported("Cache.cosmos_db"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Nothing is held open."""

    def get(self, key: str, default: Any = None) -> Any:
        try:
            return json.loads(self._path(key).read_bytes())
        except (FileNotFoundError, ValueError):
            return default

    def set(self, key: str, value: Any) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as file:
            json.dump(value, file)
        os.replace(file.name, self._path(key))

    def _path(self, key: str) -> Path:
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
