"""What a person types in `folkmoot chat`: at a terminal with line editing, or piped in a line at a time."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable
from typing import Any

from folkmoot import loops
from folkmoot.cli import complain
from folkmoot.cli.screen import Screen, text
from folkmoot.errors import ConfigError
from folkmoot.result import Approve, Question
from folkmoot.run.answers import is_yes, read_answer

_DECLINES = re.compile(r"\s*no?\b", re.IGNORECASE)


class Lines:
    """Standard input. Its history is kept in memory only, as it has what was typed before any hook saw it."""

    def __init__(self, screen: Screen, history: Iterable[str]) -> None:
        self.screen = screen
        self.is_typed = sys.stdin.isatty() and screen.is_terminal
        if self.is_typed:
            from prompt_toolkit import PromptSession
            from prompt_toolkit.history import InMemoryHistory

            self._messages = PromptSession[str](history=InMemoryHistory(list(history)))
            self._answers = PromptSession[str]()

    async def message(self) -> str | None:
        """The next line that isn't blank, or None at the end of input."""
        while True:
            try:
                line = await self._messages.prompt_async("> ") if self.is_typed else await _piped_line()
            except KeyboardInterrupt:  # it clears the line, as in a shell
                continue
            except EOFError:
                return None
            if line.strip():
                return line.strip()

    async def answer(self, question: Question) -> str | None:
        """A clear answer to `question`, or None to leave it open."""
        options = "".join(f"\n  {number}. {option}" for number, option in enumerate(question.options, 1))
        hint = ' Or "edit", to change its arguments.' if self.is_typed and question.arguments else ""
        self.screen.print(text(f"{question.prompt}{hint}{options}", "bold yellow"), soft_wrap=True)
        while True:
            try:
                return await self._read_answer(question)
            except (EOFError, KeyboardInterrupt):
                return None
            except ConfigError as error:
                complain(error)
                if not self.is_typed:  # that line was meant as the next message, and so are the rest
                    return None

    async def _read_answer(self, question: Question) -> str:
        line = await self._answers.prompt_async("? ") if self.is_typed else await _piped_line()
        if self.is_typed and question.arguments and line.strip().casefold() == "edit":
            return read_answer(question, Approve(**await self._edited(question.arguments)))
        answer = read_answer(question, line)
        is_unclear = not (is_yes(answer) or _DECLINES.match(answer))
        if question.kind == "approval" and is_unclear:
            raise ConfigError('That neither approves nor declines. Say "yes", or begin with "no" and say why.')
        return answer

    async def _edited(self, arguments: dict[str, Any]) -> dict[str, Any]:
        typed = await self._answers.prompt_async("? ", default=json.dumps(arguments, ensure_ascii=False))
        try:
            return dict(json.loads(typed))
        except (ValueError, TypeError):
            raise ConfigError('The arguments must stay a JSON object. Say "edit" to try again.') from None


async def _piped_line() -> str:
    # Unbuffered, since a thread left waiting on the buffer's lock would abort Python's exit.
    line: bytes = await loops.call(sys.stdin.buffer.raw.readline)  # type: ignore[union-attr]
    if not line:
        raise EOFError
    try:
        return line.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise ConfigError("Standard input is not UTF-8 text. Save it as UTF-8, and pipe it again.") from None
