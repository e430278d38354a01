"""One run of a graph, in rounds: the ready nodes run at once on the same state, then their updates are applied in the
order that the nodes were declared, then their edges are followed. Nothing depends on which of them finished first.

A replay takes its rounds, updates and routes from the journal. Today's nodes and edges apply from where that ends.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from folkmoot import loops
from folkmoot.errors import RunFailed
from folkmoot.events import Recorded, TurnStarted
from folkmoot.graph.copies import Copies
from folkmoot.graph.nodes import Node, Visit
from folkmoot.graph.record import WalkRecord
from folkmoot.graph.routes import END, Routes
from folkmoot.graph.state import StateType, Update
from folkmoot.members.recorded import drop, dropped
from folkmoot.result import Result, Stop
from folkmoot.run.scope import Scope

# What a branch comes after: for each field, the step of the last write on the way to it.
Seen = dict[str, int]
Round = dict[int, str]  # the node that each step visits

_START = 0  # the step that leads to the first nodes


class Walk:
    """The state is kept in `result.output`, so that a run that stops early still gives it."""

    def __init__(
        self, nodes: Mapping[str, Node], routes: Routes, schema: StateType[Any], scope: Scope, result: Result[Any]
    ) -> None:
        self.nodes, self.routes, self.schema, self.scope, self.result = nodes, routes, schema, scope, result
        self.record = WalkRecord(scope)
        self.copies = Copies(schema)
        self.live: dict[str, Seen] = {}
        self.writers: dict[str, tuple[int, str]] = {}  # the step and node that last wrote each field
        self.visited: Round = {}
        self.led_to: dict[int, tuple[str, ...]] = {}
        self.sources: dict[str, list[int]] = defaultdict(list)  # the steps that led to each live node
        self.steps = 0

    async def run(self, opening: Update, max_steps: int) -> Stop:
        """Walk from the state `opening` to the end."""
        await self._begin(opening)
        self._follow(_START, self._first_nodes(), {})
        stop = await self._walk(max_steps)
        self.copies.check_all()
        return stop

    async def _walk(self, max_steps: int) -> Stop:
        while True:
            visits = self.record.round_after(self.steps)
            if not visits:
                if self.record.is_done:
                    return Stop("done")
                await self._go_round_missing_nodes()
                if not self.live:
                    return Stop("done")
                visits = dict(enumerate(self.routes.ready(self.live), self.steps + 1))
                if max(visits) > max_steps:
                    return self._stop_at_limit(visits[max(visits)], max_steps)
            if stop := await self._take(visits):
                return stop

    async def _begin(self, opening: Update) -> None:
        """The whole first state is recorded, since a field's default could be the time or a fresh id."""

        async def with_defaults(_: Scope) -> Update:
            return self.schema.dump(self.schema.values(self.schema.load(opening)), "The first state")

        scope = self.scope.labelled("state")
        earlier = scope.journal.find(Recorded, scope.step)
        whole = earlier.value if earlier else await scope.recorded(self.schema.name, "", with_defaults)
        self.result.output = self.schema.load(opening | self._as_it_fits(scope, whole))

    def _first_nodes(self) -> tuple[str, ...]:
        recorded, first = tuple(self.record.round_after(_START).values()), self.routes.first
        is_as_recorded = not recorded or set(recorded) == set(self.routes.ready(set(first) - {END}))
        return self.record.choice_after(_START) or (first if is_as_recorded else recorded)

    def _stop_at_limit(self, waiting: str, max_steps: int) -> Stop:
        advice = "Give its loop a way out, or raise max_steps and resume."
        self.scope.notice("max-steps", f'"{waiting}" would pass the limit of {max_steps} steps. {advice}')
        return Stop("max_turns", "max_steps")

    async def _take(self, visits: Round) -> Stop | None:
        self.steps += len(visits)
        for step, name in visits.items():
            self.scope.journal.add_once(TurnStarted(self.scope.at(step), name, "edge"))
        visits = {step: name for step, name in visits.items() if self._is_kept(self.scope.labelled(step), name)}
        self.visited |= visits
        every_write = {field: step for field, (step, _) in self.writers.items()}
        seen = {name: self.live.pop(name, every_write) for name in visits.values()}
        for name in visits.values():
            self.sources.pop(name, None)

        updates = await loops.gather_all(self._visit(self.scope.labelled(step), name) for step, name in visits.items())
        for (step, name), update in zip(visits.items(), updates, strict=True):
            self._apply(step, name, update, seen[name])
        if self.record.is_done and not self.record.round_after(self.steps):
            return Stop("done")
        for step, name in visits.items():
            targets = await self._route(step, name)
            if not targets:
                return Stop("dead_end", name)
            self._follow(step, targets, seen[name])
        return None

    def _is_kept(self, scope: Scope, name: str) -> bool:
        """False for an unfinished visit to a node that is gone, or is another kind of node now."""
        if dropped(scope):
            return False
        node = self.nodes.get(name)
        if node and node.can_resume(scope):
            return True
        if self.record.update_of(scope) is not None:
            scope.run.changed(scope.step, f'the visit to "{name}"', "node")
            return True
        if self.record.was_followed(scope):
            why = "It began on a release that did not store what this kind of node wrote. Put the node back as it was."
            raise scope.run.mismatch(scope.step, f'the node "{name}"', why)
        drop(scope, name, "node")
        return False

    async def _visit(self, scope: Scope, name: str) -> Update:
        node, recorded = self.nodes.get(name), self.record.update_of(scope)
        visit = Visit(name, scope, self.schema, self.result.output, self.copies)
        if recorded is None:
            assert node
            update = await node.visit(visit)
            self.record.keep_update(scope, name, update)
            return update
        if node and node.can_resume(scope):
            await node.replay(visit)
        return self._as_it_fits(scope, recorded)

    def _as_it_fits(self, scope: Scope, recorded: Update) -> Update:
        """A recorded update, less the fields that the state no longer has."""
        update = {field: value for field, value in recorded.items() if field in self.schema.fields}
        if len(update) < len(recorded):
            scope.run.changed(scope.step, "the graph's state", "fields")
        if unfit := self.schema.unfit_field(update):
            why = f'What it wrote to "{unfit}" does not fit that field now. Give the field a type that takes both.'
            raise scope.run.mismatch(scope.step, "the graph's state", why)
        return update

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

    def _follow(self, step: int, targets: tuple[str, ...], seen: Seen) -> None:
        self.led_to[step] = targets
        for target in targets:
            if target != END:
                self.sources[target].append(step)
                joined = self.live.setdefault(target, {})
                joined.update({field: max(at, joined.get(field, 0)) for field, at in seen.items()})

    async def _route(self, step: int, name: str) -> tuple[str, ...]:
        """Where the visit leads. A choice is recorded, since a condition could read the clock or roll a die."""
        ways, chosen = self.routes.ways.get(name, []), self.record.choice_after(step)
        was_acted_on = bool(self.record.round_after(self.steps))
        decided = chosen or (self.record.edges_from(name, self.steps + 1) if was_acted_on else None)
        is_still_a_way = any(decided == way.targets for way in ways)
        if decided and not is_still_a_way:
            self.scope.run.changed(self.scope.at(f"after{step}"), f'the way on from "{name}"', "edges")
        if decided and (was_acted_on or is_still_a_way):
            return decided
        if not ways:  # the node is gone, so only the edges that it had can say where to go on
            return decided or self.record.edges_from(name, step, only_if_single=True)
        targets = await self._choose(step, name)
        if targets and (chosen or ways[0].when):
            self.record.keep_choice(step, name, targets)
        return targets

    async def _choose(self, step: int, name: str) -> tuple[str, ...]:
        ways = self.routes.ways[name]
        if not ways[0].when:
            return ways[0].targets

        async def choose(scope: Scope) -> tuple[str, ...]:
            with self.copies.lent(self.result.output, f'A condition after "{name}"') as state:
                for way in ways:
                    if not way.when or await scope.call(way.when, state):
                        return way.targets
            return ()

        await self.scope.journal.commit()
        return await self.scope.labelled(f"after{step}").enter(choose)

    async def _go_round_missing_nodes(self) -> None:
        """Where a recorded route leads to a node that is gone, take the ways that its source has gained."""
        for name in [name for name in self.live if name not in self.nodes]:
            seen = self.live.pop(name)
            for step in self.sources.pop(name):
                source, before = self.visited.get(step), self.led_to[step]
                if source is not None and source not in self.nodes:
                    why = f'It is gone, and so is "{source}", which led to it. Put one of them back.'
                    raise self.scope.run.mismatch(self.scope.at(step), f'the node "{name}"', why)
                today = self.routes.first if source is None else await self._choose(step, source)
                gained = tuple(target for target in today if target not in before)
                self._follow(step, gained, seen)
                self.led_to[step] = (*(target for target in before if target != name), *gained) or (END,)
                self.record.keep_choice(step, source or "", self.led_to[step])
