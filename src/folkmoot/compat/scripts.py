"""Running a script, a module or a notebook in this process, as `python` or Jupyter would."""

from __future__ import annotations

import asyncio
import json
import os
import re
import runpy
import sys
import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from folkmoot.errors import ConfigError

Main = Callable[[], None]

_IS_CODE = {"code": True, "markdown": False, "raw": False}  # by the type of a notebook's cell


def load_file(path: str, arguments: list[str]) -> Main:
    """What runs the script or notebook at `path`. A file that can't be run is refused now."""
    if re.fullmatch(r"python[\d.]*(\.exe)?", Path(path).name):
        raise ConfigError(f'Leave out "{path}", and name the program itself. It runs on the Python that has folkmoot.')
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise ConfigError(f"Can't read the program {path}: {error.strerror}. Give a Python file.") from None
    _pose_as([path, *arguments], os.path.dirname(os.path.realpath(path)))
    if path.lower().endswith(".ipynb"):
        return partial(_run_cells, _cells_of(path, source), _shell())
    return partial(_run_script, source, os.path.abspath(path))


def load_module(name: str, arguments: list[str]) -> Main:
    """What runs the module, as `python -m` does."""
    _pose_as([name, *arguments], os.getcwd())
    package = name.partition(".")[0]  # looking further would run the package's code, before the run has begun
    if not (package and find_spec(package)):
        raise ConfigError(f'There is no module "{name}" here or in this Python\'s packages.')

    def main() -> None:
        runpy.run_module(name, run_name="__main__", alter_sys=True)

    return main


def wait_for_threads() -> None:
    """As Python does before it exits."""
    for thread in threading.enumerate():
        # A pool's idle workers end only when Python does.
        home = getattr(getattr(thread, "_target", None) or thread, "__module__", None) or ""
        if not (thread.daemon or thread is threading.current_thread() or home.startswith("concurrent.futures")):
            thread.join()


def _pose_as(argv: list[str], folder: str) -> None:
    sys.argv = argv
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _run_script(source: bytes, path: str) -> None:
    # Unlike `runpy`'s, this module stays in place for threads and exit handlers.
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = path
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))


def _cells_of(path: str, source: bytes) -> list[str]:
    try:
        cells = json.loads(source)["cells"]
        return ["".join(cell["source"]) for cell in cells if _IS_CODE[cell["cell_type"]]]
    except (ValueError, LookupError, TypeError):
        raise ConfigError(f"{path} is not a notebook in format 4. Open it in Jupyter, and save it again.") from None


def _shell() -> Any:
    if not find_spec("IPython"):
        raise ConfigError("A notebook runs on IPython, which this Python lacks. Run: pip install ipython")
    config = import_module("traitlets.config").Config({"HistoryManager": {"enabled": False}})
    return import_module("IPython").InteractiveShell.instance(config=config, colors="nocolor")


def _run_cells(cells: list[str], shell: Any) -> None:
    """In order and on one running loop, as a kernel does, up to the first that fails."""
    shell.showtraceback = shell.showsyntaxerror = lambda *args, **kwargs: None  # it is printed once the run has ended

    async def run() -> BaseException | None:
        for cell in cells:
            result = await shell.run_cell_async(cell, store_history=True, transformed_cell=shell.transform_cell(cell))
            if not result.success:
                failure: BaseException = result.error_before_exec or result.error_in_exec
                return failure
        return None

    failure = asyncio.run(run())
    if failure:
        raise KeyboardInterrupt if isinstance(failure, asyncio.CancelledError) else failure
