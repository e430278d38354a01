"""Running a job in front of a person: the live transcript, questions, signals, the summary and the exit code."""

from __future__ import annotations

import asyncio
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from folkmoot.cli import BLOCKED, ENDED, PAUSED, complain, exit_code
from folkmoot.cli.refusals import with_next_steps
from folkmoot.cli.screen import Screen, print_json
from folkmoot.cli.summary import print_next_step, print_summary
from folkmoot.cli.transcript import Transcript
from folkmoot.errors import ConfigError, FolkmootError, InputNeeded, ReplayMismatch, RunFailed
from folkmoot.events import Event
from folkmoot.journal.log import Log
from folkmoot.otel import traced_from_environment
from folkmoot.result import Question, Result
from folkmoot.run.job import Job
from folkmoot.run.launch import launch
from folkmoot.run.manage import read_run
from folkmoot.run.options import Asker, Options, new_run_id
from folkmoot.run.terminal import terminal_asker
from folkmoot.store import open_store


@dataclass(slots=True)
class Outcome:
    result: Result[Any]
    error: FolkmootError | None = None
    signal_number: int = 0

    @property
    def exit_code(self) -> int:
        if self.signal_number:
            return 128 + self.signal_number
        if self.result.stop.reason == "cancelled":
            return PAUSED
        if self.result.stop.reason == "blocked":
            return BLOCKED
        return exit_code(self.error) if self.error else ENDED

    def complain(self) -> None:
        if self.error and not isinstance(self.error, InputNeeded):  # whose advice is for Python
            complain(self.error, "Paused" if self.exit_code == PAUSED else "Error")


def finish(job: Job, options: Options, *, as_json: bool) -> NoReturn:
    """`drive` the job, and exit with its code."""
    try:
        code = asyncio.run(drive(job, options, as_json=as_json))
    except SystemExit as error:  # its status would pass for one of ours
        raise RunFailed(f"The team's code called sys.exit({error.code!r}). Raise an exception instead.") from None
    sys.exit(code)


async def drive(job: Job, options: Options, *, as_json: bool) -> int:
    """With `as_json`, all but the result goes to standard error, and the transcript only if someone is watching."""
    stdout, store = sys.stdout, str(options.store)
    screen = Screen(sys.stderr if as_json else stdout)
    is_shown = screen.is_terminal or not as_json
    transcript, task = Transcript(screen, live=True), asyncio.current_task()

    def listen(event: Event) -> None:
        transcript(event)
        if screen.quiet and task and not task.cancelling():  # nobody reads on, so stop spending
            task.cancel()

    options = replace(options, listener=listen if is_shown else None, ask=_asker(transcript))
    try:
        with redirect_stdout(screen.file):
            try:
                outcome = await attempt(job, options)
            finally:
                transcript.close()
    except (ConfigError, ReplayMismatch) as error:
        raise await with_next_steps(error, options) from None
    result = outcome.result
    if as_json:
        print_json(result.to_dict(), stdout)
    if is_shown:
        print_summary(transcript, result)
    outcome.complain()
    if outcome.exit_code != ENDED:
        with suppress(FolkmootError):  # the store may be what failed
            print_next_step(screen, result, store, await _read(store, result.run_id))
    return outcome.exit_code


async def _read(store: str, run_id: str) -> Log:
    async with open_store(store) as opened:
        return await read_run(opened, run_id)


async def attempt(job: Job, options: Options) -> Outcome:
    """Run to the end or until a signal. An error is raised only if there is nothing to show for the run."""
    run_id = new_run_id() if options.run_id is None else options.run_id
    with traced_from_environment(), cancelled_by_signals() as received:
        try:
            return Outcome(await launch(job, replace(options, run_id=run_id)))
        except FolkmootError as error:
            if not hasattr(error, "result") or isinstance(error, ReplayMismatch):
                raise
            if isinstance(error, ConfigError) and not error.result.usage.requests:
                raise
            return Outcome(error.result, error)
        except asyncio.CancelledError:
            async with open_store(options.store) as store:
                if not await store.find(run_id):
                    raise KeyboardInterrupt from None
                return Outcome((await read_run(store, run_id)).result(), None, received[0] if received else 0)


@contextmanager
def cancelled_by_signals() -> Iterator[list[int]]:
    """The first Ctrl-C or SIGTERM cancels the task, which records its end. A second ends the process at once."""
    loop, task, received = asyncio.get_running_loop(), asyncio.current_task(), list[int]()
    assert task

    def cancel(number: int, frame: object) -> None:
        received.append(number)
        for one in earlier:
            signal.signal(one, signal.SIG_DFL)
        loop.call_soon_threadsafe(task.cancel)

    earlier = {number: signal.signal(number, cancel) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _asker(transcript: Transcript) -> Asker | None:
    if not (ask_at_terminal := terminal_asker()):
        return None
    one_at_a_time = asyncio.Lock()

    async def ask(question: Question) -> str | None:
        async with one_at_a_time:
            with transcript.held():
                if transcript.screen.is_terminal:  # the message that a person answers is on the screen already
                    prompt = question.prompt.removeprefix(transcript.last_said).strip()
                    question = replace(question, prompt=prompt or "Your turn. Ctrl-D pauses the run.")
                try:
                    return await ask_at_terminal(question)
                finally:
                    print(file=sys.stderr)

    return ask
