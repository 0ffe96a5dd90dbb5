"""A graph's index, and what is drawn from it on the host, in NumPy."""

from jaxkg.graph.index import Graph
from jaxkg.graph.messages import MessageGraph
from jaxkg.graph.signed import with_inverses
from jaxkg.graph.symmetric import ExactSampler, WalkSampler

__all__ = ["ExactSampler", "Graph", "MessageGraph", "WalkSampler", "with_inverses"]
