"""`spend`: what stored runs have used, as a table, JSON or CSV."""

from __future__ import annotations

import csv
import sys
from typing import Any

import click
from rich.cells import cell_len
from rich.segment import Segment, Segments

from folkmoot.cli.filters import label_option, since_option
from folkmoot.cli.options import json_option, shown_store, store_option
from folkmoot.cli.screen import Screen, dollars, print_json, text
from folkmoot.cli.spreadsheets import as_cell
from folkmoot.errors import suggest
from folkmoot.messages import printable
from folkmoot.run import reports
from folkmoot.usage import Usage

_BUILT_IN = ("day", "agent", "model", "team")
_FIGURES = ("calls", "tools", "tokens", "cost")
_WIDEST_COLUMN = 60  # a longer name pushes its own row to the right, and no other
_FIELDS = (
    "requests",
    "tokens",
    "usd",
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "reasoning_tokens",
    "tool_calls",
    "estimated",
)


@click.command()
@click.option(
    "--by",
    "groupings",
    metavar="NAME",
    multiple=True,
    help="Group by day, agent, model, team or a label's name. Repeat it, or use commas, for several. Default: day.",
)
@label_option("Count only runs with this label.")
@since_option("Count only calls made since then")
@store_option
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def spend(
    groupings: tuple[str, ...],
    labels: dict[str, str],
    since: reports.Since | None,
    store: str,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Add up what stored runs have used. Days are in UTC."""
    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")
    by = [name.strip() for given in groupings for name in given.split(",")] or ["day"]
    groups = reports.spend(store=store, by=by, labels=labels, since=since)
    _point_out_unknown_labels(by, groups)
    if as_json:
        print_json([{"by": dict(zip(by, group, strict=True)), **_amounts(usage)} for group, usage in groups.items()])
    elif as_csv:
        rows: list[list[Any]] = [[*group, *_amounts(usage).values()] for group, usage in groups.items()]
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerows([as_cell(value) for value in row] for row in [[*by, *_FIELDS], *rows])
    elif groups:
        _print_table(by, groups)
    else:
        Screen().print(text(f"No spend {'matches ' if labels or since else ''}in {shown_store(store)}."))


def _point_out_unknown_labels(by: list[str], groups: dict[reports.Group, Usage]) -> None:
    """Any name may be a label's, so a mistyped one would put everything in one group."""
    for place, name in enumerate(by):
        if groups and name not in _BUILT_IN and all(group[place] is None for group in groups):
            note = f'Note: none of these runs has a label "{name}". {suggest(name, _BUILT_IN)}'
            click.echo(printable(note), err=True)


def _amounts(usage: Usage) -> dict[str, Any]:
    return {name: getattr(usage, name) for name in _FIELDS}


def _print_table(by: list[str], groups: dict[reports.Group, Usage]) -> None:
    def figures(usage: Usage) -> list[str]:
        cost = f"~{dollars(usage.usd)}" if usage.estimated and usage.usd is not None else dollars(usage.usd)
        return [f"{usage.requests:,}", f"{usage.tool_calls:,}", f"{usage.tokens:,}", cost]

    screen, total = Screen(), Usage()
    rows = [[*by, *_FIGURES]]
    for group, usage in groups.items():
        rows.append([*(part or "(none)" for part in group), *figures(usage)])
        total.add(usage)
    heading, *lines, last = _aligned([*rows, ["total", *[""] * (len(by) - 1), *figures(total)]], names=len(by))
    screen.print(text(heading, "dim"), soft_wrap=True)
    screen.print(Segments([Segment("\n".join(lines))], new_lines=True), crop=False)
    if len(groups) > 1:
        screen.print(text(last, "bold"), soft_wrap=True)
    if total.estimated:
        screen.print(text("~ includes calls at their worst case: in flight, lost, or given no usage.", "dim"))


def _aligned(rows: list[list[str]], *, names: int) -> list[str]:
    """Each row as a line, with its first `names` cells to the left of their columns, and the figures to the right.

    A report can have tens of thousands of rows, and a table of Rich's takes a second for every thousand.
    """
    columns = []
    for place, cells in enumerate(zip(*rows, strict=True)):
        shown = {cell: " ".join(printable(cell).split()) for cell in set(cells)}
        width = min(max(map(cell_len, shown.values())), _WIDEST_COLUMN)
        for cell, words in shown.items():
            padding = " " * (width - cell_len(words))
            shown[cell] = words + padding if place < names else padding + words
        columns.append([shown[cell] for cell in cells])
    return ["  ".join(cells) for cells in zip(*columns, strict=True)]
