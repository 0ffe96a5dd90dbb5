"""Filtered evaluation of triples, reported with labels."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool

from jaxkg.config.training import EvalSettings
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.degrees import degree_bands, degrees, end_counts
from jaxkg.families.embeddings.model import Encoded
from jaxkg.graph.index import Graph
from jaxkg.graph.signed import with_inverses
from jaxkg.ranking.allowed import Allowed
from jaxkg.ranking.metrics import rank_metrics, sided_metrics
from jaxkg.ranking.ranks import Ranks, filtered_ranks, frequency_ranks


@dataclass(frozen=True)
class Evaluator:
    """Ranks against all of a dataset's entities, filtering all of its splits."""

    dataset: Dataset
    settings: EvalSettings

    @functools.cached_property
    def known(self) -> Graph:
        dataset = self.dataset
        return Graph(dataset.known, len(dataset.entities), len(dataset.relations))

    def reported(self, triples: Triples) -> Triples:
        """The triples of the relations that `eval.relations` asks about."""
        if not self.settings.relations:
            return triples
        ids = [self.dataset.relations.id_of(name) for name in self.settings.relations]
        return triples[np.isin(triples[:, 1], ids)]

    def unseen(self, triples: Triples) -> Bool[np.ndarray, " triples"]:
        seen = end_counts(self.dataset.train, len(self.dataset.entities)) > 0
        return ~seen[triples[:, ::2]].all(axis=1)

    def ranks(
        self, encoded: Encoded, triples: Triples, allowed: Allowed | None = None
    ) -> Ranks:
        """The ranks of all the tails, then of all the heads."""
        return filtered_ranks(
            encoded,
            self._questions(triples),
            self.known,
            batch_size=self.settings.batch_size,
            drop_self=self._drops_self,
            allowed=allowed,
        )

    def metrics(self, encoded: Encoded, triples: Triples) -> dict[str, Any]:
        """Every breakdown, from one ranking pass; with types, a second among them."""
        dataset, ranks = self.dataset, self.ranks(encoded, triples)
        by_side = ranks.mean.reshape(2, -1)
        labels = dataset.relations.take(np.arange(len(dataset.relations)))
        of_answers = degrees(dataset.train, len(dataset.entities))[triples.T[::-2]]
        baseline = frequency_ranks(
            self._questions(dataset.train),
            self._questions(triples),
            self.known,
            len(dataset.entities),
            drop_self=self._drops_self,
        )
        typed = {}
        if (types := Allowed.by_type(dataset)).restricts:
            among_types = self.ranks(encoded, triples, types).mean.reshape(2, -1)
            typed["type_restricted"] = sided_metrics(among_types)
        return {
            **sided_metrics(by_side),
            **typed,
            "unseen": sided_metrics(by_side[:, self.unseen(triples)]),
            "baseline": rank_metrics(baseline.mean),
            "optimistic": rank_metrics(ranks.optimistic),
            "pessimistic": rank_metrics(ranks.pessimistic),
            "protocol": self.settings.protocol,
            "filtered": [
                s for s in ("train", "valid", "test") if len(getattr(dataset, s))
            ],
            "relations": {
                label: sided_metrics(by_side[:, triples[:, 1] == relation])
                for relation, label in enumerate(labels)
            },
            "degrees": {
                band: rank_metrics(by_side[inside])
                for band, inside in degree_bands(of_answers).items()
            },
        }

    @property
    def _drops_self(self) -> bool:
        return self.settings.protocol == "inductive-paper"

    def _questions(self, triples: Triples) -> Triples:
        return with_inverses(triples, len(self.dataset.relations))
