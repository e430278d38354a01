"""`Graph`: its nodes, its edges and its state. Any fault in its shape is found when it is built."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from folkmoot.errors import ConfigError, require_count
from folkmoot.graph.nodes import Approval, Ask, Node, Template, as_node
from folkmoot.graph.routes import END, Edges, Routes
from folkmoot.graph.state import StateType
from folkmoot.graph.walk import Walk
from folkmoot.messages import Message
from folkmoot.models import Model
from folkmoot.result import Result
from folkmoot.run.job import Job
from folkmoot.run.runnable import Runnable
from folkmoot.run.scope import Scope
from folkmoot.values import fingerprint

S = TypeVar("S")

MAX_NODES = 1000


class Graph(Runnable[S | Mapping[str, Any], S]):
    """Nodes that update a typed state. Run it on the first state; the result's `output` is the last.

    Args:
        state: A dataclass or a pydantic model.
        nodes: Each name, with a function from the state to a dict of changed fields, a `Graph.ask` or a
            `Graph.approval`.
        edges: Each node, with what follows it: a name, a list of names that run in parallel, or `{name: condition}`,
            where the first condition that holds wins.
        name: What the journal calls it.
        first: Where it begins. By default, at the first node.
        max_steps: The most nodes that a run visits.
    """

    def __init__(
        self,
        state: type[S],
        nodes: Mapping[str, Node | Callable[..., Any]],
        edges: Mapping[str, Edges],
        *,
        name: str = "graph",
        first: str | Sequence[str] | None = None,
        max_steps: int = 100,
    ) -> None:
        if not isinstance(nodes, Mapping) or not 0 < len(nodes) <= MAX_NODES:
            raise ConfigError(f'nodes is a dict of 1 to {MAX_NODES:,} nodes by name, such as {{"write": write}}.')
        for one in (name, *nodes):
            if not isinstance(one, str) or not one.strip() or one == END:
                raise ConfigError(f'A name must be some text other than "{END}", not {one!r}.')
        require_count("max_steps", max_steps)
        self.name = name
        self.max_steps = max_steps
        self._schema = StateType[S](state)
        self._nodes = {name: as_node(name, given) for name, given in nodes.items()}
        for node_name, node in self._nodes.items():
            node.check(node_name, self._schema)
        self._routes = Routes(self._nodes, edges, next(iter(nodes)) if first is None else first)

    def __repr__(self) -> str:
        return f"Graph({self.name!r})"

    @staticmethod
    def ask(who: Runnable[Any, Any], task: Template, *, into: str) -> Node:
        """A node that runs an agent, a chat or another graph, and writes its output to the field `into`.

        `task` is text with the state's fields in braces, or a function of the state.
        """
        return Ask(who, task, into)

    @staticmethod
    def approval(prompt: Template, *, into: str, feedback: str | None = None) -> Node:
        """A node that waits for a person. `into` gets whether they said yes; any other answer goes to `feedback`."""
        return Approval(prompt, into, feedback)

    def mermaid(self) -> str:
        """The graph as a Mermaid flowchart. Conditional edges are dotted, and named after their functions."""
        return self._routes.mermaid()

    @property
    def models(self) -> Sequence[Model]:
        return list(dict.fromkeys(model for node in self._nodes.values() for model in node.models))

    def job(self, task: S | Mapping[str, Any], history: Sequence[Message] = ()) -> Job:
        if history:
            raise ConfigError("A graph takes no history. Put what its nodes need to know in the state.")
        opening = self._schema.opening(task)

        async def body(scope: Scope, result: Result[Any]) -> None:
            walk = Walk(self._nodes, self._routes, self._schema, scope, result)
            result.stop = await walk.run(opening, self.max_steps)

        return Job(
            self.name,
            "graph",
            fingerprint(opening),
            body,
            input={"state": opening},
            models=self.models,
            edges=self._routes.after,
        )


def sketch_of_state(graph: Graph[Any]) -> str:
    """The least that a first state must have, as in {"subject": ...}."""
    return "{" + ", ".join(f'"{name}": ...' for name in graph._schema.required()) + "}"
