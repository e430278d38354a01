"""Whether a model fits this machine, asked before it is downloaded or loaded."""

import shutil
from pathlib import Path

import psutil

from folkmoot.errors import ConfigError


def require_memory(model: str, size: int) -> None:
    """Refuse weights that are larger than all of the memory, and so would be read from disk for every token."""
    memory = psutil.virtual_memory().total
    if size > memory:
        raise ConfigError(
            f'The model "{model}" needs at least {_gigabytes(size)} of memory, and this machine has '
            f"{_gigabytes(memory)}. Choose a smaller model, or a smaller quantisation of this one."
        )


def require_disk(model: str, size: int, folder: Path) -> None:
    """Refuse a download that would fill the disk that `folder` is on."""
    free = shutil.disk_usage(folder).free
    if size > free:
        raise ConfigError(
            f'Fetching the model "{model}" needs {_gigabytes(size)} of disk, and {folder} has {_gigabytes(free)} free. '
            "Make room, or set FOLKMOOT_CACHE to a folder on another disk."
        )


def _gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
