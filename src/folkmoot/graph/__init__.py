"""Graphs: nodes that update a typed state, in an order that edges decide."""

from folkmoot.graph.graph import Graph
from folkmoot.graph.routes import END

__all__ = ["END", "Graph"]
