"""`update`: from a finished run and more facts to a new run."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxkg.config.settings import UPDATABLE, checked
from jaxkg.errors import JaxkgError
from jaxkg.evaluation.calibrating import Calibrator
from jaxkg.evaluation.evaluator import Evaluator
from jaxkg.families.base import Family
from jaxkg.progress import say
from jaxkg.ranking.allowed import Allowed
from jaxkg.ranking.metrics import rank_metrics
from jaxkg.ranking.ranker import Ranker
from jaxkg.runs.driver import fit_measure_refit
from jaxkg.runs.new_facts import Grown, grown
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History
from jaxkg.training.memory import naming_exhaustion

# A minor update changes too few facts to move any statistic of a large graph.
LARGE_GRAPH, _MINOR_SHARE = 10_000, 0.01
_MINOR_COMPARED = 128  # Old test triples that it ranks before and after.


def write_update(
    old: Any,
    data: Any,
    out: str | os.PathLike[str],
    *,
    remove: Any = None,
    freeze: bool = False,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> None:
    """Makes the new run in `out`, from the `LinkRun` `old`."""
    if not out:
        raise JaxkgError("Name the folder of the new run, as in --out=runs/updated.")
    if not old.answerer.family.can_update:
        raise JaxkgError(
            f"A {old.preset} run cannot be updated. It answers for new entities as it "
            "is; to learn new facts, train again on all of them."
        )
    folder, given = RunFolder(out), checked(settings or {})
    if fixed := [name for name in given if name not in UPDATABLE]:
        raise JaxkgError(
            f"An update cannot change {fixed[0]}. It takes {', '.join(UPDATABLE)}."
        )
    if folder.path.resolve().is_relative_to(old.path.resolve()):
        raise JaxkgError(f"An update leaves {old.path} as it is. Choose another --out.")
    folder.require_writable(overwrite)
    reading = {name: v for name, v in given.items() if name.startswith("data.")}
    new = grown(old, data, remove, reading)
    with (
        naming_exhaustion("train.batch_size"),
        folder.writing(overwrite=overwrite) as work,
    ):
        asked = old.settings.updated(given).flat() | {"--freeze": freeze}
        asked["the old run"] = old.folder.identity()
        if work.begin("links", old.preset, new.dataset.fingerprint(), asked, overwrite):
            work.write_inputs(old.settings, new.dataset)
        training = _Update(old, new, given, freeze, work)
        training.family.save(work)
        fit_measure_refit(training, work)


@dataclass
class _Update:
    old: Any
    new: Grown
    given: dict[str, Any]
    freeze: bool
    folder: RunFolder

    @property
    def settings(self) -> Any:
        return self.old.settings

    @functools.cached_property
    def family(self) -> Family:
        dataset = self.new.dataset
        trained_on = dataset.pooled() if self.new.refitted else dataset
        return self.old.answerer.family.over(trained_on)

    @functools.cached_property
    def _stale_facts(self) -> int:
        """Those changed since rules, probabilities and metrics were last renewed."""
        earlier = (self.old.last_update or {}).get("stale_facts", 0)
        return earlier + len(self.new.facts) + self.new.removed

    @functools.cached_property
    def _is_minor(self) -> bool:
        old, new = self.old.answerer.dataset, self.family.dataset
        return (
            len(old.train) > LARGE_GRAPH
            and self._stale_facts < _MINOR_SHARE * len(old.train)
            and len(new.relations) == len(old.relations)
            and (len(new.valid), len(new.test)) == (len(old.valid), len(old.test))
        )

    def abstract(self) -> Any:
        return self.family.abstract()

    def fit(self, **options: Any) -> tuple[Any, History]:
        old, facts = self.old.answerer, self.new.facts
        if not len(facts):
            return self.family.adopt(old.model, old.family), History()
        how = self.given, self.freeze, self._is_minor
        return self.family.update(old.model, old.family, facts, *how, **options)

    def measure(self, model: Any) -> dict[str, Any]:
        self._ranker, dataset = self.family.bind(model), self.family.dataset
        calibration, size = self.old.calibration, self.settings.eval.batch_size
        if not self._is_minor:
            if is_new := len(dataset.valid) > 0:
                calibrator = Calibrator(self._ranker, dataset, self.settings)
                calibration = calibrator.calibration()
            calibration = calibration.moved_to(self._ranker, dataset, size, not is_new)
        self._calibration = calibration
        if self._is_minor or self.new.refitted:  # The earlier figures stand.
            earlier = self.old.metrics.items()
            return {name: one | {"before_update": True} for name, one in earlier}
        return self.family.evaluator.held_out_metrics(self._ranker, self._calibration)

    def refit(self, model: Any, history: History) -> None:
        return None

    def finish(self, model: Any) -> None:
        old, dataset = self.old, self.family.dataset
        self._calibration.save(self.folder)
        say(str(self._calibration))
        summary = {
            "new_facts": len(self.new.facts),
            "removed_facts": self.new.removed,
            "new_entities": len(dataset.entities) - len(old.dataset.entities),
            "new_relations": len(dataset.relations) - len(old.dataset.relations),
            "frozen": self.freeze,
            "stale_facts": self._stale_facts * self._is_minor,
            "old_test": self._before_and_after(),
        }
        self.folder.note(refitted=self.new.refitted, update=summary)

    def _before_and_after(self) -> dict[str, Any] | None:
        """The old test triples' MRR among the old entities, under one filter."""
        old, new = self.old, self.new.dataset
        tested = old.answerer.family.evaluator.reported(old.dataset.test)
        triples = tested[new.known_graph.contains(*tested.T)]
        if self._is_minor:
            triples = np.random.default_rng(0).permutation(triples)[:_MINOR_COMPARED]
        if not len(triples):
            return None

        def mrr(ranker: Ranker, dataset: Any) -> float:
            sizes = len(dataset.entities), len(dataset.relations)
            among = Allowed.only(np.arange(len(old.dataset.entities)), *sizes)
            ranks = Evaluator(dataset, old.settings.eval).ranks(ranker, triples, among)
            return rank_metrics(ranks.mean)["mrr"]

        facts = new.known[old.dataset.has_labels_of(new.known)]
        unchanged = len(facts) == len(old.dataset.known) and not self.new.removed
        is_stale = self._is_minor or old.metrics["test"].get("before_update")
        if unchanged and not old.refitted and not is_stale:
            before = old.metrics["test"]["mrr"]
        else:
            with_facts = dataclasses.replace(old.dataset, withheld=facts)
            before = mrr(old.answerer.ranker, with_facts)
        return {
            "mrr_before": before,
            "mrr_after": mrr(self._ranker, new),
            "count": 2 * len(triples),
            "trained_on": old.refitted,
        }
