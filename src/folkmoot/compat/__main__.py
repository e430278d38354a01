"""`python -m folkmoot.compat program.py`: an unchanged AutoGen program as one run.

The program keeps the main thread and standard output. All that we have to say goes to standard error.
"""

from __future__ import annotations

import argparse
import os
import shlex
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from types import ModuleType

from folkmoot.budget import Budget
from folkmoot.cli import ENDED, FAILED, INTERRUPTED, PAUSED, exit_code
from folkmoot.cli.options import DEFAULT_STORE, limit_flag
from folkmoot.compat import install, program
from folkmoot.errors import BudgetExceeded, ConfigError, FolkmootError, InputNeeded, RunFailed
from folkmoot.messages import printable
from folkmoot.otel import traced_from_environment
from folkmoot.result import Question
from folkmoot.run.options import Asker, Options, new_run_id
from folkmoot.run.terminal import terminal_asker
from folkmoot.usage import Usage
from folkmoot.values import fingerprint

_OWN_FLAGS = ("--max-usd", "--max-tokens", "--max-requests", "--store", "--run-id")


class _Exited(Exception):
    """The program exited with an error status, which fails its run."""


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
    given = _parser().parse_args(argv)
    path, run_id = Path(given.program), new_run_id() if given.run_id is None else given.run_id
    store = given.store or os.environ.get("FOLKMOOT_STORE") or DEFAULT_STORE
    again = f"run it again with --run-id {shlex.quote(run_id)}"
    try:
        try:
            source = path.read_bytes()
        except OSError as error:
            raise ConfigError(f"Can't read the program {path}: {error.strerror}. Give a Python file.") from None
        budget = Budget(given.max_usd, given.max_tokens, given.max_requests)
        options = Options(budget, store, run_id, ask=_asker(given.answer))
        if late := [word for word in given.arguments if word.partition("=")[0] in _OWN_FLAGS]:
            _tell(f"{late[0]} comes after {path}, so it goes to the program. To use it here, put it first.")
        install()
        with traced_from_environment(), program.as_one_run(path.name, fingerprint(given.arguments), options) as outcome:
            if given.run_id is None:
                _tell(f"run {run_id}")
            _run(source, given.program, given.arguments)
        _tell(f"run {run_id} ended: {_bill(outcome.result().usage)}")
    except (KeyboardInterrupt, CancelledError):
        _tell(f"run {run_id} was interrupted. To carry on, {again}.")
        return INTERRUPTED
    except FolkmootError as error:
        status = _report(error, again)
        if (result := getattr(error, "result", None)) and result.usage.requests:
            _tell(f"run {run_id} {'paused' if status == PAUSED else 'stopped'}: {_bill(result.usage)}")
        return status
    return ENDED


def _run(source: bytes, path: str, arguments: list[str]) -> None:
    """Run the file as `python` would, until its last thread ends."""
    sys.argv = [path, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    # Unlike `runpy`'s, this module stays in place for threads and exit handlers.
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = os.path.abspath(path)
    status: object = None
    try:
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    except SystemExit as leaving:
        status = leaving.code
    except EOFError as error:
        if program.WANTS_A_PERSON not in getattr(error, "__notes__", ()):
            raise
        raise InputNeeded("An agent is asking for human input, and standard input has ended.") from error
    for thread in threading.enumerate():
        # A pool's idle workers end only when Python does.
        home = getattr(getattr(thread, "_target", None) or thread, "__module__", None) or ""
        if not (thread.daemon or thread is threading.current_thread() or home.startswith("concurrent.futures")):
            thread.join()
    if status not in (None, 0):
        raise _Exited(status)


def _asker(answer: str | None) -> Asker:
    unused, at_terminal = [] if answer is None else [answer], terminal_asker()

    async def ask(question: Question) -> str | None:
        return unused.pop() if unused else await at_terminal(question) if at_terminal else None

    return ask


def _report(error: FolkmootError, again: str) -> int:
    """Say why the run stopped, and return the exit code."""
    cause = error.__cause__
    if isinstance(error, BudgetExceeded):
        _tell(f"{error} That is, {again} and a larger {limit_flag(error.limit)}.")
    elif isinstance(error, InputNeeded) and error.result.pending:
        _tell(f"{error.result.pending[0].prompt} To answer, {again} --answer TEXT")
    elif isinstance(error, InputNeeded):
        _tell(f"{error} To reply, {again} at a terminal.")
    elif type(error) is not RunFailed or cause is None:
        _tell(str(error))
    elif not isinstance(cause, _Exited):
        _print_traceback(cause)
    elif isinstance(status := cause.args[0], int):
        return status
    else:
        print(status, file=sys.stderr)
        return FAILED
    return exit_code(error)


def _print_traceback(error: BaseException) -> None:
    """From the program's own first frame, as `python` would print it."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_name != "<module>":
        frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)


def _bill(usage: Usage) -> str:
    cost = "cost unknown" if usage.usd is None else f"${usage.usd:.6f}"
    return f"{usage.requests:,} requests, {usage.tokens:,} tokens, {cost}{' (estimated)' if usage.estimated else ''}"


def _tell(text: str) -> None:
    print(f"folkmoot: {printable(text)}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
