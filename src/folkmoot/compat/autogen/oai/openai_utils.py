"""Loading and filtering lists of model configurations."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

DEFAULT_AZURE_API_VERSION = "2024-02-01"


def filter_config(
    config_list: Sequence[dict[str, Any]], filter_dict: Mapping[str, Any] | None, exclude: bool = False
) -> list[dict[str, Any]]:
    """The entries that have one of the listed values under every key, or with `exclude`, under none of the keys."""

    def listed(value: Any) -> Sequence[Any]:
        return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]

    def matches(value: Any, wanted: Any) -> bool:
        return value is not None and any(one in listed(wanted) for one in listed(value))

    tests = (filter_dict or {}).items()
    return [entry for entry in config_list if all(matches(entry.get(key), wanted) != exclude for key, wanted in tests)]


def config_list_from_json(
    env_or_file: str | os.PathLike[str], file_location: str | None = "", filter_dict: Mapping[str, Any] | None = None
) -> list[dict[str, Any]]:
    """Read a JSON list from an environment variable, from the file which that names, or else from a file."""
    source: str | bytes = os.environ.get(os.fspath(env_or_file), "").removeprefix("\ufeff").strip()
    if not source:
        source = Path(file_location or "", env_or_file).read_bytes()
    elif os.path.isfile(source):
        source = Path(os.fsdecode(source)).read_bytes()
    try:
        entries = json.loads(source)
    except json.JSONDecodeError as error:
        cause = f"{env_or_file} must be JSON, with double quotes and no comments or trailing commas. {error.msg}"
        raise json.JSONDecodeError(cause, error.doc, error.pos) from None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError(f'{env_or_file} must hold a JSON list, such as [{{"model": "gpt-6-luna"}}].')
    return filter_config(entries, filter_dict)
