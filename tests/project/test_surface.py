"""The public surface is a promise: a line of `surface.txt` may gain optional parts, and must never go.

After adding to it, run `python -m tests.project.test_surface`, and read the diff.
"""

import inspect
import re
from importlib import import_module
from pathlib import Path

import click

import folkmoot
from folkmoot import result
from folkmoot.cli import main
from folkmoot.compat.__main__ import _parser as launcher
from folkmoot.server import create_app

PINNED = Path(__file__).with_name("surface.txt")
MODULES = ["", ".compat", ".events", ".models", ".server", ".speakers", ".stop", ".testing"]
RUNS = ["run", "run_sync", "stream", "resume", "resume_sync", "map"]
METHODS = {
    "Agent": RUNS,
    "Chat": RUNS,
    "DeepAgent": RUNS,
    "Graph": [*RUNS, "approval", "ask", "mermaid"],
    "Image": ["from_bytes", "from_file"],
    "Model": ["complete", "count_tokens"],
    "Result": ["to_dict"],
    "Runtime": [name for name in vars(folkmoot.Runtime) if not name.startswith("_")],
    "Sandbox": ["as_tool", "run"],
}


def exported():
    for suffix in MODULES:
        module = import_module(f"folkmoot{suffix}")
        yield from ((module.__name__, name, getattr(module, name)) for name in module.__all__)


def signature(value):
    """Its parameters, without the annotations, which Python's versions print differently."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return ""
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in parameters if one.name != "self"]))


def flags(name, command):
    return f"{name} {' '.join('/'.join([*one.opts, *one.secondary_opts]) for one in command.params)}"


def surface():
    for module, name, value in exported():
        is_error = inspect.isclass(value) and issubclass(value, Exception)
        yield f"{module}.{name}{signature(value)}" + (f" is a {value.__base__.__name__}" if is_error else "")
        yield from (f"{module}.{name}.{one}{signature(getattr(value, one))}" for one in METHODS.get(name, ()))
    for part in (result.Stop, result.Question, result.Agreement):
        yield f"a result's {part.__name__}{signature(part)}"
    yield f"a run's options: {' '.join(import_module('folkmoot.run.options').RunOptions.__annotations__)}"
    root = click.Context(main)
    yield from (flags(f"folkmoot {name}", main.get_command(root, name)) for name in main.list_commands(root))
    yield f"python -m folkmoot.compat {' '.join(re.findall(r'--[a-z-]+', launcher().format_usage()))}"
    for path, methods in create_app([], store=":memory:").openapi()["paths"].items():
        yield from (f"{method.upper()} {path}" for method in methods)


def test_the_public_surface_is_as_pinned():
    assert list(surface()) == PINNED.read_text().splitlines()


def test_the_reference_names_everything_that_is_exported():
    words = set(re.findall(r"\w+", (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")))

    assert {name for _, name, _ in exported()} <= words


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n")
