import itertools

import numpy as np
import pytest

from jaxkg.errors import JaxkgError
from jaxkg.graph.index import Graph

ENTITIES, RELATIONS = 7, 3
QUERIES = np.array([*itertools.product(range(ENTITIES), range(2 * RELATIONS))])


@pytest.fixture(params=[0, 1, 60])
def known(request):
    """The index of some triples, repeats and self-loops included, and a plain set."""
    bounds = ENTITIES, RELATIONS, ENTITIES
    triples = np.random.default_rng(0).integers(0, bounds, (request.param, 3), np.int32)
    facts = {(h, r, t) for h, r, t in triples.tolist()}
    facts |= {(t, r + RELATIONS, h) for h, r, t in facts}
    return Graph(triples, ENTITIES, RELATIONS), facts


def test_pairs_lists_each_answer_once(known):
    index, facts = known
    rows, answers = index.answers(*QUERIES.T)
    assert np.column_stack([QUERIES[rows], answers]).tolist() == sorted(
        map(list, facts)
    )


@pytest.mark.parametrize("shared", [True, False])
def test_among_marks_the_answers_in_a_list_with_repeats(known, shared):
    index, facts = known
    each = np.random.default_rng(1).integers(0, ENTITIES, (len(QUERIES), 9))
    candidates = np.sort(each[0]) if shared else each
    rows = zip(QUERIES, np.broadcast_to(candidates, each.shape), strict=True)
    expected = [[(*query, c) in facts for c in own] for query, own in rows]
    assert index.among(*QUERIES.T, candidates).tolist() == expected


def test_large_ids_do_not_overflow():
    last = 50_000_000
    index = Graph(np.int32([[last, 899, last - 1]]), last + 1, 900)
    _, answers = index.answers(np.int32([last, last - 1]), np.int32([899, 1799]))
    assert answers.tolist() == [last - 1, last]
    with pytest.raises(JaxkgError, match="limit"):
        Graph(np.zeros((0, 3), np.int32), 2**31 - 1, 2)
