"""The transitions and the path taken through them, as SVG.

Members stand in a column, with edges that lead down on the right and those that lead back on the left. Unlike a ring
or a layered drawing, that needs no layout search and stays readable in a narrow panel, whatever the names.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from unicodedata import combining, east_asian_width

from folkmoot.views import formatting
from folkmoot.views.markup import Html, colour, join, tag
from folkmoot.views.outline import Outline
from folkmoot.views.path import path_of

MOST_NODES = 24
MOST_TURNS = 60

_MOST_CROWDS = 3
_LABEL_WIDTH = 15  # in letters of middling width

_WIDTH, _NODE_WIDTH, _NODE_HEIGHT, _ROW = 300, 136, 28, 56
_LEFT, _MIDDLE, _RIGHT = (_WIDTH - _NODE_WIDTH) // 2, _WIDTH // 2, (_WIDTH + _NODE_WIDTH) // 2


def transitions(outline: Outline) -> Html:
    """Of the outermost chat or graph, or the latest if there are several."""
    found = path_of(outline.log)
    if not found:
        return Html()
    rounds, taken, allowed = found
    path = [name for together in rounds for name in together]
    names = list(dict.fromkeys([*path, *allowed]))
    rows = {name: row for row, name in enumerate(names[:MOST_NODES])}
    turns = Counter(path)
    edges = dict.fromkeys([*((one, other) for one in rows for other in allowed.get(one, ())), *taken])
    drawing = tag(
        "svg.graph",
        (_edge(one, other, rows, taken[one, other]) for one, other in edges if one in rows and other in rows),
        (_node(name, row, turns[name], outline, name in rounds[-1]) for name, row in rows.items()),
        viewBox=f"0 -2 {_WIDTH} {len(rows) * _ROW - _ROW + _NODE_HEIGHT + 4}",
        role="img",
        aria_label=f"The latest turns: {', '.join(path[-MOST_TURNS:])}",
    )
    beads = [tag(f"i.{colour(outline.speakers.get(name))}", title=name) for name in path[-MOST_TURNS:]]
    legend = formatting.count(len(path), "turn") + "."
    crowds = dict.fromkeys(", ".join(together[:MOST_NODES]) for together in rounds if len(together) > 1)
    if crowds:
        more = "; and others" if len(crowds) > _MOST_CROWDS else ""
        legend += f" At the same time: {'; '.join(list(crowds)[:_MOST_CROWDS])}{more}."
    if any(not taken[edge] for edge in edges if edge[1] in rows):
        legend += " Dashed edges were not taken."
    if len(names) > MOST_NODES:
        legend += f" {len(names) - MOST_NODES:,} more members are not drawn."
    return join(drawing, tag("p.beads", beads, aria_hidden="true"), tag("p.quiet", legend))


def _fitted(name: str) -> str:
    """As much of the name as fits a node. SVG can't cut text short by itself."""
    widths = list(accumulate(map(_width, name)))
    if not widths or widths[-1] <= _LABEL_WIDTH:
        return name
    return name[: bisect_right(widths, _LABEL_WIDTH - 1.5)] + "…"


def _width(letter: str) -> float:
    if east_asian_width(letter) in "WF" or letter in "MWmw":
        return 1.8
    return 0 if combining(letter) else 1.25 if letter.isupper() else 1


def _node(name: str, row: int, turns: int, outline: Outline, is_latest: bool) -> Html:
    top, label = row * _ROW, _fitted(name)
    return tag(
        f"g.node.{colour(outline.speakers.get(name))}.{'latest' if is_latest else '' if turns else 'unused'}",
        tag("title", f"{name}: {formatting.count(turns, 'turn')}"),
        tag("rect", x=_LEFT, y=top, width=_NODE_WIDTH, height=_NODE_HEIGHT, rx=_NODE_HEIGHT // 2),
        tag("text", label, x=_MIDDLE, y=top + _NODE_HEIGHT // 2),
    )


def _edge(one: str, other: str, rows: Mapping[str, int], times: int) -> Html:
    start, end = (rows[name] * _ROW + _NODE_HEIGHT // 2 for name in (one, other))
    distance = rows[other] - rows[one]
    if distance == 1:
        start, end = start + _NODE_HEIGHT // 2, end - _NODE_HEIGHT // 2
        line, head, label = f"M{_MIDDLE} {start}V{end - 6}", f"M{_MIDDLE} {end}l-4 -7h8z", (_MIDDLE + 16, start + 12)
    else:
        side, x = (1, _RIGHT) if distance >= 0 else (-1, _LEFT)
        start, end = (start + 5, end - 5) if distance >= 0 else (start - 5, end + 5)
        bulge = side * min(28 + 16 * abs(distance), 76)
        line = f"M{x} {start}C{x + bulge} {start} {x + bulge} {end} {x + side * 6} {end}"
        head, label = f"M{x} {end}l{side * 7} -4v8z", (x + bulge * 3 // 4 + side * 13, (start + end) // 2)
    return tag(
        f"g.edge.{'taken' if times else ''}",
        tag("title", f"{one} to {other}: {formatting.count(times, 'time')}"),
        tag("path.line", d=line),
        tag("path.head", d=head),
        tag("text", f"{times:,}×", x=label[0], y=label[1]) if times > 1 else None,
    )
