"""What the graph says of a query's candidates, as features that name no entity."""

import functools
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float32, Int32

from jaxkg.families.reasoner.compiled import Floats, kernel
from jaxkg.families.reasoner.evidence import Evidence
from jaxkg.families.reasoner.mining import LEAST_SUPPORT, Rules
from jaxkg.families.reasoner.nearness import LEAST_SHARE, Nearness
from jaxkg.families.reasoner.paths import Paths, Walker
from jaxkg.families.reasoner.peers import Peers, Votes
from jaxkg.graph.ragged import Ids
from jaxkg.ranking.allowed import Allowed
from jaxkg.ranking.ranker import Questions

POOL = 128  # Candidates that the network weighs for a query.
# The columns of the features. A "best" is the three largest values and the sum of all.
RULES, ANSWERED_RULES, WALKS, QUERY_PEERS, CANDIDATE_PEERS = 0, 4, 8, 12, 16  # Bests.
BY_LENGTH, PATH_COUNTS, LINKS, SLOTS, KINDS, CELLS, NEAR = 20, 25, 30, 31, 40, 43, 45
COUNTED = 48
_LENGTHS = 5  # Longer paths count as this long.
FAINT = 0.003  # A confidence well under this counts as none.


class Found(NamedTuple):
    """One query's evidence. It lasts until the counter's next query."""

    paths: Paths
    votes: Votes
    slot: int
    hiding: tuple[int, int, int]  # The hidden fact's two slots and its answer, or -1.


