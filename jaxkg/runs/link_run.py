"""A finished link-prediction run, and what can be asked of it."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Float

from jaxkg.answers.answerer import Answerer
from jaxkg.answers.audit import audit
from jaxkg.answers.duplicates import duplicates
from jaxkg.answers.evaluating import split_name, to_evaluate
from jaxkg.answers.filling import filled
from jaxkg.answers.labels import entity_ids, labelled
from jaxkg.answers.predict import Request
from jaxkg.answers.similar import similar
from jaxkg.errors import JaxkgError
from jaxkg.evaluation.calibrating import load_calibration
from jaxkg.evaluation.calibration import Assumed, Calibration
from jaxkg.families.registry import family_for
from jaxkg.results.metrics import Metrics
from jaxkg.results.rows import Rows, table_of
from jaxkg.results.vectors import export_vectors
from jaxkg.runs.run import Run, as_labels
from jaxkg.runs.update import write_update
from jaxkg.store.snapshot import Snapshot

_RULE_COLUMNS = pa.schema(
    {"relation": "string", "rule": "string", "confidence": "double", "support": "int64"}
)


class LinkRun(Run):
    """A trained link predictor."""

    def __init__(self, folder: Snapshot) -> None:
        super().__init__(folder)
        folder.require_data(self.dataset.fingerprint())
        dataset = self.dataset.pooled() if self.refitted else self.dataset
        family = family_for(self.settings)(self.settings, dataset)
        family.open(folder)
        model = family.load(folder)
        bind = functools.partial(family.bind, model)
        calibration = load_calibration(folder, dataset, self.settings, bind)
        self.answerer = Answerer(family, model, calibration)

    def evaluate(
        self,
        split: str | None = None,
        *,
        triples: Any = None,
        graph: Any = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Metrics:
        """Filtered metrics of a split (default: test) or of further `triples`.

        A refitted model has trained on its own splits, so for those this gives what
        was measured before the refit.

        Args:
            graph: Rank within this graph, whose entities may be new to the
                reasoner or a text model.
                Without `triples`, its own split is ranked, or one cut from it.
            settings: `eval.*` settings, and `data.*` ones for reading the files.
        """
        own, asked = self.settings.eval, self.settings.updated(settings or {}).eval
        unchanged = dataclasses.replace(asked, batch_size=own.batch_size) == own
        if self.refitted and unchanged and triples is None and graph is None:
            name = split_name(split, list(self.metrics))
            return Metrics({name: self.metrics[name]})
        name, answerer, evaluator, ids = to_evaluate(
            self.answerer, self.refitted, split, triples, graph, settings
        )
        ordering = answerer.calibration if name == "test" else None
        measured = evaluator.metrics(answerer.ranker, ids, ordering)
        return Metrics({name: measured | {"before_refit": False}})

    def ranks(
        self,
        split: str | None = None,
        *,
        triples: Any = None,
        graph: Any = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Rows:
        """The triples that `evaluate` measures, each with its ranks from both sides."""
        _, answerer, evaluator, ids = to_evaluate(
            self.answerer, self.refitted, split, triples, graph, settings
        )
        ranks = evaluator.columns(answerer.ranker, ids)
        return Rows(table_of(labelled(answerer.dataset, ids) | ranks))

    @property
    def calibration(self) -> Calibration:
        """Its `bands` and `quality` say how its probabilities held on test triples."""
        return self.answerer.calibration

    @property
    def last_update(self) -> dict[str, Any] | None:
        """What the update that made this run added, and the old test MRR around it."""
        return self.folder.manifest().get("update")

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        head_text: str | None = None,
        tail_text: str | None = None,
        queries: Any = None,
        top: int = 10,
        candidates: Any = None,
        include_known: bool = False,
        evidence: bool = False,
        new_text: bool = False,
        keep_unknown: bool = False,
        generate: bool = False,
        fill: bool = False,
        table: str | None = None,
        missing_share: float | None = None,
        base_rate: float | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Rows:
        """Completes any two of head, relation and tail, given by label or by name.

        With fewer, gives the likeliest missing facts that fit what is given.

        Args:
            head_text: With a text model, any phrase in place of `head`.
            queries: A file, table or list of triples, each with "?" in one place.
                Saving the rows streams them.
            candidates: A file or list of the entities to choose from.
            evidence: Adds training paths between the two entities, and their peers.
            new_text: With a text model, reads every unknown entity as a new phrase.
            keep_unknown: Marks the queries that have an unknown label; else an error.
            generate: With a `comet` run, writes answers that the graph does not have.
            fill: Gives the run's keyed table with its blanks filled, or only those of
                `relation`. Of several tables, `table` names one.
            missing_share: The share of the true facts that the graph is taken to
                lack, on which `probability` rests. Default: 0.1.
            base_rate: In its place, the share of the rows that are known to be true.
            settings: `data.*` settings for reading `queries`.
        """
        if fill or table:
            others = head, tail, head_text, tail_text, queries, candidates
            if not fill or any(given is not None for given in others):
                raise JaxkgError("fill takes a table and a relation, and no query.")
            return filled(self.answerer, table, relation)
        judging = Assumed(missing_share, base_rate), evidence, new_text
        choosing = _checked_top(top), candidates, include_known, generate
        request = Request(self.answerer, *judging, *choosing)
        labels = [head, relation, tail, head_text, tail_text]
        if queries is None:
            return request.one(*(x if x is None else str(x) for x in labels))
        if any(label is not None for label in labels):
            raise JaxkgError("Give queries, or a head, relation or tail, but not both.")
        return request.many(queries, keep_unknown, settings)

    def score(
        self,
        triples: Any,
        *,
        evidence: bool = False,
        new_text: bool = False,
        keep_unknown: bool = False,
        missing_share: float | None = None,
        base_rate: float | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Rows:
        """A row for each triple of a file, table or list, in order. See `predict`."""
        assumed = Assumed(missing_share, base_rate)
        request = Request(self.answerer, assumed, evidence, new_text)
        return request.score(triples, keep_unknown, settings)

    def audit(self, relation: str | None = None, top: int = 10) -> Rows:
        """The known facts likeliest to be wrong, each judged as if it were hidden."""
        return audit(self.answerer, relation, _checked_top(top))

    def similar(
        self, entity: str | None = None, *, text: str | None = None, top: int = 10
    ) -> Rows:
        """The entities nearest by cosine to an entity, or a text model's phrase.

        With neither, the pairs of entities that are likeliest to be duplicates.
        """
        if entity is None and text is None:
            return duplicates(self.answerer.dataset, _checked_top(top))
        if entity is not None and text is not None:
            raise JaxkgError("Give either an entity or a text to compare with.")
        label = str(text if entity is None else entity)
        return similar(self.answerer, label, _checked_top(top), text is not None)

    def rules(self, relation: str | None = None, *, top: int = 10) -> Rows:
        """The surest rules that the reasoner found, for one relation or for all."""
        found = self.answerer.rules(relation, _checked_top(top))
        note = "A confidence is the share of cases that held, where X had any answer."
        return Rows(pa.Table.from_pylist(found, _RULE_COLUMNS), note)

    def embed(
        self, entities: Sequence[str] | str, *, new_text: bool = False
    ) -> Float[np.ndarray, "entities dim"]:
        """A vector for each label, name or new phrase, in order."""
        answerer, ids = entity_ids(self.answerer, as_labels(entities), new_text)
        return np.array(answerer.ranker.vectors[0][ids])

    def export(self, out: str | os.PathLike[str], *, relations: bool = False) -> None:
        """Writes the entities' vectors, or the relations', to a .parquet or .tsv file.

        An .npz file gets both.
        """
        vectors, links = map(np.asarray, self.answerer.ranker.vectors)
        links = links[: len(self.dataset.relations)]
        export_vectors(out, self.dataset, vectors, links, of_relations=relations)

    def update(
        self, data: Any = None, out: str | os.PathLike[str] = "", **options: Any
    ) -> "LinkRun":
        """Adds or retracts facts, and returns the new run. See `jaxkg.update`."""
        write_update(self, data, out, **options)
        with Snapshot(out).unchanged() as folder:
            return LinkRun(folder)


def _checked_top(top: Any) -> int:
    if not isinstance(top, int | np.integer) or top < 1:
        raise JaxkgError(f"top must be a whole number of at least 1, not {top!r}.")
    return int(top)
