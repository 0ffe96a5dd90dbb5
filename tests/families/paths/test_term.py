import jax
import numpy as np
import pytest
from flax import nnx

from jaxkg.families.paths import graph as paths
from jaxkg.families.paths.term import ALIKE, PATHS, Paths
from jaxkg.graph.signed import with_inverses
from tests import small_graph

COUNT, RELATIONS = 48, 3


@pytest.fixture(scope="module")
def world():
    """So few facts that no step must leave an edge out; the last entities have none."""
    rng = np.random.default_rng(0)
    facts = np.unique(rng.integers([40, RELATIONS, 40], size=(70, 3)), axis=0)
    features = rng.normal(size=(COUNT, 4)).astype(np.float32)
    dataset = small_graph.as_dataset(facts, [], [])
    stored = Paths(COUNT, RELATIONS, nnx.Rngs(0))
    for weight in (stored.weights.last, stored.weights.by_relation):
        weight[...] = rng.normal(size=weight.shape).astype(np.float32) / 10
    paths.add_alike(stored, features, np.arange(40), np.arange(40))
    paths.admit(stored, dataset, features, np.arange(40, COUNT))
    units = features / np.linalg.norm(features, axis=1, keepdims=True)
    return paths.path_term(stored, dataset), facts, units @ units.T - 9 * np.eye(COUNT)


def test_lists_built_in_two_goes_are_the_nearest_of_all(world):
    term, _, cosines = world

    nearest = np.argsort(-cosines, axis=1)[:, :ALIKE]

    np.testing.assert_array_equal(term.paths.alike[...], nearest)


def test_counts_are_products_of_adjacency_matrices(world):
    term, facts, cosines = world
    edges = np.zeros((2 * RELATIONS, COUNT, COUNT))
    heads, relations, tails = with_inverses(facts, RELATIONS).T
    edges[relations, heads, tails] = 1
    assert edges.sum(axis=(0, 2)).max() <= 12
    places = np.argsort(np.argsort(-cosines, axis=1), axis=1)

    def matrix(step, relation, width):
        if step == "s":
            return np.exp((cosines - 1) / 0.15) * (places < width)
        inverse = (relation + RELATIONS) % (2 * RELATIONS)
        counts = {"r": edges[relation], "i": edges[inverse], "a": edges.sum(0)}[step]
        return counts / np.sqrt(np.maximum(counts.sum(axis=1, keepdims=True), 1))

    counted = jax.jit(jax.vmap(type(term).counts, (None, 0, None)))
    for relation in (1, 5):
        counts = np.asarray(counted(term, np.arange(COUNT), relation))
        for row, (path, widths) in enumerate(PATHS.items()):
            sums = np.eye(COUNT)
            for step, width in zip(path, widths, strict=True):
                sums = sums @ matrix(step, relation, width)
            expected = np.log1p(100 * sums) / 2
            unknown = edges[relation] == 0
            found = counts[:, row]
            np.testing.assert_allclose(found[unknown], expected[unknown], atol=1e-4)
            assert path != "a" or np.all(found[~unknown] < expected[~unknown])
        answered = np.log1p(edges[relation].sum(axis=0)) / 2
        np.testing.assert_allclose(counts[0, len(PATHS)], answered, atol=1e-6)


def test_a_fact_is_no_evidence_for_itself(world):
    term, facts, _ = world
    counted = jax.jit(type(term).counts)

    for index in range(0, len(facts), 5):
        head, relation, tail = facts[index]
        rest = small_graph.as_dataset(np.delete(facts, index, axis=0), [], [])
        without = counted(paths.path_term(term.paths, rest), head, relation)

        found = counted(term, head, relation)[: len(PATHS), tail] > 0
        np.testing.assert_array_equal(found, without[: len(PATHS), tail] > 0)


@pytest.mark.parametrize(("then", "shift"), [(200, -np.log(3)), (900, 0), (5, 0)])
def test_more_strangers_share_the_chance_that_was_learned(world, then, shift):
    term = jax.tree.map(lambda leaf: leaf, world[0])
    row = jax.jit(type(term).for_all)
    before = row(term, 3, 4)

    term.paths.strangers[...] = np.float32([then, 600])

    expected = before + shift * (term.degrees == 0)
    np.testing.assert_allclose(row(term, 3, 4), expected, atol=1e-5)


def test_one_answers_term_is_its_place_in_the_row(world):
    term = world[0]
    every = jax.jit(jax.vmap(type(term).for_one, (None, None, None, 0)))

    row = jax.jit(type(term).for_all)(term, 3, 4)

    assert np.ptp(row) > 0.1
    np.testing.assert_allclose(every(term, 3, 4, np.arange(COUNT)), row, atol=1e-5)
