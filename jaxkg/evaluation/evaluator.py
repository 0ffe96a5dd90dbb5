"""Filtered evaluation of triples, reported with labels."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Bool

from jaxkg.config.training import EvalSettings
from jaxkg.data.dataset import SPLITS, Dataset, Triples
from jaxkg.data.degrees import degree_bands, degrees, end_counts
from jaxkg.data.leaks import given_away
from jaxkg.errors import JaxkgError
from jaxkg.graph.signed import with_inverses
from jaxkg.ranking.allowed import Allowed
from jaxkg.ranking.metrics import rank_metrics, sided_metrics
from jaxkg.ranking.ranker import Filter, Ranker, Ranks
from jaxkg.ranking.ranks import frequency_ranks


@dataclass(frozen=True)
class Evaluator:
    """Ranks against all of a dataset's entities, filtering all of its splits."""

    dataset: Dataset
    settings: EvalSettings

    def of_split(self, name: str) -> "Evaluator":
        """Validation never reads test triples, since settings are chosen by it."""
        if name == "test":
            return self
        return replace(self, dataset=self.dataset.without_test)

    @property
    def filter(self) -> Filter:
        drops_self = self.settings.protocol == "inductive-paper"
        return Filter(self.dataset.known_graph, drops_self)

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
        self, ranker: Ranker, triples: Triples, allowed: Allowed | None = None
    ) -> Ranks:
        """The ranks of all the tails, then of all the heads."""
        return ranker.ranks(
            self._questions(triples),
            replace(self.filter, allowed=allowed),
            batch_size=self.settings.batch_size,
        )

    @functools.cached_property
    def validation_sample(self) -> Triples:
        triples = self.reported(self.dataset.valid)
        if self.settings.select_on == "unseen" and len(triples):
            triples = triples[self.unseen(triples)]
            if not len(triples):
                raise JaxkgError(
                    "No validation triple has an unseen entity. Set eval.select_on=all."
                )
        return np.random.default_rng(0).permutation(triples)[: self.settings.sample]

    def validate(self, ranker: Ranker) -> dict[str, float]:
        """The measurements of a validation during training, the MRR first."""
        ranks = self.of_split("valid").ranks(ranker, self.validation_sample)
        metrics = rank_metrics(ranks.mean)
        return {f"valid_{name}": metrics[name] for name in ("mrr", "hits@1", "hits@10")}

    def held_out_metrics(self, ranker: Ranker) -> dict[str, Any]:
        """`metrics` of each held-out split that has triples."""
        return {
            name: self.of_split(name).metrics(ranker, triples)
            for name in ("test", "valid")
            if len(triples := self.reported(getattr(self.dataset, name)))
        }

    def metrics(self, ranker: Ranker, triples: Triples) -> dict[str, Any]:
        """Every breakdown, from one ranking pass; with types, a second among them."""
        dataset, ranks = self.dataset, self.ranks(ranker, triples)
        by_side = ranks.mean.reshape(2, -1)
        labels = dataset.relations.take(np.arange(len(dataset.relations)))
        of_answers = degrees(dataset.train, len(dataset.entities))[triples.T[::-2]]
        baseline = frequency_ranks(
            self._questions(dataset.train),
            self._questions(triples),
            self.filter,
            len(dataset.entities),
        )
        parts = {}
        if not dataset.was_split and (easy := given_away(dataset, triples)).any():
            parts["not_given_away"] = sided_metrics(by_side[:, ~easy])
        if (types := Allowed.by_type(dataset)).restricts:
            among_types = self.ranks(ranker, triples, types).mean.reshape(2, -1)
            parts["type_restricted"] = sided_metrics(among_types)
        if first := getattr(ranker, "first_stage", None):
            parts["vectors"] = self.metrics(first, triples)
        return {
            **sided_metrics(by_side),
            **parts,
            "unseen": sided_metrics(by_side[:, self.unseen(triples)]),
            "baseline": rank_metrics(baseline.mean),
            "optimistic": rank_metrics(ranks.optimistic),
            "pessimistic": rank_metrics(ranks.pessimistic),
            "protocol": self.settings.protocol,
            "filtered": [split for split in SPLITS if len(getattr(dataset, split))],
            "relations": {
                label: sided_metrics(by_side[:, triples[:, 1] == relation])
                for relation, label in enumerate(labels)
            },
            "degrees": {
                band: rank_metrics(by_side[inside])
                for band, inside in degree_bands(of_answers).items()
            },
        }

    def _questions(self, triples: Triples) -> Triples:
        return with_inverses(triples, len(self.dataset.relations))
