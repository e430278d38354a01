"""The console. Nothing reaches it as markup, and no control character in a user's or model's text reaches it at all."""

from __future__ import annotations

import json
import os
import sys
from typing import Any, TextIO

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from folkmoot.messages import printable

_PIPE_WIDTH = 100_000  # so that nothing is wrapped or cut for a program that reads it


class Screen(Console):
    def __init__(self, file: TextIO | None = None) -> None:
        super().__init__(file=file or sys.stdout, markup=False, highlight=False, emoji=False)
        if not self.is_terminal:
            self.width = _PIPE_WIDTH

    def mark(self, symbol: str, plain: str) -> str:
        return symbol if self.is_terminal and not self.options.ascii_only else plain

    def print_block(self, block: RenderableType) -> None:
        """Without the spaces with which a table or an indented text is padded on the right."""
        for segments in self.render_lines(block, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            self.print(line)

    def on_broken_pipe(self) -> None:
        """Go quiet instead of exiting, so that a run can record its end."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def one_line(words: str, most: int = 200) -> str:
    line = " ".join(words[: most * 4].split())
    return line if len(line) <= most else f"{line[: most - 3]}..."


def table(*headers: str, numbers: int = 0) -> Table:
    """A table with no rules, whose last `numbers` columns are aligned right."""
    made = Table(box=None, pad_edge=False, header_style="dim", footer_style="bold")
    for index, header in enumerate(headers):
        made.add_column(header, justify="right" if index >= len(headers) - numbers else "left", overflow="fold")
    return made


def dollars(usd: float | None) -> str:
    return "unknown" if usd is None else f"${usd:,.{6 if 0 < usd < 0.001 else 4}f}"


def print_json(value: Any, file: TextIO | None = None) -> None:
    file = file or sys.stdout
    readable = json.dumps(value, ensure_ascii=False, indent=2)
    is_safe = (file.encoding or "").lower() == "utf-8" and printable(readable) == readable
    print(readable if is_safe else json.dumps(value, indent=2), file=file, flush=True)