class Counter:
    """Not for two threads at once. A hidden answer's fact is counted as absent."""

    def __init__(
        self, evidence: Evidence, rules: Rules, mined: Bool[np.ndarray, " entities"]
    ) -> None:
        """`mined` marks the entities whose facts the rules' supports include."""
        self.evidence, self.rules, self.mined = evidence, rules, mined
        slots, size = evidence.slots, evidence.graph.entity_count
        self._walker = Walker(slots, 2 * evidence.graph.relation_count)
        self.peers, self._nearness = Peers(slots, evidence.restates), Nearness(slots)
        self._promise, self._column = np.zeros(size, np.float32), np.zeros(size, "i4")
        self._supports = np.zeros(len(rules.support), bool)
        self._has_restatements = bool(evidence.restates.max() >= 0)
        self._nominees = np.empty(size, np.int32)

    def find(self, entity: int, relation: int, hidden: int) -> Found:
        """`relation` is numbered as the evidence's graph numbers it."""
        slot = self.evidence.slots.find(entity, relation)
        hiding = -1, -1, -1
        if hidden >= 0:
            count = self.evidence.graph.relation_count
            mirror = self.evidence.slots.find(hidden, (relation + count) % (2 * count))
            hiding = slot, mirror, hidden
        paths = self._walker.along(self.rules.trie, relation, entity, hidden=hiding)
        return Found(paths, self.peers.of_query(entity, relation, hidden), slot, hiding)

    def count(
        self,
        questions: Questions,
        listed: Int32[np.ndarray, "questions width"],
        kept: int | None = None,
        allowed: Allowed | None = None,
    ) -> tuple[Int32[np.ndarray, "questions width"], Float32[np.ndarray, "rows n"]]:
        """Each question's candidates, padded with -1, and a row for each real one.

        Args:
            questions: Their last column is the hidden answer, or -1.
            listed: Distinct candidates in order of promise, padded with -1.
            kept: If given, only this many of `listed` are sure of their place. The
                entities with the strongest evidence come next.
        """
        chosen = np.full_like(listed, -1)
        counted = np.zeros((*listed.shape, COUNTED), np.float32)
        signed = self.evidence.signed(questions[:, 1]).tolist()
        for row, (entity, relation, hidden) in enumerate(questions.tolist()):
            found = self.find(entity, signed[row], hidden)
            ids = listed[row][listed[row] >= 0]
            if kept is not None:
                admits = allowed and functools.partial(allowed.admits, relation)
                ids = self._pool(found, hidden, ids, kept, admits)
            chosen[row, : len(ids)] = ids
            self._fold(found, entity, signed[row], hidden, ids, counted[row])
        rows, columns = np.nonzero(chosen >= 0)
        features = counted[rows, columns]
        self._add_slots(features, questions, rows, chosen[rows, columns])
        for part in (slice(PATH_COUNTS), slice(KINDS, CELLS)):
            features[:, part] *= 1 / FAINT
        return chosen, np.log1p(features) / 3

    def _pool(
        self, found: Found, hidden: int, listed: Ids, kept: int, admits: Any
    ) -> Ids:
        paths, votes, promise = found.paths, found.votes, self._promise
        entity_count = self.evidence.facts.entity_count
        count = 0
        for ends, values in (
            (paths.ends, self.rules.promise(paths)),
            (votes.candidates, votes.confidences),
        ):
            count = _nominate(
                ends, values, entity_count, promise, self._nominees, count
            )
        nominees = self._nominees[:count]
        promise[listed[:kept]] = 0
        values, promise[nominees] = promise[nominees], 0
        nominees = nominees[values > 0]
        values = values[values > 0]
        known = self.evidence.slots.members(found.slot)
        ids = np.concatenate([listed[:kept], nominees, listed[kept:]])
        order = np.concatenate(
            [
                np.full(len(listed[:kept]), np.inf),
                values,
                -np.arange(len(listed[kept:])),
            ]
        )
        usable = np.ones(len(ids), bool) if not admits else admits(ids)
        if len(known):
            usable &= (known.take(known.searchsorted(ids), mode="clip") != ids) | (
                ids == hidden
            )
        self._column[nominees] = 1
        usable[len(ids) - len(listed[kept:]) :] &= self._column[listed[kept:]] == 0
        self._column[nominees] = 0
        ids, order = ids[usable], order[usable]
        return ids if len(ids) <= POOL else ids[np.argpartition(-order, POOL)[:POOL]]

    def _fold(
        self, found: Found, entity: int, relation: int, hidden: int, ids: Ids, out: Any
    ) -> None:
        column, rules, paths = self._column, self.rules, found.paths
        column[ids] = np.arange(1, len(ids) + 1)
        reaching = np.flatnonzero(column[paths.ends])
        nodes, owners = paths.nodes[reaching], column[paths.ends[reaching]] - 1
        support = rules.support[nodes]
        if hidden >= 0 and self.mined[entity]:  # It is one of their supporting pairs.
            own = paths.nodes[paths.ends == hidden]
            self._supports[own] = True
            support, self._supports[own] = support - self._supports[nodes], False
        order = np.argsort(nodes << 16 | owners)
        _fold_paths(
            order, nodes, owners, support, paths.chances[reaching], rules.shares,
            rules.lengths, out,
        )  # fmt: skip
        theirs = self.peers.of_candidates(found.slot, relation, hidden, ids)
        for votes, first in ((found.votes, QUERY_PEERS), (theirs, CANDIDATE_PEERS)):
            _fold_best(votes.candidates, column, votes.confidences, out, first)
        column[ids] = 0
        if (
            self._has_restatements
        ):  # A walk would reach a hidden value by its coarser ranges.
            return
        near = self._nearness.of(entity, found.hiding, ids.astype(np.int32))
        out[: len(ids), NEAR] = near[1:4].sum(axis=0) / LEAST_SHARE
        out[: len(ids), NEAR + 1] = near[4:].sum(axis=0) / LEAST_SHARE
        out[: len(ids), NEAR + 2] = 2 ** (near.cumsum(axis=0) > 0).sum(axis=0) - 1

    def _add_slots(self, out: Any, questions: Questions, rows: Ids, ids: Ids) -> None:
        """The counts that need no walk: answers, degrees, direct links and kinds."""
        facts = self.evidence.facts
        count = facts.relation_count
        entities, relations, hidden = questions.T
        inverses, hides = (relations + count) % (2 * count), hidden >= 0
        is_hidden = ids == hidden[rows]
        answers = facts.spans(entities, relations)[1] - hides
        own = np.stack(
            [
                answers,
                facts.spans(entities, inverses)[1],
                facts.degrees[entities] - hides,
                self.evidence.mean_answers[relations],
                self.evidence.mean_answers[inverses],
            ],
            axis=1,
        )
        out[:, SLOTS : SLOTS + 5] = own[rows]
        out[:, SLOTS + 5] = facts.degrees[ids] - is_hidden
        out[:, SLOTS + 6] = 20 * (ids == entities[rows])
        _describe(
            *self.evidence.slots[:4], rows, ids, entities.astype(np.int32),
            self.evidence.signed(np.stack([relations, inverses], 1)).astype(np.int32),
            hidden.astype(np.int32), self._likelihoods(inverses), self._column, out,
        )  # fmt: skip

    def _likelihoods(self, inverses: Ids) -> Float32[np.ndarray, "questions signed"]:
        """The share of each relation's holders that answer the query's relation."""
        _, both, each = self.evidence.kinds
        shares = np.full((len(inverses), len(self.evidence.restates)), -1, np.float32)
        own = self.evidence.signed(np.arange(len(each)))
        shares[:, own] = both[inverses].toarray() / (each + 1)
        return shares


