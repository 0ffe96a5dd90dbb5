"""Rules and peers in words, with their counts and the facts that ground them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from jaxkg.data.vocabulary import Vocabulary
from jaxkg.families.reasoner.counting import Counter, Found
from jaxkg.families.reasoner.mining import LEAST_SUPPORT, SMOOTHING, Rules
from jaxkg.families.reasoner.peers import Votes
from jaxkg.ranking.ranker import Reason

_SHOWN = 3  # Of each kind.
_LEAST_SHOWN = 0.02  # A weaker confidence explains nothing.
Edge = tuple[int, int, int]  # (entity, signed relation, entity)


@dataclass(frozen=True)
class Wording:
    """The labels of the evidence's graph."""

    entities: Vocabulary
    relations: Vocabulary

    def rules(self, rules: Rules, relations: Any, top: int) -> list[dict[str, Any]]:
        """The surest rules for these relations, the surest first."""
        heads = np.arange(len(rules.parents))
        for _ in range(rules.lengths.max()):
            heads = np.where(rules.parents[heads] < 0, heads, rules.parents[heads])
        nodes = np.flatnonzero(np.isin(heads, relations) & (rules.support[:-1] > 0))
        best = nodes[np.argsort(-rules.confidences[nodes], kind="stable")[:top]]
        return [
            {
                "relation": self.relations.take([heads[node]])[0],
                "rule": self._rule(*rules.spelled(node)),
                "confidence": float(rules.confidences[node]),
                "support": int(rules.support[node]),
            }
            for node in best
        ]

    def reasons(
        self,
        counter: Counter,
        head: int,
        relation: int,
        tail: int,
        *,
        hidden: int,
        has_vectors: bool,
    ) -> list[Reason]:
        found = counter.find(head, relation, hidden)
        theirs = counter.peers.of_candidates(
            found.slot, relation, hidden, np.array([tail], np.int32)
        )
        inverse = self._inverse(relation)
        peers = [
            *self._peers(counter, found.votes, (head, relation, tail), tail),
            *self._peers(counter, theirs, (tail, inverse, head), tail),
        ]
        reasons = [
            reason
            for kind in (self._paths(counter, found, relation, tail, hidden), peers)
            for reason in sorted(kind, key=_confidence, reverse=True)[:_SHOWN]
            if _confidence(reason) >= _LEAST_SHOWN
        ]
        rest = "the vectors alone" if has_vectors else "how common the answer is"
        none = Reason("none", f"No rule or peer supports it. It rests on {rest}.")
        return sorted(reasons, key=_confidence, reverse=True) or [none]

    def _paths(
        self, counter: Counter, found: Found, relation: int, tail: int, hidden: int
    ) -> Iterator[Reason]:
        rules, paths = counter.rules, found.paths
        reaching = np.flatnonzero(paths.ends == tail)
        nodes, firsts = np.unique(paths.nodes[reaching], return_index=True)
        own = hidden >= 0 and counter.mined[paths.ends[0]]
        for place in np.argsort(-rules.confidences[nodes], kind="stable")[:_SHOWN]:
            node, rows = nodes[place], [reaching[firsts[place]]]
            support, total = int(rules.support[node] - own), int(rules.table[4, node])
            if support < LEAST_SUPPORT:
                continue
            while rows[0]:
                rows.insert(0, paths.parents[rows[0]])
            body, ends = rules.spelled(node)[1], paths.ends[rows].tolist()
            edges = [(a, r, b) for (a, b), r in zip(pairwise(ends), body, strict=True)]
            text = f"{self._walk(edges)} (held for {support:,} of {total:,})"
            rule = self._rule(relation, body)
            yield Reason("rule", text, rule, support, total, self._facts(edges))

    def _peers(
        self, counter: Counter, votes: Votes, edge: Edge, candidate: int
    ) -> Iterator[Reason]:
        """The groups in which the edge's source has peers with that same edge."""
        slots, graph = counter.evidence.slots, counter.evidence.graph
        (entity, relation, other), rows = edge, votes.candidates == candidate
        rows = np.flatnonzero(rows)
        for row in rows[np.argsort(-votes.confidences[rows], kind="stable")[:_SHOWN]]:
            group, agreeing, asked = (int(column[row]) for column in votes[1:])
            pivot, link = slots.owner(group), self._inverse(int(slots.relations[group]))
            members = slots.members(group)
            have = graph.contains(members, relation, other) & (members != entity)  # type: ignore[arg-type]
            peer = int(members[have.argmax()])
            shared, asked_for = (self._fact("X", *e) for e in ((link, pivot), edge[1:]))
            names = self.entities.shown([entity, peer])
            text = (
                f"{self._fact(names[0], link, pivot)}, and where {shared}, also "
                f"{asked_for} (held for {agreeing:,} of {asked:,}, such as {names[1]})"
            )
            edges = [
                (entity, link, pivot),
                (peer, link, pivot),
                (peer, relation, other),
            ]
            rule = f"{asked_for}, if {shared}"
            yield Reason("peers", text, rule, agreeing, asked, self._facts(edges))

    def _rule(self, relation: int, body: list[int]) -> str:
        names = ["X", *"ABCDE"[: len(body) - 1], "Y"]
        steps = zip(names, body, names[1:], strict=False)
        conditions = " and ".join(self._said(*step) for step in steps)
        return f"{self._said('X', relation, 'Y')}, if {conditions}"

    def _fact(self, name: str, signed: int, entity: int) -> str:
        return self._said(name, signed, self.entities.shown([entity])[0])

    def _said(self, source: str, signed: int, target: str) -> str:
        backwards, relation = divmod(signed, len(self.relations))
        head, tail = (target, source) if backwards else (source, target)
        return f"{head} [{self.relations.shown([relation])[0]}] {tail}"

    def _walk(self, edges: list[Edge]) -> str:
        return " and ".join(
            self._fact(self.entities.shown([source])[0], *step)
            for source, *step in edges
        )

    def _facts(self, edges: list[Edge]) -> tuple[tuple[str, str, str], ...]:
        count = len(self.relations)
        facts = ((t, r - count, h) if r >= count else (h, r, t) for h, r, t in edges)
        label, link = self.entities.take, self.relations.take
        return tuple((label([h])[0], link([r])[0], label([t])[0]) for h, r, t in facts)

    def _inverse(self, signed: int) -> int:
        return (signed + len(self.relations)) % (2 * len(self.relations))


def _confidence(reason: Reason) -> float:
    return reason.support / (reason.total + SMOOTHING)
