"""A graph's edges: checking them, drawing them, and telling which nodes must wait for others.

A join needs no declaration. A node waits for any live branch that can still reach it, unless that branch would first
have to pass a node that lies on every path to it, as a later round of a loop does.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, Literal, TypeAlias

from folkmoot.errors import ConfigError, quoted, suggest
from folkmoot.values import name_of

END: Final = "END"

Condition: TypeAlias = Callable[[Any], Any] | Literal[True]
Edges: TypeAlias = str | Sequence[str] | Mapping[Any, Condition]


@dataclass(frozen=True, slots=True)
class Way:
    """One way out of a node. Several targets run in parallel."""

    targets: tuple[str, ...]
    when: Callable[[Any], Any] | None = None


class Routes:
    """Checked edges. `ways` has the ways out of each node, and `after` all that those can lead to."""

    def __init__(self, nodes: Collection[str], edges: Mapping[str, Edges], first: str | Sequence[str]) -> None:
        self._order = {name: number for number, name in enumerate([*nodes, END])}
        if not isinstance(edges, Mapping):
            raise ConfigError(f'edges maps each node to what follows it, such as {{"write": END}}, not {edges!r}.')
        for name in edges:
            if name not in nodes:
                raise ConfigError(f'An edge leaves "{name}", which is not a node. {suggest(str(name), nodes)}')
        self.first = self._targets("first", first)
        self.ways = {name: self._ways(name, edges.get(name)) for name in nodes}
        self.after = {
            name: list(dict.fromkeys(target for way in ways for target in way.targets))
            for name, ways in self.ways.items()
        }
        self._before: dict[str, list[str]] = {name: [] for name in self._order}
        for name, targets in self.after.items():
            for target in targets:
                self._before[target].append(name)
        self._reached = _reach(self.first, self.after)
        if unreached := [name for name in nodes if name not in self._reached]:
            raise ConfigError(f"No edge leads from the start to {quoted(unreached)}. Add one, or remove the node.")
        self._check_exits()
        self._feeders: dict[str, Collection[str]] = {}

    def _ways(self, name: str, edges: Edges | None) -> list[Way]:
        where = f'The edge from "{name}"'
        if not edges:
            raise ConfigError(f'No edge leaves "{name}". If the graph ends there, add "{name}": END to edges.')
        if not isinstance(edges, Mapping):
            return [Way(self._targets(where, edges))]
        for number, when in enumerate(edges.values(), 1):
            if not (callable(when) or (when is True and number == len(edges))):
                raise ConfigError(f"{where} needs a function of the state, or True for the last choice, not {when!r}.")
        return [Way(self._targets(where, to), None if when is True else when) for to, when in edges.items()]

    def _targets(self, where: str, given: object) -> tuple[str, ...]:
        names: Sequence[Any] = given if isinstance(given, list | tuple) and given else [given]
        for name in names:
            if not isinstance(name, str):
                raise ConfigError(
                    f"{where} must be a node's name, a list of names or {{name: condition}}, not {name!r}."
                )
            if name not in self._order:
                raise ConfigError(f'{where} leads to "{name}", which is not a node. {suggest(name, self._order)}')
        return tuple(dict.fromkeys(names))

    def _check_exits(self) -> None:
        """A node can finish if it has a way out on which every branch can."""
        finishing, found = {END}, [END]
        while found:
            for name in self._before[found.pop()]:
                if name not in finishing and any(finishing.issuperset(way.targets) for way in self.ways[name]):
                    finishing.add(name)
                    found.append(name)
        if stuck := [name for name in self.ways if name not in finishing]:
            raise ConfigError(
                f"The graph can never finish from {quoted(stuck)}: it has a loop with no exit. "
                "Give a node in the loop a conditional edge, such as {END: is_done, ...}."
            )

    def ready(self, live: Collection[str]) -> list[str]:
        """Those of the `live` nodes that have no branch to wait for, in the order they were declared."""
        names = sorted(live, key=self._order.__getitem__)
        if len(names) == 1:
            return names
        return [name for name in names if not any(other in live for other in self._feeding(name))] or names

    def _feeding(self, name: str) -> Collection[str]:
        if name not in self._feeders:
            self._feeders[name] = _reach([name], self._before, avoid=self._dominators[name]).keys() - {name}
        return self._feeders[name]

    @cached_property
    def _dominators(self) -> dict[str, set[str]]:
        """For each node, the nodes on every path from the start to it, itself included."""
        found = {name: {name} for name in self.first}
        changed = True
        while changed:
            changed = False
            for name in self._reached:
                if name not in self.first:
                    known = [found[earlier] for earlier in self._before[name] if earlier in found]
                    common = set.intersection(*known) | {name}
                    changed |= common != found.get(name)
                    found[name] = common
        return found

    def mermaid(self) -> str:
        ids = {name: f"n{number}" for name, number in self._order.items()} | {END: "finish"}
        lines = ['start(["START"])', *(f'{ids[name]}["{_label(name)}"]' for name in self.ways), 'finish(["END"])']
        lines += [f"start --> {ids[name]}" for name in self.first]
        for name, ways in self.ways.items():
            for way in ways:
                text = name_of(way.when) if way.when else "otherwise"
                dotted = "-.->" if text == "<lambda>" else f'-.->|"{_label(text)}"|'
                arrow = dotted if way.when or len(ways) > 1 else "-->"
                lines += [f"{ids[name]} {arrow} {ids[target]}" for target in way.targets]
        return "\n    ".join(["flowchart TD", *lines])


def _label(text: str) -> str:
    """Anything but a letter, a digit or a space goes as an entity, so that no name is read as Mermaid or HTML."""
    return "".join(char if char.isalnum() or char == " " else f"#{ord(char)};" for char in text)


def _reach(starts: Iterable[str], links: Mapping[str, list[str]], avoid: Collection[str] = ()) -> dict[str, None]:
    """Every node that `links` lead to from `starts`, nearest first."""
    queue = list(starts)
    seen = dict.fromkeys(queue)
    for name in queue:
        for linked in links.get(name, ()):
            if linked not in seen and linked not in avoid:
                seen[linked] = None
                queue.append(linked)
    return seen
