"""A finished link-prediction run, and what can be asked of it."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxkg.answers.answerer import Answerer
from jaxkg.answers.labels import entity_ids, labelled, numbered, read_for
from jaxkg.answers.predict import Request
from jaxkg.answers.search import Search
from jaxkg.answers.similar import similar
from jaxkg.answers.table import Layout
from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Triples
from jaxkg.data.doubts import held_out_faults
from jaxkg.data.loading import load_dataset
from jaxkg.errors import JaxkgError
from jaxkg.evaluation.calibration import Calibration
from jaxkg.evaluation.evaluator import Evaluator
from jaxkg.families.registry import family_for
from jaxkg.progress import say
from jaxkg.results.metrics import Metrics
from jaxkg.results.rows import Rows, table_of
from jaxkg.results.vectors import export_vectors
from jaxkg.runs.run import Run, as_labels
from jaxkg.runs.update import write_update
from jaxkg.store.snapshot import Snapshot
from jaxkg.store.stages import load_model


class LinkRun(Run):
    """A trained link predictor."""

    def __init__(self, folder: Snapshot) -> None:
        super().__init__(folder)
        folder.require_data(self.dataset.fingerprint())
        dataset = self.dataset.pooled() if self.refitted else self.dataset
        family = family_for(self.settings)(self.settings, dataset)
        family.open(folder)
        model = load_model(folder / "weights", family.abstract())
        calibration = Calibration.load(folder, len(dataset.relations))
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
            graph: Rank within this graph, whose entities may be new to a text model.
                Without `triples`, its own split is ranked, or one cut from it.
            settings: `eval.*` settings, and `data.*` ones for reading the files.
        """
        own, asked = self.settings.eval, self.settings.updated(settings or {}).eval
        unchanged = dataclasses.replace(asked, batch_size=own.batch_size) == own
        if self.refitted and unchanged and triples is None and graph is None:
            name = _split_name(split, list(self.metrics))
            return Metrics({name: self.metrics[name]})
        name, answerer, evaluator, ids = self._test(split, triples, graph, settings)
        measured = evaluator.metrics(answerer.ranker, ids)
        return Metrics({name: measured | {"before_refit": False}})

    def ranks(
        self,
        split: str | None = None,
        *,
        triples: Any = None,
        graph: Any = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Rows:
        """The triples that `evaluate` measures, each with its two filtered ranks."""
        _, answerer, evaluator, ids = self._test(split, triples, graph, settings)
        tail, head = evaluator.ranks(answerer.ranker, ids).mean.reshape(2, -1)
        ranks = {"head_rank": head, "tail_rank": tail}
        return Rows(table_of(labelled(answerer.dataset, ids) | ranks))

    @property
    def calibration(self) -> Calibration:
        """Its `quality` has the assumed base rate and held-out calibration error."""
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
            settings: `data.*` settings for reading `queries`.
        """
        request = Request(
            self.answerer,
            _checked_top(top),
            candidates,
            include_known,
            evidence,
            new_text,
            generate,
        )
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
        settings: Mapping[str, Any] | None = None,
    ) -> Rows:
        """A row for each triple of a file, table or list, in order. See `predict`."""
        read = read_for(self.answerer, triples, settings)
        answerer, ids, shown = numbered(
            self.answerer, read, new_text=new_text, keep_unknown=keep_unknown
        )
        search = Search(answerer, include_known=True)
        layout = Layout(search, shown, keep_unknown, evidence)
        found = search.scored(ids[~layout.is_unknown(ids)])
        return Rows(layout.table(layout.with_unknown(found, ids)), layout.note)

    def similar(
        self, entity: str | None = None, *, text: str | None = None, top: int = 10
    ) -> Rows:
        """The entities nearest by cosine to an entity, or a text model's phrase."""
        if (entity is None) == (text is None):
            raise JaxkgError("Give either an entity or a text to compare with.")
        label = str(text if entity is None else entity)
        return similar(self.answerer, label, _checked_top(top), text is not None)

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
        self, data: Any, out: str | os.PathLike[str], **options: Any
    ) -> "LinkRun":
        """Adds facts, and returns the new run. See `jaxkg.update`."""
        write_update(self, data, out, **options)
        with Snapshot(out).unchanged() as folder:
            return LinkRun(folder)

    def _test(
        self,
        split: str | None,
        triples: Any,
        graph: Any,
        given: Mapping[str, Any] | None,
    ) -> tuple[str, Answerer, Evaluator, np.ndarray]:
        """The name of what is to be ranked, the model, its evaluator, the triples."""
        if split and triples is not None:
            raise JaxkgError("Give a split or triples, not both.")
        settings = Settings(self.settings.seed, eval=self.settings.eval)
        settings = settings.updated({"data.split": "uniform", **(given or {})})
        answerer = self.answerer
        if graph is not None:
            reading = settings.updated({} if triples is None else {"data.holdout": 0})
            answerer = answerer.over(
                load_dataset(graph, reading.data, seed=settings.seed)
            )
        elif self.refitted and triples is None:
            raise JaxkgError(
                "This model was refitted on its held-out triples, so ranking them now "
                "would mislead. Give other triples, or train with train.refit=false."
            )
        if triples is None:
            dataset = answerer.dataset
            held = [name for name in ("test", "valid") if len(getattr(dataset, name))]
            name = _split_name(split, held)
            ids = getattr(dataset, name)
        else:
            read = read_for(answerer, triples, given, "evaluate")
            answerer, ids, _ = numbered(answerer, read)
            name, test = "test", np.concatenate([answerer.dataset.test, ids])
            dataset = dataclasses.replace(answerer.dataset, test=test)
        evaluator = Evaluator(dataset, settings.eval).of_split(name)
        return name, answerer, evaluator, _to_rank(evaluator, ids)


def _to_rank(evaluator: Evaluator, triples: Triples) -> Triples:
    """Those of `eval.relations`, with a note on all that could mislead."""
    kept = evaluator.reported(triples)
    if len(kept) < len(triples):
        rule = f"eval.relations is {','.join(evaluator.settings.relations or ())}"
        mend = "Pass --eval.relations=auto to rank every relation."
        if not len(kept):
            raise JaxkgError(f"{rule}, and no triple here has such a relation. {mend}")
        say(f"Ranking {len(kept):,} of {len(triples):,} triples, as {rule}. {mend}")
    if (
        trained_on := held_out_faults(evaluator.dataset)["in_training"]
        .has_it(kept)
        .sum()
    ):
        say(f"{trained_on:,} of these {len(kept):,} triples have a copy in training.")
    return kept


def _checked_top(top: Any) -> int:
    if not isinstance(top, int | np.integer) or top < 1:
        raise JaxkgError(f"top must be a whole number of at least 1, not {top!r}.")
    return int(top)


def _split_name(split: str | None, held: list[str]) -> str:
    name = split or next(iter(held), "test")
    if name not in held:
        raise JaxkgError(
            f"There is no {name!r} split to evaluate; the held-out splits are: "
            f"{', '.join(held) or 'none'}. Give a file with --triples."
        )
    return name
