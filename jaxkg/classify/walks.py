"""Random walks, as batches for RDF2Vec's skip-gram.

With N entities, a token below N is an entity and N + t is the edge type t.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxkg.graph.messages import MessageGraph
from jaxkg.graph.ragged import Ids, padded

NEGATIVES = 64


class WalkBatch(NamedTuple):
    """`entities` lists tokens; the rest are places in it, or -1 for nothing."""

    entities: Ids
    walks: Int[np.ndarray, "walks tokens"]
    negatives: Ids
    anchors: Ids | None = None
    positives: Int[np.ndarray, "anchors count"] | None = None


def token_count(graph: MessageGraph) -> int:
    return graph.entity_count + 2 * graph.relation_count


def random_walks(
    graph: MessageGraph, roots: Ids, depth: int, rng: np.random.Generator
) -> Int[np.ndarray, "roots 2*depth+1"]:
    """Entities and edge types in turn, then -1 if the walk reaches a dead end.

    Only the first edge may lead from a tail to its head: going back from a literal or
    a type would join entities that have next to nothing in common.
    """
    edges = graph.incoming
    walks = np.full((len(roots), 2 * depth + 1), -1, np.int32)
    walks[:, 0], alive = roots, np.arange(len(roots))
    for hop in range(depth):
        nodes = walks[alive, 2 * hop]
        # The edges of the facts that a node heads come last among its own.
        counts = edges.degrees[nodes, int(hop > 0) :].sum(axis=1)
        alive, nodes, counts = (part[counts > 0] for part in (alive, nodes, counts))
        picks = graph.starts[nodes + 1] - 1 - rng.integers(counts)
        walks[alive, 2 * hop + 1] = graph.entity_count + edges.types[picks]
        walks[alive, 2 * hop + 2] = edges.senders[picks]
    return walks


def walk_batch(
    graph: MessageGraph,
    walks: Int[np.ndarray, "walks tokens"],
    pairs: tuple[np.ndarray, ...],
    rng: np.random.Generator,
) -> WalkBatch:
    """Adds negatives, drawn by frequency, and SymCL's anchors and positives if any."""
    parts = [walks, rng.choice(walks[walks >= 0], NEGATIVES), *pairs]
    used = np.concatenate([part.ravel() for part in parts], dtype=np.int32)
    tokens = np.unique(used[used >= 0])
    places = [np.where(part < 0, -1, tokens.searchsorted(part)) for part in parts]
    room = min(len(used), token_count(graph))
    return WalkBatch(
        padded(tokens, room, token_count(graph)), *(p.astype(np.int32) for p in places)
    )
