"""`python -m folkmoot.compat program.py`: an unchanged AutoGen program as one run, on our layer."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from folkmoot.budget import Budget
from folkmoot.cli import BAD_INPUT
from folkmoot.cli.options import DEFAULT_STORE
from folkmoot.compat import install
from folkmoot.compat.launcher import Launcher, asker, point_out_late_flags, tell
from folkmoot.compat.scripts import load_file
from folkmoot.errors import ConfigError
from folkmoot.run.options import Options
from folkmoot.values import fingerprint


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m folkmoot.compat",
        description="Run an AutoGen program unchanged, as one run with a budget and a journal.",
        epilog="Exit codes: 0 ended, 1 failed, 2 bad input, 3 paused (budget or a person) and resumable.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--max-usd", type=float, metavar="DOLLARS", help="the most that the whole program may spend")
    add("--max-tokens", type=int, metavar="N", help="the most tokens, in and out")
    add("--max-requests", type=int, metavar="N", help="the most model calls, retries and selectors included")
    add("--store", help=f"a SQLite file or postgresql:// URL (default: FOLKMOOT_STORE, or {DEFAULT_STORE})")
    add("--run-id", metavar="ID", help="names the run; the same id again carries on where it stopped")
    add("--answer", metavar="TEXT", help='for a tool that a crash cut off: "retry", or what it did')
    add("program", help="a Python file")
    add("arguments", nargs=argparse.REMAINDER, help="passed to the program")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    given = _parser().parse_args(argv)
    store = given.store or os.environ.get("FOLKMOOT_STORE") or DEFAULT_STORE
    try:
        install()
        program = load_file(given.program, given.arguments)
        budget = Budget(given.max_usd, given.max_tokens, given.max_requests)
    except ConfigError as error:
        tell(str(error))
        return BAD_INPUT
    point_out_late_flags(given.program, given.arguments)
    options = Options(budget, store, given.run_id, ask=asker(given.answer))
    return Launcher(Path(given.program).name, fingerprint(given.arguments), options).run(program)


if __name__ == "__main__":
    sys.exit(main())
