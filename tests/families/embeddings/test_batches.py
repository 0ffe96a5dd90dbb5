"""Batches, read back into entity ids and checked against plain sets of facts."""

import collections
import itertools

import jax
import numpy as np
import pytest

from jaxkg.errors import JaxkgError
from jaxkg.families.embeddings.batches import LinkBatches
from jaxkg.graph import Graph
from jaxkg.graph.messages import MessageGraph
from tests.small_graph import plain_settings

ENTITIES, RELATIONS = 200, 4
POOL = np.arange(ENTITIES, dtype=np.int32)
# Self-loops and mirror images occur; relation 3 and most entities have no edge.
FACTS = np.random.default_rng(0).integers(0, (30, 3, 30), (150, 3), np.int32)
FACTS = np.unique(FACTS * np.int32([3, 1, 3]), axis=0)
SIGNED = [(h, r, t) for h, r, t in FACTS.tolist()]
SIGNED += [(t, r + RELATIONS, h) for h, r, t in SIGNED]

REGIMES = ["1vsall", "kvsall", "shared", "sampled"]
SAMPLINGS = [None, "whole", "neighbours", "nodes"]
every_kind = pytest.mark.parametrize(
    ("regime", "sampling"), list(itertools.product(REGIMES, SAMPLINGS))
)


def batches(regime, sampling=None, changes=(), pool=POOL):
    """The function from step to batch, and the steps in an epoch."""
    values = {"train.regime": regime, "train.batch_size": 14, "train.negatives": 3}
    if sampling:
        values |= {"graph.encoder": "rgcn", "graph.sampling": sampling}
    settings = plain_settings(values | {"graph.nodes": 150} | dict(changes))
    source = LinkBatches(Graph(FACTS, ENTITIES, RELATIONS), pool, settings)
    return source.over(MessageGraph(FACTS, ENTITIES, RELATIONS)), source.steps_per_epoch


def ids(batch, places):
    return places if batch.entities is None else batch.entities[places]


def candidates(batch):
    if batch.negatives is not None:
        return ids(batch, batch.negatives)
    return POOL if batch.entities is None else batch.entities


def targets(batch):
    """The signed facts that a batch must predict."""
    rows, tails = np.arange(len(batch.heads)), ids(batch, batch.tails)
    if batch.answers is not None:
        rows, columns = batch.answers[batch.answers[:, 0] < len(rows)].T
        tails = candidates(batch)[columns]
    found = np.column_stack(
        [ids(batch, batch.heads)[rows], batch.relations[rows], tails]
    )
    return [tuple(fact) for fact in found[batch.weights[rows] > 0].tolist()]


@pytest.mark.parametrize("size", [1, 14, 15, 1000])
@pytest.mark.parametrize("sampling", SAMPLINGS[:3])
@pytest.mark.parametrize("regime", REGIMES)
def test_an_epoch_asks_each_fact_once_each_way(regime, sampling, size):
    batch, steps = batches(regime, sampling, {"train.batch_size": size})
    asked = [fact for step in range(steps, 2 * steps) for fact in targets(batch(step))]
    assert sorted(asked) == sorted(SIGNED)
    assert batch(steps - 1).weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("regime", REGIMES)
def test_sampled_nodes_change_each_epoch_and_hold_its_facts(regime):
    batch, steps = batches(regime, "nodes")
    for epoch in range(6):
        own = [batch(epoch * steps + step) for step in range(steps)]
        nodes = set(own[0].entities)
        among = {fact for fact in SIGNED if {fact[0], fact[2]} <= nodes}
        asked = {fact for one in own for fact in targets(one)}
        assert asked <= among and len(asked) > len(among) / 2
        assert nodes != set(batch((epoch + 1) * steps).entities)


