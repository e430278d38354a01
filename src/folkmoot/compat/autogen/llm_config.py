"""`LLMConfig`, the later versions' spelling of an `llm_config` dict. Here it is that dict."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from typing import Any

from folkmoot.compat.aliases import unsupported
from folkmoot.compat.autogen.oai.openai_utils import config_list_from_json, filter_config


class _Fields(dict[str, Any]):
    """A dict whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f'This configuration has no "{name}". It has: {", ".join(self)}.')
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def __repr__(self) -> str:
        return repr({key: "**********" if key == "api_key" else value for key, value in self.items()})


class LLMConfig(_Fields):
    def __init__(self, *configs: Mapping[str, Any], config_list: Any = (), **params: Any) -> None:
        entries = [*configs, *([config_list] if isinstance(config_list, Mapping) else config_list)]
        if not entries and "model" in params:
            entries, params = [params], {}
        if not entries or not all(isinstance(entry, Mapping) for entry in entries):
            raise ValueError('LLMConfig takes one dict for each model, such as LLMConfig({"model": "gpt-6-luna"}).')
        given = {key: value for key, value in params.items() if value is not None}
        super().__init__(given, config_list=[_Fields(entry) for entry in entries])

    @classmethod
    def from_json(
        cls,
        *,
        env: str | None = None,
        path: str | os.PathLike[str] | None = None,
        file_location: str | None = None,
        filter_dict: Mapping[str, Any] | None = None,
        **params: Any,
    ) -> LLMConfig:
        if (env is None) == (path is None):
            raise ValueError("LLMConfig.from_json needs either env= or path=, and not both.")
        return cls(*config_list_from_json(env or str(path), file_location or "", filter_dict), **params)

    def where(self, *, exclude: bool = False, **wanted: Any) -> LLMConfig:
        if not (entries := filter_config(self["config_list"], wanted, exclude)):
            raise ValueError(f"No entry of this LLMConfig is left by the filter {wanted}.")
        return LLMConfig(**{**self, "config_list": entries})

    def copy(self) -> LLMConfig:
        return copy.copy(self)

    def deepcopy(self) -> LLMConfig:
        return copy.deepcopy(self)

    def model_dump(self) -> dict[str, Any]:
        return {**self, "config_list": [dict(entry) for entry in self["config_list"]]}

    def __enter__(self) -> None:
        raise TypeError(unsupported("`with llm_config:`", "llm_config= on each agent"))

    def __exit__(self, *exception: object) -> None:
        """Python looks for this before it calls `__enter__`."""
