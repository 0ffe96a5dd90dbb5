"""The host's edge arrays on the device."""

import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int

from jaxkg.graph.messages import Edges


def as_graph(nodes: Float[Array, "rows dim"], edges: Edges) -> jraph.GraphsTuple:
    """What a layer takes. Its `edges` field is the `Edges`, as device arrays."""
    edges = Edges(*(None if part is None else jnp.asarray(part) for part in edges))  # type: ignore[arg-type]
    return jraph.GraphsTuple(
        nodes=jnp.asarray(nodes),
        edges=edges,
        senders=edges.senders,
        receivers=edges.receivers,
        globals=None,
        n_node=jnp.array([len(nodes)]),
        n_edge=jnp.array([len(edges.senders)]),
    )


def centres(graph: jraph.GraphsTuple) -> Float[Array, "outputs dim"]:
    """The nodes that receive: those for which a layer has an output."""
    return graph.nodes[: len(graph.edges.outputs)]


def per_edge(graph: jraph.GraphsTuple, by_type: Array) -> Array:
    """Each edge's row of a table with a row for each edge type."""
    types = graph.edges.types
    return jnp.repeat(by_type[types], len(graph.senders) // len(types), axis=0)


def hide(edges: Edges, facts: Int[Array, " facts"]) -> Edges:
    """A whole or induced graph as if it had been built without these facts.

    Ids outside 0..F-1 are padding, and an id may come twice.
    """
    assert edges.slots is not None, "a neighbour sampler hides facts by itself"
    if not len(edges.slots):
        return edges
    size = len(edges.senders)
    slots = (
        jnp.asarray(edges.slots)
        .at[facts]
        .get(mode="fill", fill_value=size, wrap_negative_indices=False)
    )
    before = jnp.asarray(edges.weights)
    weights = before.at[slots].set(0, mode="drop")

    # A fact's first slot holds its forward edge and its second the inverse, which
    # is also the order of the columns of `degrees`.
    slots = jnp.sort(slots, axis=0)
    repeated = jnp.diff(slots, axis=0, prepend=-1) == 0
    lost = jnp.where(repeated, 0, before.at[slots].get(mode="fill", fill_value=0))
    receivers = jnp.asarray(edges.receivers).at[slots].get(mode="clip")
    degrees = jnp.asarray(edges.degrees).at[receivers, jnp.arange(2)].add(-lost)

    group_sizes = jraph.segment_sum(weights, edges.groups, size)
    shares = weights / jnp.maximum(group_sizes[edges.groups], 1)
    return edges._replace(weights=weights, shares=shares, degrees=degrees)  # type: ignore[arg-type]