@kernel
def _nominate(
    ends: Ids, values: Floats, limit: int, promise: Floats, nominees: Ids, count: int
) -> int:
    """Each entity's promise is its best value, and a little of the others."""
    for row in range(len(ends)):
        end, value = ends[row], values[row]
        if end < limit and value > 0:
            if promise[end] == 0:
                nominees[count] = end
                count += 1
            promise[end] = max(promise[end], value) + 0.02 * min(promise[end], value)
    return count


@kernel
def _fold_best(ends: Ids, column: Ids, values: Floats, out: Floats, first: int) -> None:
    for row in range(len(ends)):
        owner, value = column[ends[row]] - 1, values[row]
        if owner >= 0:
            out[owner, first + 3] += value
            for place in range(first, first + 3):
                held = out[owner, place]
                out[owner, place], value = max(held, value), min(held, value)


@kernel
def _fold_paths(
    order: Ids,
    nodes: Ids,
    owners: Ids,
    support: Ids,
    chances: Floats,
    shares: Floats,
    lengths: Ids,
    out: Floats,
) -> None:
    """`order` brings together the paths of one rule to one candidate."""
    chance = 0.0
    for row in range(len(order)):
        path, following = order[row], order[min(row + 1, len(order) - 1)]
        node, owner = nodes[path], owners[path]
        if support[path] < LEAST_SUPPORT:
            continue
        length = min(lengths[node], _LENGTHS) - 1
        out[owner, PATH_COUNTS + length] += 1
        chance += chances[path]
        if (
            following != path
            and nodes[following] == node
            and owners[following] == owner
        ):
            continue
        answered = support[path] * shares[1, node]
        out[owner, BY_LENGTH + length] = max(out[owner, BY_LENGTH + length], answered)
        for kind in range(3):
            # The third shares a start's expected hits out by the chance of a walk.
            value = support[path] * shares[kind, node] * (chance if kind == 2 else 1)
            out[owner, 4 * kind + 3] += value
            for place in range(4 * kind, 4 * kind + 3):
                held = out[owner, place]
                out[owner, place], value = max(held, value), min(held, value)
        chance = 0.0


@kernel
def _describe(
    first_slot: Ids,
    first_edge: Ids,
    relations: Ids,
    targets: Ids,
    rows: Ids,
    ids: Ids,
    entities: Ids,
    signed: Ids,
    hidden: Ids,
    likelihoods: Floats,
    links: Ids,
    out: Floats,
) -> None:
    """Reads the candidates' own slots. `likelihoods` is -1 for mere evidence."""
    row = 0
    while row < len(rows):
        question, first = rows[row], row
        while row < len(rows) and rows[row] == question:
            row += 1
        entity, inverse = entities[question], signed[question, 1]
        for change in (1, -1):  # The second round clears the counts.
            for slot in range(first_slot[entity], first_slot[entity + 1]):
                if likelihoods[question, relations[slot]] >= 0:
                    stride = 1 + (first_edge[slot + 1] - first_edge[slot]) // 8192
                    for edge in range(first_edge[slot], first_edge[slot + 1], stride):
                        if relations[slot] != signed[question, 0]:
                            links[targets[edge]] += change
            if change > 0:
                for place in range(first, row):
                    out[place, LINKS] = links[ids[place]]
        for place in range(first, row):
            least, most, total, count = 1.0, 0.0, 0.0, 0
            for slot in range(first_slot[ids[place]], first_slot[ids[place] + 1]):
                size = first_edge[slot + 1] - first_edge[slot]
                share = likelihoods[question, relations[slot]]
                if relations[slot] == inverse:
                    out[place, SLOTS + 7] = size - (ids[place] == hidden[question])
                elif share >= 0:
                    least, most = min(least, share), max(most, share)
                    total, count = total + share, count + 1
                    if relations[slot] == signed[question, 0]:
                        out[place, SLOTS + 8] = size
            if count:
                out[place, KINDS], out[place, KINDS + 1] = least, most
                out[place, KINDS + 2] = total / count
