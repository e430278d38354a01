"""`python -m folkmoot.compat program.py`: an unchanged AutoGen program as one run.

The program keeps the main thread and standard output. All that we have to say goes to standard error.
"""

from __future__ import annotations

import argparse
import os
import runpy
import shlex
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from pathlib import Path

from folkmoot.budget import Budget
from folkmoot.compat import install, program
from folkmoot.errors import BudgetExceeded, ConfigError, FolkmootError, InputNeeded, ReplayMismatch
from folkmoot.journal.launch import Options, new_run_id
from folkmoot.journal.questions import terminal_asker
from folkmoot.journal.writer import Asker
from folkmoot.messages import printable
from folkmoot.result import Question
from folkmoot.usage import Usage
from folkmoot.values import fingerprint

ENDED, FAILED, BAD_INPUT, PAUSED, INTERRUPTED = 0, 1, 2, 3, 130
DEFAULT_STORE = ".folkmoot/runs.db"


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
    path, run_id = Path(given.program), given.run_id if given.run_id is not None else new_run_id()
    store = given.store or os.environ.get("FOLKMOOT_STORE") or DEFAULT_STORE
    status = FAILED
    try:
        if not path.is_file():
            raise ConfigError(f"There is no file {path}. Give the path of a Python program, after any options.")
        budget = Budget(given.max_usd, given.max_tokens, given.max_requests)
        options = Options(budget, store, run_id, ask=_asker(given.answer))
        install()
        with program.as_one_run(path.name, fingerprint(given.arguments), options) as outcome:
            if given.run_id is None:
                _tell(f"run {run_id}")
            if status := _run(given.program, given.arguments):
                raise _Exited(status)
        _tell(f"run {run_id} ended: {_bill(outcome.result().usage)}")
    except (KeyboardInterrupt, CancelledError):
        _tell(f"run {run_id} was interrupted. To carry on, run it with --run-id {shlex.quote(run_id)}")
        return INTERRUPTED
    except FolkmootError as error:
        return _report(error, run_id, status)
    return ENDED


def _run(path: str, arguments: list[str]) -> int:
    """Run the file as `python` would, and return the status that it exits with."""
    sys.argv = [path, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(path).resolve().parent)
    try:
        runpy.run_path(os.path.abspath(path), run_name="__main__")
        status: object = ENDED
    except SystemExit as leaving:
        status = leaving.code or ENDED
    for thread in threading.enumerate():
        # A pool's idle workers end only when Python does.
        home = getattr(getattr(thread, "_target", None) or thread, "__module__", None) or ""
        if not (thread.daemon or thread is threading.current_thread() or home.startswith("concurrent.futures")):
            thread.join()
    if isinstance(status, int):
        return status
    print(status, file=sys.stderr)
    return FAILED


def _asker(answer: str | None) -> Asker:
    unused, at_terminal = [] if answer is None else [answer], terminal_asker()

    async def ask(question: Question) -> str | None:
        return unused.pop() if unused else await at_terminal(question) if at_terminal else None

    return ask


def _report(error: FolkmootError, run_id: str, status: int) -> int:
    """Say why the run stopped, and return the exit code."""
    cause, result = error.__cause__, getattr(error, "result", None)
    again = f"run it with --run-id {shlex.quote(run_id)}"
    if isinstance(error, BudgetExceeded):
        _tell(f"{error} To do so, {again} and a larger --max-{error.limit}.")
        status = PAUSED
    elif isinstance(error, InputNeeded) and result:
        _tell(" ".join(question.prompt for question in result.pending) + f" To answer, {again} --answer TEXT")
        status = PAUSED
    elif isinstance(cause, EOFError) and program.WANTS_A_PERSON in getattr(cause, "__notes__", ()):
        _tell(f"An agent is asking for human input, and standard input has ended. To reply, {again} at a terminal.")
        status = PAUSED
    elif isinstance(error, ConfigError | ReplayMismatch) or not result:
        _tell(str(error))
        status = BAD_INPUT if isinstance(error, ConfigError | ReplayMismatch) else FAILED
    elif cause is None or isinstance(cause, FolkmootError):
        _tell(str(error))
    elif not isinstance(cause, _Exited):
        _print_traceback(cause)
    if result and status != BAD_INPUT:
        _tell(f"run {run_id} {'paused' if status == PAUSED else 'failed'}: {_bill(result.usage)}")
    return status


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
