"""A folder whose files are named by a model, and which no name can leave.

Sandboxed code may be changing the folder while we use it. So a path is resolved and checked, and then opened one part
at a time without following links: a link that appears after the check is an error, not a way out.
"""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Literal

from folkmoot.errors import ConfigError
from folkmoot.messages import encodable
from folkmoot.prompts import files as wording

MAX_FILE_BYTES = 10_000_000
_NO_LINK_OR_WAIT = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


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
        raise ConfigError(wording.OUTSIDE.format(name=name))

    def read(self, name: str, *, keep_bom: bool = False) -> str:
        with self._reach(name, "read") as (folder, last):
            # Without O_NONBLOCK, opening a named pipe would wait for ever.
            descriptor = os.open(last, os.O_RDONLY | _NO_LINK_OR_WAIT, dir_fd=folder)
            try:
                if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                    raise OSError(0, wording.NOT_A_FILE)
                with open(descriptor, "rb", closefd=False) as file:
                    data = file.read(MAX_FILE_BYTES + 1)
            finally:
                os.close(descriptor)
        if len(data) > MAX_FILE_BYTES:
            raise ConfigError(wording.TOO_LARGE.format(name=name, megabytes=MAX_FILE_BYTES // 10**6))
        try:
            return data.decode("utf-8" if keep_bom else "utf-8-sig")
        except UnicodeDecodeError:
            raise ConfigError(wording.NOT_TEXT.format(name=name)) from None

    def write(self, name: str, text: str) -> None:
        """Replace the file in one move, so that a crash leaves the old text or the new."""
        with self._reach(name, "write") as (folder, last):
            draft = os.path.join(os.path.dirname(last), f".{secrets.token_hex(8)}.tmp")
            mode = 0o666
            with suppress(FileNotFoundError):
                mode = os.stat(last, dir_fd=folder, follow_symlinks=False).st_mode & 0o777
            try:
                with open(draft, "xb", opener=partial(os.open, mode=mode, dir_fd=folder)) as file:
                    file.write(encodable(text).encode())
                os.replace(draft, last, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)

    def files(self, under: str = ".") -> Iterator[str]:
        """The names of the files in a folder and below, in a stable order. Links are left out."""
        top = self.locate(under)
        if os.path.isfile(top):  # unlike Path's, it doesn't raise for a name that is too long
            yield top.relative_to(self.root).as_posix()
        for folder, folders, names in os.walk(top):
            folders.sort()
            for path in (Path(folder, name) for name in sorted(names)):
                if not path.is_symlink():
                    yield path.relative_to(self.root).as_posix()

    @contextmanager
    def _reach(self, name: str, verb: Literal["read", "write"]) -> Iterator[tuple[int | None, str]]:
        """The file's folder, held open, and its name within that."""
        path = self.locate(name)
        try:
            if path == self.root:
                raise OSError(0, wording.NOT_A_FILE)
            if os.open not in os.supports_dir_fd:  # Windows, where no sandbox of ours can make a link
                if verb == "write":
                    path.parent.mkdir(parents=True, exist_ok=True)
                yield None, str(path)
                return
            with ExitStack() as opened:
                opened.callback(os.close, folder := os.open(self.root, os.O_DIRECTORY))
                for part in path.parent.relative_to(self.root).parts:
                    if verb == "write":
                        with suppress(FileExistsError):
                            os.mkdir(part, dir_fd=folder)
                    opened.callback(os.close, folder := os.open(part, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder))
                yield folder, path.name
        except OSError as error:
            failure = wording.CANNOT_READ if verb == "read" else wording.CANNOT_WRITE
            raise ConfigError(failure.format(name=name, reason=error.strerror)) from None
