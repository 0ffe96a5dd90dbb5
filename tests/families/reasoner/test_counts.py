"""Rules and features against brute force, on seeded random graphs."""

import collections
import itertools

import numpy as np
import pytest

from jaxkg.families.reasoner import counting
from jaxkg.families.reasoner.counting import Counter
from jaxkg.families.reasoner.evidence import Evidence
from jaxkg.families.reasoner.mining import mine
from jaxkg.families.reasoner.nearness import STEPS, Nearness
from jaxkg.families.reasoner.paths import BUDGET, LONGEST, Walker
from jaxkg.families.reasoner.slots import Slots
from jaxkg.graph import Graph, with_inverses

N, R = 11, 2


def evidence_of(triples):
    graph = Graph(triples, N, R)
    return Evidence(graph, graph, np.full(2 * R, -1))


def edges_of(triples):
    return set(map(tuple, with_inverses(triples, R).tolist()))


def simple_paths(edges, start):
    """Each path's (body, end, chance for a random walk)."""

    def onward(body, visited, chance):
        out = [(r, t) for h, r, t in edges if h == visited[-1]]
        for relation, end in out if len(body) < LONGEST else ():
            if end not in visited:
                share = chance / sum(r == relation for r, _ in out)
                yield (*body, relation), end, share
                yield from onward((*body, relation), [*visited, end], share)

    return list(onward((), [start], 1))


def brute_rules(edges):
    pairs = collections.defaultdict(set)
    for start in range(N):
        for body, end, _ in simple_paths(edges, start):
            pairs[body].add((start, end))
    rules = {}
    for (body, joined), head in itertools.product(pairs.items(), range(2 * R)):
        asking = {h for h, r, _ in edges if r == head}
        support = sum((h, head, t) in edges for h, t in joined)
        if support >= 2 and body != (head,):
            answered = sum(h in asking for h, _ in joined)
            leading = len({h for h, _ in joined} & asking)
            rules[head, body] = support, len(joined), answered, leading
    return rules


def best(values):
    return [*sorted([*values, 0, 0, 0], reverse=True)[:3], sum(values)]


@pytest.fixture(scope="module", params=range(3))
def case(request):
    triples = np.random.default_rng(request.param).integers(0, (N, R, N), (17, 3), "i4")
    triples = np.unique(triples[triples[:, 0] != triples[:, 2]], axis=0)
    evidence = evidence_of(triples)
    rules, mined = mine(evidence.slots, np.ones(2 * R, bool), evidence.restates, 10**6)
    return triples, Counter(evidence, rules, mined), brute_rules(edges_of(triples))


def features(counter, entity, relation, hidden=-1):
    questions, everyone = (
        np.array([[entity, relation, hidden]]),
        np.arange(N, dtype="i4"),
    )
    return counter.count(questions, everyone[None])[1]


def test_the_mined_rules_are_all_those_with_a_support_of_two(case):
    _, counter, expected = case
    rules, found = counter.rules, {}
    for node in np.flatnonzero(rules.support):
        head, body = rules.spelled(node)
        found[head, tuple(body)] = tuple(rules.table[2:, node])
    assert found == expected
    assert max(len(body) for _, body in found) >= 3


def test_a_candidates_features_are_its_counts(case):
    triples, counter, rules = case
    edges = edges_of(triples)

    def ends(entity, relation):
        return {t for h, r, t in edges if (h, r) == (entity, relation)}

    def walked(relation, body, paths):
        support, *_, starts = rules[relation, body]
        return support / (starts + 5) * sum(p[2] for p in paths if p[0] == body)

    def peers(entity):
        for _, link, pivot in (edge for edge in edges if edge[0] == entity):
            yield ends(pivot, (link + R) % (2 * R)) - {entity}

    for entity, relation in itertools.product(range(0, N, 2), range(2 * R)):
        raw = np.expm1(3 * features(counter, entity, relation).astype(float))
        paths, known = simple_paths(edges, entity), ends(entity, relation)
        inverse = (relation + R) % (2 * R)
        for other in set(range(N)) - known:
            own = [p for p in paths if p[1] == other and (relation, p[0]) in rules]
            counts = [rules[relation, body] for body in {p[0] for p in own}]
            asked = [[p for p in g if ends(p, relation)] for g in peers(entity)]
            confidences = [
                *best([s / (pairs + 5) for s, pairs, *_ in counts]),
                *best([s / (answered + 5) for s, _, answered, _ in counts]),
                *best([walked(relation, body, own) for body in {p[0] for p in own}]),
                *best(
                    [
                        sum(other in ends(p, relation) for p in g) / (len(g) + 5)
                        for g in asked
                    ]
                ),
                *best([len(g & known) / (len(g) + 5) for g in peers(other)]),
            ]
            row = raw[other]
            scaled = row[: counting.BY_LENGTH] * counting.FAINT
            np.testing.assert_allclose(scaled, confidences, atol=1e-4)
            lengths = [sum(min(len(p[0]), 5) == n for p in own) for n in range(1, 6)]
            links = sum((entity, r, other) in edges for r in range(2 * R))
            slots = len(known), len(ends(other, inverse))
            columns = [
                *range(counting.PATH_COUNTS, counting.SLOTS + 1),
                counting.SLOTS + 7,
            ]
            np.testing.assert_allclose(
                row[columns], [*lengths, links, *slots], atol=1e-3
            )


def test_a_hidden_fact_counts_as_if_the_graph_lacked_it(case):
    triples, counter, _ = case
    unmined = np.zeros(N, bool)
    hiding = Counter(counter.evidence, counter.rules, unmined)
    # Shares over the whole graph, such as a relation's mean answers, hardly notice.
    own = np.r_[: counting.SLOTS + 3, counting.SLOTS + 5 : counting.KINDS]
    own = np.r_[own, counting.NEAR : counting.COUNTED]
    for row, (head, relation, tail) in enumerate(triples):
        lacking = Counter(
            evidence_of(np.delete(triples, row, 0)), counter.rules, unmined
        )
        others = np.ix_(np.arange(N) != head, own)
        np.testing.assert_allclose(
            features(hiding, head, relation, tail)[others],
            features(lacking, head, relation)[others],
            atol=1e-5,
        )


def test_nearness_is_the_chance_of_a_random_walk(case):
    triples, _, _ = case
    edges = np.zeros((N, N))
    np.add.at(edges, tuple(with_inverses(triples, R).T[::2]), 1)
    step = edges / np.maximum(1, edges.sum(axis=1, keepdims=True))
    nearness = Nearness(evidence_of(triples).slots)

    for start in range(N):
        found = nearness.of(start, (-1, -1, -1), np.arange(N, dtype="i4"))

        expected = [np.linalg.matrix_power(step, n + 1)[start] for n in range(STEPS)]
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_walk_through_a_hub_stays_within_its_budget():
    count = 20 * BUDGET
    triples = np.stack(
        [np.arange(1, count), *np.zeros((2, count - 1), int)], 1, dtype="i4"
    )
    walker = Walker(Slots.of(Graph(triples, count, 1)), 2)

    ends = walker.everywhere(5, LONGEST).ends

    assert BUDGET / 2 < len(set(ends)) == len(ends) <= BUDGET + 2
    assert ends.max() > 0.99 * count  # The sample is spread over all of the hub.
