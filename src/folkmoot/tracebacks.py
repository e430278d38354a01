"""Short tracebacks for our own errors.

A pause or a spent budget is raised some thirty frames deep, and its message says all that there is to know. So it
reaches the user with only their own frames. Its `__cause__`, which may be a real bug, keeps every frame.
"""

import sys
from types import FrameType, TracebackType

from folkmoot.errors import FolkmootError

_PLUMBING = {"folkmoot", "asyncio", "concurrent", "contextlib"}


class ShortTraceback:
    """Takes our frames out of a `FolkmootError` that leaves the block, unless Python runs with `-X dev`."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, frames: TracebackType | None) -> None:
        if isinstance(error, FolkmootError) and not sys.flags.dev_mode:
            error.__traceback__ = _without_plumbing(frames)


def _without_plumbing(entry: TracebackType | None) -> TracebackType | None:
    kept = []
    while entry:
        if not _is_plumbing(entry.tb_frame):
            kept.append(entry)
        entry = entry.tb_next
    shortened = None
    for entry in reversed(kept):
        shortened = TracebackType(shortened, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return shortened


def _is_plumbing(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _PLUMBING