@pytest.mark.parametrize(("at_once", "period"), [(1000, 1), (25, 3)])
def test_a_hidden_share_changes_less_often_when_it_is_large(
    at_once, period, monkeypatch
):
    monkeypatch.setattr("jaxkg.families.embeddings.batches.HIDDEN_A_STEP", at_once)
    graph = {"hidden_share": 0.5, "mask_targets": False, "fanout": 1000}
    make, _ = batches("1vsall", "neighbours", {"graph": graph})

    def read(step):
        (edges,) = make(step).edges
        assert np.count_nonzero(edges.weights) == 2 * -(-len(FACTS) // 2)
        return edges.degrees.tobytes()

    seen = [read(step) for step in range(6)]
    assert [len(list(same)) for _, same in itertools.groupby(seen)] == [period] * (
        6 // period
    )
    assert read(1) == seen[1]


def test_nodes_with_no_fact_among_them_are_refused():
    with pytest.raises(JaxkgError, match=r"Raise graph\.nodes"):
        batches("shared", "nodes", {"graph.nodes": 2})


@every_kind
def test_a_batch_depends_on_seed_and_step_alone_and_has_one_shape(regime, sampling):
    changes = {"symcl.weight": 1, "symcl.positives": 2, "train.filter_negatives": True}
    forwards, steps = batches(regime, sampling, changes)
    made = [forwards(step) for step in range(2 * steps)]
    backwards, _ = batches(regime, sampling, changes)
    for step in (2 * steps - 1, 3, steps, 0):
        jax.tree.map(np.testing.assert_array_equal, backwards(step), made[step])
    shapes = [[(x.shape, x.dtype) for x in jax.tree.leaves(one)] for one in made]
    assert all(shape == shapes[0] for shape in shapes)
    reseeded, _ = batches(regime, sampling, changes | {"seed": 1})
    assert targets(made[steps]) != targets(made[0]) != targets(reseeded(0))


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("regime", ["1vsall", "shared", "sampled"])
def test_the_filter_marks_exactly_the_training_answers(regime, sampling):
    make, steps = batches(regime, sampling, {"train.filter_negatives": True})
    for batch in map(make, range(0, steps, 2)):
        listed = candidates(batch)[..., : batch.known.shape[1]]
        listed = np.broadcast_to(listed, batch.known.shape).tolist()
        rows = zip(ids(batch, batch.heads), batch.relations, listed, strict=True)
        facts = set(SIGNED)
        expected = [[(h, r, t) in facts for t in tails] for h, r, tails in rows]
        assert batch.known.tolist() == expected


@pytest.mark.parametrize("regime", ["shared", "sampled"])
def test_named_rows_are_unique_and_padded_past_the_end(regime):
    make, steps = batches(regime, None, {"symcl.weight": 1, "symcl.positives": 2})
    for batch in map(make, range(steps)):
        named = batch.entities[batch.entities != ENTITIES]
        assert len(set(named)) == len(named) and named.min() >= 0
        for places in (batch.heads, batch.tails, batch.negatives, batch.anchors):
            assert places.min() >= 0 and places.max() < len(named)


@every_kind
def test_symmetric_pairs_share_a_pivot(regime, sampling):
    pivots = collections.defaultdict(set)
    for head, relation, tail in SIGNED:
        pivots[head].add((relation, tail))
    changes = {"symcl.weight": 1, "symcl.positives": 2, "symcl.pairs": 9}
    batch = batches(regime, sampling, changes)[0](0)
    assert batch.positives.shape == (5, 2) and set(batch.anchors) <= set(batch.heads)
    rows, columns = np.nonzero(batch.positives >= 0)
    pairs = ids(batch, np.stack([batch.anchors[rows], batch.positives[rows, columns]]))
    assert pairs.size and all(a != b and pivots[a] & pivots[b] for a, b in pairs.T)


def edges_read(batch):
    """The signed facts that reach the encoder's first layer."""
    if batch.edges is None:
        edges = MessageGraph(FACTS, ENTITIES, RELATIONS).whole()
    else:
        edges = batch.edges if hasattr(batch.edges, "slots") else batch.edges[0]
    live = edges.weights > 0
    if batch.hidden is not None:
        live[edges.slots[batch.hidden[batch.hidden >= 0]]] = False
    types = np.repeat(edges.types, len(live) // len(edges.types))
    found = ids(batch, edges.senders), types, ids(batch, edges.receivers)
    return {tuple(fact) for fact in np.column_stack(found)[live].tolist()}


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("sampling", SAMPLINGS[1:])
@pytest.mark.parametrize("regime", REGIMES)
def test_the_encoder_reads_no_fact_that_its_batch_predicts(regime, sampling, masked):
    make, _ = batches(regime, sampling, {"graph.mask_targets": masked})
    for batch in map(make, range(3)):
        asked = {*targets(batch)}
        asked |= {(t, (r + RELATIONS) % (2 * RELATIONS), h) for h, r, t in asked}
        read = edges_read(batch)
        assert read and read <= set(SIGNED)
        assert asked.isdisjoint(read) == masked


@pytest.mark.parametrize("sampling", SAMPLINGS[1:])
@pytest.mark.parametrize("regime", REGIMES)
def test_entities_outside_the_pool_are_never_candidates(regime, sampling):
    pool = np.unique(FACTS[:, ::2])
    batch = batches(regime, sampling, pool=pool)[0](0)
    assert set(candidates(batch).ravel()) <= {*pool, ENTITIES}
    assert set(targets(batch)) <= set(SIGNED)
