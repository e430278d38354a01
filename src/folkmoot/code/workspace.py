"""A folder whose files are named by a model, and which no name can leave.

Sandboxed code may be changing the folder while we use it. So a path is resolved and checked, and then opened one part
at a time without following links: a link that appears after the check is an error, not a way out.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from folkmoot.errors import ConfigError
from folkmoot.messages import encodable

MAX_FILE_BYTES = 10_000_000


class Workspace:
    """Text files under `root`. A bad name raises `ConfigError`; messages never hold the path of `root` itself."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).expanduser().resolve()

    def create(self) -> None:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"Can't use {self.root} as a work folder: {error.strerror}. Name another.") from None

    def locate(self, name: str) -> Path:
        """Where `name` really is, links followed, provided that is inside the folder."""
        if "\0" not in name and not PureWindowsPath(name).anchor:
            path = Path(os.path.realpath(self.root / encodable(name).replace("\\", "/")))
            if path.is_relative_to(self.root):
                return path
        raise ConfigError(f'{name!r} is outside the work folder. Use a relative name, such as "notes/plan.md".')

    def read(self, name: str) -> str:
        with self._open(name, write=False) as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ConfigError(f"{name!r} is over {MAX_FILE_BYTES // 10**6} MB, too large to read.")
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ConfigError(f"{name!r} is not UTF-8 text.") from None

    def write(self, name: str, text: str) -> None:
        with self._open(name, write=True) as file:
            file.write(encodable(text).encode())

    def files(self, under: str = ".") -> Iterator[str]:
        """The names of the files in a folder and below, in a stable order. Links are left out."""
        top = self.locate(under)
        if top.is_file():
            yield top.relative_to(self.root).as_posix()
        for folder, folders, names in os.walk(top):
            folders.sort()
            for path in (Path(folder, name) for name in sorted(names)):
                if not path.is_symlink():
                    yield path.relative_to(self.root).as_posix()

    def _open(self, name: str, *, write: bool) -> BinaryIO:
        path = self.locate(name)
        try:
            if os.open in os.supports_dir_fd:
                return self._open_without_links(path.relative_to(self.root).parts or (".",), write=write)
            if write:  # Windows, where no sandbox of ours can make a link
                path.parent.mkdir(parents=True, exist_ok=True)
            return path.open("wb") if write else path.open("rb")
        except OSError as error:
            raise ConfigError(f"Can't {'write' if write else 'read'} {name!r}: {error.strerror}.") from None

    def _open_without_links(self, parts: tuple[str, ...], *, write: bool) -> BinaryIO:
        with ExitStack() as opened:
            opened.callback(os.close, folder := os.open(self.root, os.O_DIRECTORY))
            for part in parts[:-1]:
                if write:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                opened.callback(os.close, folder := os.open(part, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder))
            access = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if write else os.O_RDONLY
            # Without O_NONBLOCK, opening a named pipe would wait for ever.
            descriptor = os.open(parts[-1], access | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(0, "Not a file")
        return os.fdopen(descriptor, "wb") if write else os.fdopen(descriptor, "rb")
