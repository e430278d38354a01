"""Runs benchmarks and rewrites their sections of docs/benchmarks.md.

A benchmark is a module `bench_<name>.py`. Its docstring is its section's title and method, and its `run(repeats)`
returns the figures as Markdown. The text between `<!-- name -->` and `<!-- /name -->` is replaced, or else appended.
One that is slow, or only counts, sets `MAX_REPEATS`.
"""

import argparse
import importlib
import re
import time
from pathlib import Path

from filelock import FileLock

from benchmarks.harness import CACHE, ROOT
from benchmarks.report import conditions

PAGE = ROOT / "docs/benchmarks.md"
NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def section(name, repeats):
    module = importlib.import_module(f"benchmarks.bench_{name}")
    title, _, method = module.__doc__.strip().partition("\n\n")
    repeats = min(repeats, getattr(module, "MAX_REPEATS", repeats))
    figures = module.run(repeats).strip()
    return (
        f"## {title.rstrip('.')}\n\n{method}\n\n{figures}\n\n<sub>`make bench ONLY={name}`: {conditions(repeats)}</sub>"
    )


def publish(name, text):
    block = f"<!-- {name} -->\n{text}\n<!-- /{name} -->"
    with FileLock(CACHE / "page.lock"):
        page, found = re.subn(f"(?s)<!-- {name} -->.*<!-- /{name} -->", lambda _: block, PAGE.read_text("utf-8"))
        PAGE.write_text(page if found else f"{page}\n{block}\n", "utf-8")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no benchmark is called {', '.join(unknown)}; choose from {', '.join(NAMES)}")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    for name in options.names or NAMES:
        started = time.monotonic()
        text = section(name, options.repeats)
        publish(name, text)
        print(f"{text}\n\n({time.monotonic() - started:.0f} s)\n", flush=True)


main()
