"""Asking a person at the terminal."""

from __future__ import annotations

import asyncio
import sys

from folkmoot import loops
from folkmoot.errors import ConfigError
from folkmoot.messages import printable
from folkmoot.result import Question
from folkmoot.run.answers import read_answer
from folkmoot.run.options import Asker


def terminal_asker() -> Asker | None:
    """Asks on standard error and reads a line, if a person is there to type one. End of input pauses the run."""
    if not (sys.stdin and sys.stderr and sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    one_at_a_time = asyncio.Lock()

    async def ask_at_terminal(question: Question) -> str | None:
        options = "".join(f"\n  {number}. {option}" for number, option in enumerate(question.options, 1))
        prompt = question.prompt + options
        async with one_at_a_time:
            while True:
                print(printable(f"\n{prompt}\n{question.about}> "), end="", file=sys.stderr, flush=True)
                # Unbuffered, since a thread left waiting on the buffer's lock would abort Python's exit.
                if not (line := await loops.call(sys.stdin.buffer.raw.readline)):  # type: ignore[union-attr]
                    return None
                try:
                    return read_answer(question, line.decode(sys.stdin.encoding, "replace").rstrip("\r\n"))
                except ConfigError as error:
                    prompt = str(error)

    return ask_at_terminal
