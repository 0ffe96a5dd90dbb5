"""Filtered evaluation of triples, reported with labels."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxkg.config.training import EvalSettings
from jaxkg.data.dataset import SPLITS, Dataset, Triples
from jaxkg.data.degrees import degree_bands, degrees, end_counts
from jaxkg.data.leaks import given_away
from jaxkg.errors import JaxkgError
from jaxkg.evaluation.calibration import Calibration
from jaxkg.evaluation.whole_lists import averaged, whole_lists
from jaxkg.graph.signed import with_inverses
from jaxkg.ranking.allowed import Allowed
from jaxkg.ranking.metrics import rank_metrics, sided_metrics
from jaxkg.ranking.ranker import Filter, Ranker, Ranks
from jaxkg.ranking.ranks import frequency_ranks

_UNSIDED = ("baseline", "optimistic", "pessimistic")


class Measured(NamedTuple):
    """What was found for each triple, before any mean is taken."""

    ranks: dict[str, Float[np.ndarray, "2 triples"]]
    parts: dict[str, Bool[np.ndarray, " triples"]]
    relations: Int[np.ndarray, " triples"]
    degrees: Int[np.ndarray, "2 triples"]  # Of the answers.
    lists: list[dict[str, Any]]
    vectors: Any  # The same of the first stage alone, or None.

    @staticmethod
    def joined(folds: "list[Measured]") -> "Measured":
        def join(parts: Any) -> Any:
            if not isinstance(parts[0], dict):
                return np.concatenate(parts, axis=-1)
            shared = (name for name in parts[0] if all(name in part for part in parts))
            return {name: join([part[name] for part in parts]) for name in shared}

        *columns, lists, vectors = zip(*folds, strict=True)
        ranks, parts, relations, degrees = map(join, columns)
        every = [one for own in lists for one in own]
        first = Measured.joined(list(vectors)) if all(vectors) else None
        return Measured(ranks, parts, relations, degrees, every, first)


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

    def held_out_metrics(
        self, ranker: Ranker, calibration: Calibration, folds: Iterable[Measured] = ()
    ) -> dict[str, Any]:
        """`metrics` of each held-out split. Further `folds` join the test split."""
        metrics = {}
        if len(test := self.reported(self.dataset.test)):
            parts = [self.measured(ranker, test, calibration), *folds]
            metrics["test"] = self._summary(Measured.joined(parts))
            if len(parts) > 1:
                own = (part.ranks["all"] for part in parts)
                metrics["test"]["folds"] = [rank_metrics(r)["mrr"] for r in own]
        if len(valid := self.reported(self.dataset.valid)):
            metrics["valid"] = self.of_split("valid").metrics(ranker, valid)
        return metrics

    def metrics(
        self, ranker: Ranker, triples: Triples, calibration: Calibration | None = None
    ) -> dict[str, Any]:
        """A `calibration` orders the whole lists of `eval.relations`."""
        return self._summary(self.measured(ranker, triples, calibration))

    def measured(
        self, ranker: Ranker, triples: Triples, calibration: Calibration | None
    ) -> Measured:
        dataset, own = self.dataset, self.ranks(ranker, triples)
        questions, count = self._questions(triples), len(dataset.entities)
        training = self._questions(dataset.train)
        ranks = {
            "all": own.mean,
            "baseline": frequency_ranks(training, questions, self.filter, count).mean,
            "optimistic": own.optimistic,
            "pessimistic": own.pessimistic,
        }
        if (types := Allowed.by_type(dataset)).restricts:
            ranks["type_restricted"] = self.ranks(ranker, triples, types).mean
        if self.gives_raw:
            ranks["raw"] = own.mean + self.filtered_ahead(ranker, triples)
        parts = {"unseen": self.unseen(triples)}
        if not dataset.was_split and (easy := given_away(dataset, triples)).any():
            parts["not_given_away"] = ~easy
        lists = []
        if calibration and self.settings.relations:
            lists = [whole_lists(ranker, calibration, dataset, triples)]
        first_stage = getattr(ranker, "first_stage", None)
        return Measured(
            {name: values.reshape(2, -1) for name, values in ranks.items()},
            parts,
            triples[:, 1],
            degrees(dataset.train, count)[triples.T[::-2]],
            lists,
            first_stage and self.measured(first_stage, triples, None),
        )

    def columns(self, ranker: Ranker, triples: Triples) -> dict[str, np.ndarray]:
        kinds = {"rank": self.ranks(ranker, triples).mean}
        if self.gives_raw:
            kinds["raw_rank"] = kinds["rank"] + self.filtered_ahead(ranker, triples)
        return {
            f"{side}_{kind}": ranks.reshape(2, -1)[row]
            for kind, ranks in kinds.items()
            for side, row in (("head", 1), ("tail", 0))
        }

    @property
    def gives_raw(self) -> bool:
        raw = self.settings.raw
        return bool(self.settings.relations) if raw is None else raw

    def filtered_ahead(self, ranker: Ranker, triples: Triples) -> np.ndarray:
        """The places by which the filter lifted each tail, and then each head."""
        questions = self._questions(triples)
        queries, places = np.unique(questions[:, :2], axis=0, return_inverse=True)
        rows, answers = self.filter.pairs(*queries.T)
        order = np.argsort(rows, kind="stable")
        rows, answers = rows[order], answers[order]
        scores = ranker.score(np.column_stack([queries[rows], answers]))
        bounds = np.searchsorted(rows, np.arange(len(queries) + 1))
        ahead = np.zeros(len(questions))
        for row, query in enumerate(places):  # Each answer is among its query's known.
            known = slice(*bounds[query : query + 2])
            (score,) = scores[known][answers[known] == questions[row, 2]]
            ties = np.sum(scores[known] == score) - 1
            ahead[row] = np.sum(scores[known] > score) + ties / 2
        return ahead

    def _summary(self, measured: Measured) -> dict[str, Any]:
        dataset, others = self.dataset, dict(measured.ranks)
        ranks = others.pop("all")
        labels = dataset.relations.take(np.arange(len(dataset.relations)))
        return {
            **sided_metrics(ranks),
            **{
                name: sided_metrics(ranks[:, of]) for name, of in measured.parts.items()
            },
            **{
                name: (rank_metrics if name in _UNSIDED else sided_metrics)(values)
                for name, values in others.items()
            },
            **({"lists": averaged(measured.lists)} if measured.lists else {}),
            **(
                {"vectors": self._summary(measured.vectors)} if measured.vectors else {}
            ),
            "protocol": self.settings.protocol,
            "filtered": [split for split in SPLITS if len(getattr(dataset, split))],
            "relations": {
                label: sided_metrics(ranks[:, measured.relations == relation])
                for relation, label in enumerate(labels)
            },
            "degrees": {
                band: rank_metrics(ranks[inside])
                for band, inside in degree_bands(measured.degrees).items()
            },
        }

    def _questions(self, triples: Triples) -> Triples:
        return with_inverses(triples, len(self.dataset.relations))
