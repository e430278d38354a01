"""One run of a graph, in rounds: the ready nodes run at once on the same state, then their updates are applied in the
order that the nodes were declared, then their edges are followed. Nothing depends on which of them finished first.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from folkmoot import loops
from folkmoot.errors import RunFailed
from folkmoot.events import TurnStarted
from folkmoot.graph.nodes import Node, Visit
from folkmoot.graph.routes import END, Routes
from folkmoot.graph.state import StateType, Update, lent
from folkmoot.result import Result, Stop
from folkmoot.run.scope import Scope
from folkmoot.values import fingerprint

# What a branch comes after: for each field, the step of the last write on the way to it.
Seen = dict[str, int]


class Walk:
    """The state is kept in `result.output`, so that a run that stops early still gives it."""

    def __init__(
        self, nodes: Mapping[str, Node], routes: Routes, schema: StateType[Any], scope: Scope, result: Result[Any]
    ) -> None:
        self.nodes, self.routes, self.schema, self.scope, self.result = nodes, routes, schema, scope, result
        self.live: dict[str, Seen] = {name: {} for name in routes.first if name != END}
        self.writers: dict[str, tuple[int, str]] = {}  # the step and node that last wrote each field
        self.mark = ""

    async def run(self, opening: Update, max_steps: int) -> Stop:
        await self._begin(opening)
        taken = 0
        while self.live:
            ready = dict(enumerate(self.routes.ready(self.live), taken + 1))
            taken += len(ready)
            if taken > max_steps:
                waiting = ready[max(ready)]
                advice = "Give its loop a way out, or raise max_steps and resume."
                self.scope.notice("max-steps", f'"{waiting}" would pass the limit of {max_steps} steps. {advice}')
                return Stop("max_turns", "max_steps")
            seen = {name: self.live.pop(name) for name in ready.values()}
            updates = await loops.gather_all(self._visit(step, name) for step, name in ready.items())
            for (step, name), update in zip(ready.items(), updates, strict=True):
                self._apply(step, name, update, seen[name])
            for step, name in ready.items():
                if not (targets := await self._route(step, name)):
                    return Stop("dead_end", name)
                for target in targets:
                    if target != END:
                        joined = self.live.setdefault(target, {})
                        joined.update({field: max(at, joined.get(field, 0)) for field, at in seen[name].items()})
        return Stop("done")

    async def _begin(self, opening: Update) -> None:
        """The whole first state is recorded, since a field's default could be the time or a fresh id."""

        async def with_defaults(_: Scope) -> Update:
            return self.schema.dump(self.schema.values(self.schema.load(opening)), "The first state")

        whole = await self.scope.labelled("state").recorded(self.schema.name, fingerprint(opening), with_defaults)
        self.result.output, self.mark = self.schema.load(whole), fingerprint(whole)

    async def _visit(self, step: int, name: str) -> Update:
        scope = self.scope.labelled(step)
        if (earlier := scope.journal.find(TurnStarted, scope.step)) and earlier.speaker != name:
            raise scope.run.mismatch(scope.step, f'the node "{earlier.speaker}"')
        scope.journal.add_once(TurnStarted(scope.step, name, "edge"))
        return await self.nodes[name].visit(Visit(name, scope, self.schema, self.result.output, self.mark))

    def _apply(self, step: int, name: str, update: Update, seen: Seen) -> None:
        for field in update:
            if field in self.schema.reducers:
                continue
            written_at, writer = self.writers.get(field, (0, ""))
            if seen.get(field, 0) != written_at:
                raise RunFailed(
                    f'"{writer}" and "{name}" both set "{field}" from parallel branches, so one value would be lost. '
                    "Give each its own field, or say how to combine them: Annotated[list[str], operator.add]."
                )
            self.writers[field], seen[field] = (step, name), step
        self.result.output = self.schema.apply(self.result.output, update)
        self.mark = fingerprint(self.mark, update)

    async def _route(self, step: int, name: str) -> tuple[str, ...]:
        """Where the node leads. A choice is recorded, since a condition could read the clock or roll a die."""
        ways = self.routes.ways[name]
        if not ways[0].when:
            return ways[0].targets

        async def choose(scope: Scope) -> list[str]:
            with lent(self.result.output, f'A condition after "{name}"') as state:
                for way in ways:
                    if not way.when or await scope.call(way.when, state):
                        return list(way.targets)
            return []

        scope = self.scope.labelled(f"after{step}")
        targets = tuple(await scope.recorded(name, self.mark, choose))
        if targets and all(targets != way.targets for way in ways):
            raise scope.run.mismatch(scope.step, f'the edge from "{name}"')
        return targets
