"""A whole program as one run, for `folkmoot exec` and `python -m folkmoot.compat`.

The program keeps the main thread and standard output. All that we have to say goes to standard error.
"""

from __future__ import annotations

import os
import shlex
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace

from folkmoot.cli import ENDED, FAILED, INTERRUPTED, PAUSED, exit_code
from folkmoot.cli.options import limit_flag
from folkmoot.compat import program
from folkmoot.compat.scripts import Main, wait_for_threads
from folkmoot.errors import BudgetExceeded, FolkmootError, InputNeeded, RunFailed, counted
from folkmoot.messages import printable
from folkmoot.otel import traced_from_environment
from folkmoot.result import Question
from folkmoot.run.options import Asker, Options, new_run_id
from folkmoot.run.terminal import terminal_asker
from folkmoot.usage import Usage

_OWN_FLAGS = (
    *("--max-usd", "--max-tokens", "--max-requests", "--max-tool-calls", "--max-seconds", "--budget-key"),
    *("--store", "--run-id", "--on-change", "--rerun-tools"),
)


class _Exited(Exception):
    """The program exited with an error status, which fails its run."""


class Launcher:
    """Runs one program, says how it ended, and gives the exit code.

    Args:
        name: The program's, and so the run's.
        fingerprint: Of its arguments, which a resume must repeat.
    """

    def __init__(self, name: str, fingerprint: str, options: Options) -> None:
        self._name, self._fingerprint = name, fingerprint
        self._is_named = options.run_id is not None
        self._run_id = new_run_id() if options.run_id is None else options.run_id
        self._options = replace(options, run_id=self._run_id)
        self._again = f"run it again with --run-id {shlex.quote(self._run_id)}"

    def run(self, main: Main, on_end: Callable[[Usage], None] = lambda usage: None) -> int:
        """Run `main`. `on_end` hears what it used, if it ends well."""
        try:
            with traced_from_environment(), program.as_one_run(self._name, self._fingerprint, self._options) as outcome:
                if not self._is_named:
                    tell(f"run {self._run_id}")
                _run_to_its_end(main)
            usage = outcome.result().usage
        except (KeyboardInterrupt, CancelledError):
            tell(f"run {self._run_id} was interrupted. To carry on, {self._again}.")
            return INTERRUPTED
        except FolkmootError as error:
            return self.report(error)
        on_end(usage)
        tell(f"run {self._run_id} ended: {_bill(usage)}")
        return ENDED

    def cut_short(self) -> None:
        """End the run, which has stopped, and then the process, whatever the program is doing."""

        def end() -> None:
            tell("the program goes on asking though its run has stopped, so we are ending it.")
            error = program.end_the_run()
            status = self.report(error) if isinstance(error, FolkmootError) else FAILED
            sys.stdout.flush()
            os._exit(status)

        threading.Thread(target=end).start()

    def report(self, error: FolkmootError) -> int:
        """Say why the run stopped and what it used, and return the exit code."""
        status = self._explain(error)
        result = getattr(error, "result", None)
        if result and result.usage.requests:
            tell(f"run {self._run_id} {'paused' if status == PAUSED else 'stopped'}: {_bill(result.usage)}")
        return status

    def _explain(self, error: FolkmootError) -> int:
        cause, again = error.__cause__, self._again
        if isinstance(error, BudgetExceeded):
            larger = f" and a larger {limit_flag(error.limit)}" if error.limit else ""
            tell(f"{error} That is, {again}{larger}.")
        elif isinstance(error, InputNeeded) and error.result.pending:
            tell(f"{error.result.pending[0].prompt} To answer, {again} --answer TEXT")
        elif isinstance(error, InputNeeded):
            tell(f"{error} To reply, {again} at a terminal.")
        elif type(error) is not RunFailed or cause is None:
            tell(str(error))
        elif not isinstance(cause, _Exited):
            _print_traceback(cause)
        elif isinstance(status := cause.args[0], int):
            return status
        else:
            print(status, file=sys.stderr)
            return FAILED
        return exit_code(error)


def asker(answer: str | None) -> Asker:
    """Answers the first question with `answer`, and any other at the terminal."""
    unused, at_terminal = [] if answer is None else [answer], terminal_asker()

    async def ask(question: Question) -> str | None:
        return unused.pop() if unused else await at_terminal(question) if at_terminal else None

    return ask


def point_out_late_flags(path: str, arguments: list[str]) -> None:
    """A limit that goes to the program by mistake would limit nothing."""
    late = [word for word in arguments if word.partition("=")[0] in _OWN_FLAGS]
    if late:
        tell(f"{late[0]} comes after {path}, so it goes to the program. To use it here, put it first.")


def tell(text: str) -> None:
    """Say something of our own."""
    print(f"folkmoot: {printable(text)}", file=sys.stderr)


def _run_to_its_end(main: Main) -> None:
    status: object = None
    try:
        main()
    except SystemExit as leaving:
        status = leaving.code
    except EOFError as error:
        if program.WANTS_A_PERSON not in getattr(error, "__notes__", ()):
            raise
        raise InputNeeded("An agent is asking for human input, and standard input has ended.") from error
    wait_for_threads()
    if status not in (None, 0):
        raise _Exited(status)


def _print_traceback(error: BaseException) -> None:
    """From the program's own first frame, as `python` would print it."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_name != "<module>":
        frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)


def _bill(usage: Usage) -> str:
    cost = "cost unknown" if usage.usd is None else f"${usage.usd:.6f}"
    used = f"{counted(usage.requests, 'request')}, {counted(usage.tokens, 'token')}, {cost}"
    return f"{used} (estimated)" if usage.estimated else used
