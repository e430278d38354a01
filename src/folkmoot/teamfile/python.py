"""Loading `file.py:name`. The file runs once, as a module whose neighbours it can import, as a script could."""

from __future__ import annotations

import os
import re
import shlex
import sys
import traceback
from contextlib import suppress
from functools import reduce
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from folkmoot.errors import ConfigError, suggest
from folkmoot.journal.faults import describe
from folkmoot.teamfile.candidates import advice_for
from folkmoot.teamfile.parsing import error_at
from folkmoot.teamfile.schema import PYTHON_NAME


def names_python(reference: str) -> bool:
    return re.match(PYTHON_NAME, reference) is not None


def refuse_module_name(reference: str, folder: Path = Path()) -> None:
    """Put right `shop.desk:team`, which is how uvicorn and others name an object."""
    module, _, name = reference.rpartition(":")
    file = f"{module.replace('.', '/')}.py"
    if name.isidentifier() and os.path.isfile(folder / file) and not os.path.exists(folder / reference):
        raise ConfigError(f'"{reference}" names a module. Name its file, as {shlex.quote(f"{file}:{name}")}.')


def load_object(reference: str, folder: Path = Path()) -> Any:
    if not names_python(reference):
        refuse_module_name(reference, folder)
        raise ConfigError(f'"{reference}" doesn\'t say which object to load. {advice_for(reference, folder)}')
    file, _, name = reference.rpartition(":")
    module = _load_module((folder / Path(file).expanduser()).resolve(), file)
    with suppress(AttributeError):
        return reduce(getattr, name.strip().split("."), module)
    public = [known for known in vars(module) if not known.startswith("_")]
    raise ConfigError(f'{file} has no "{name}". {suggest(name, public) if public else "It defines nothing."}')


def _load_module(path: Path, shown: str) -> ModuleType:
    if not path.is_file():
        raise ConfigError(f"There is no file {path}.")
    for number in count():  # under its own name if that is free, so that a neighbour's import finds the same module
        name = path.stem.replace(".", "_") + (f"_{number}" if number else "")
        if name in sys.modules:
            if getattr(sys.modules[name], "__file__", None) == str(path):
                return sys.modules[name]
        elif not (other := find_spec(name)) or other.origin == str(path):
            break
    spec = spec_from_file_location(name, path)
    assert spec and spec.loader
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that a file such as openai.py there can't shadow what we import
    module = sys.modules[name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        problem = str(error) if isinstance(error, ConfigError) else describe(error)
        raise error_at(shown, lines[-1] if lines else getattr(error, "lineno", None), problem) from error
    return module
