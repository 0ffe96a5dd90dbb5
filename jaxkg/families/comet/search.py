"""A query's likeliest entities, found exactly in the trie of their names.

A name is never likelier than its beginning, so a beginning that is already less likely
than what is sought is dropped with all the names under it.
"""

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxkg.families.comet.reader import Reader
from jaxkg.families.comet.texts import CometTexts, Sequence
from jaxkg.graph.ragged import Ids

# The entities are sorted by their tokens, so a node of the trie is a range of them.
_NODE = np.dtype([("score", "f8"), ("start", "i4"), ("stop", "i4"), ("depth", "i4")])
_LEAST_OPENED, _MOST_OPENED = 8, 1024  # Nodes that a search opens in a round.


class Search:
    """Finds each entity that is as likely as `floor`, and as the `k`-th that counts.

    Args:
        entities: Those to look among, sorted by their answer's tokens.
        counts: For every entity, whether it counts towards `k`.
    """

    def __init__(
        self,
        texts: CometTexts,
        prompt: Sequence,
        entities: Ids,
        counts: Bool[np.ndarray, " entities"],
        k: int,
        floor: float = -np.inf,
    ) -> None:
        self._texts, self._prompt, self._entities = texts, prompt, entities
        self.counts, self._k, self._floor = counts, k, floor
        self._nodes = [
            np.array([(0, 0, len(entities), 0)] * bool(len(entities)), _NODE)
        ]
        self._found = [(np.zeros(0), entities[:0])]
        self._opened = 0

    def found(self) -> tuple[Float[np.ndarray, " found"], Int[np.ndarray, " found"]]:
        """Scores in falling order, and their entities."""
        scores, ids = map(np.concatenate, zip(*self._found, strict=True))
        counted = np.sort(scores[self.counts[ids]])
        if len(counted) >= self._k:
            self._floor = max(self._floor, counted[-self._k])
        order = np.lexsort([ids, -scores])[: np.sum(scores >= self._floor)]
        self._found = [(scores[order], ids[order])]
        return self._found[0]

    def next_nodes(self) -> np.ndarray:
        """The likeliest nodes left. Few at first, since the floor still rises fast."""
        self.found()
        nodes = np.concatenate(self._nodes)
        nodes = nodes[nodes["score"] >= self._floor]
        nodes = nodes[np.argsort(-nodes["score"], kind="stable")]
        count = np.clip(self._opened // 3, _LEAST_OPENED, _MOST_OPENED)
        self._nodes, self._opened = [nodes[count:]], self._opened + count
        return nodes[:count]

    def sequence(self, node: np.void) -> Sequence:
        name = self._texts.answer(self._entities[node["start"]])
        return self._prompt + name[: node["depth"]]

    def open(self, node: np.void, next_token: Float[np.ndarray, " vocabulary"]) -> None:
        score, start, stop, depth = node.item()
        tokens = self._texts.answers[self._entities[start:stop], depth]
        firsts = np.flatnonzero(np.diff(tokens, prepend=-1))
        children = np.empty(len(firsts), _NODE)
        children["score"] = score + next_token[tokens[firsts]].astype(float)
        children["start"], children["depth"] = start + firsts, depth + 1
        children["stop"] = np.append(children["start"][1:], stop)
        ends = tokens[firsts] == self._texts.end
        self._nodes.append(children[~ends])
        for score, start, stop, _ in children[ends].tolist():
            named = self._entities[start:stop]
            self._found.append((np.full(len(named), score), named))


def run(searches: list[Search], reader: Reader) -> None:
    """Finishes the searches together, so that their nodes fill the model's batches."""
    while nodes := [(one, node) for one in searches for node in one.next_nodes()]:
        sequences = [search.sequence(node) for search, node in nodes]
        for index, next_token in reader.next_tokens(sequences):
            search, node = nodes[index]
            search.open(node, next_token)
        searches = list(dict.fromkeys(search for search, _ in nodes))
