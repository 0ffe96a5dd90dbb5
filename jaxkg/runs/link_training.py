"""Training a link predictor of any family."""

from dataclasses import dataclass
from typing import Any

import jax

from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset
from jaxkg.evaluation.calibrating import Calibrator
from jaxkg.evaluation.calibration import Calibration
from jaxkg.families.base import Family
from jaxkg.families.folds import further_folds
from jaxkg.families.registry import family_for
from jaxkg.progress import say
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History


@dataclass
class LinkTraining:
    family: Family
    folder: RunFolder
    calibration: Calibration | None = None
    # In a refit: the rate of each epoch of the measured fit, up to its best.
    replay: tuple[float, ...] | None = None

    @classmethod
    def start(
        cls, dataset: Dataset, settings: Settings, folder: RunFolder
    ) -> "LinkTraining":
        family = family_for(settings)(settings, dataset)
        family.prepare(folder)
        symcl = f"; SymCL {settings.symcl.weight:g}" * bool(settings.symcl.weight)
        epochs = f"; up to {settings.train.epochs} epochs" * bool(settings.train.epochs)
        device = jax.devices()[0].device_kind
        device += f" × {jax.device_count()}" * (jax.device_count() > 1)
        say(f"Training {family.summary()}{symcl}{epochs} on {device}.")
        return cls(family, folder)

    @property
    def settings(self) -> Settings:
        return self.family.settings

    def abstract(self) -> Any:
        return self.family.abstract()

    def fit(self, **options: Any) -> tuple[Any, History]:
        if self.replay is not None:
            say(f"Refitting on all {len(self.family.dataset.train):,} facts.")
        return self.family.fit(self.replay or (), **options)

    def measure(self, model: Any) -> dict[str, Any]:
        ranker, evaluator = self.family.bind(model), self.family.evaluator
        calibrator = Calibrator(ranker, evaluator.dataset, self.settings)
        self.calibration = calibrator.calibration()
        folds = further_folds(self.family, self.folder)
        metrics = evaluator.held_out_metrics(ranker, self.calibration, folds)
        if self._refits:
            self.calibration = calibrator.for_refit(self.calibration)
        return metrics

    @property
    def _refits(self) -> bool:
        return self.family.dataset.was_split and self.settings.train.refit

    def refit(self, model: Any, history: History) -> "LinkTraining | None":
        if not self._refits:
            return None
        rates = [row["learning_rate"] for row in history.epochs]
        replay = tuple(rates[: history.best_epoch or None])
        family = self.family.for_refit(model)
        return LinkTraining(family, self.folder, self.calibration, replay)

    def finish(self, model: Any) -> None:
        assert self.calibration
        ranker, size = self.family.bind(model), self.settings.eval.batch_size
        refitted = self.replay is not None
        calibration = self.calibration.moved_to(
            ranker, self.family.dataset, size, refitted
        )
        calibration.save(self.folder)
        say(str(calibration))
