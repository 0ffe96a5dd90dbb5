"""Cross-validation: a model for each fold after the run's own, measured and dropped."""

import functools
from collections.abc import Iterator

from jaxkg.data.loading import folded
from jaxkg.evaluation.calibrating import Calibrator
from jaxkg.evaluation.evaluator import Measured
from jaxkg.families.base import Family
from jaxkg.progress import say
from jaxkg.store.folder import RunFolder
from jaxkg.store.stages import Stage


def further_folds(first: Family, folder: RunFolder) -> Iterator[Measured]:
    """They take the settings that were chosen on the first fold."""
    settings, count = first.settings, first.settings.eval.folds or 1
    for number in range(1, count):
        say(f"Fold {number + 1} of {count}.")
        family = type(first)(settings, folded(first.dataset, settings, number))
        family.open(folder)
        stage = Stage(folder, f"fold-{number + 1}")
        train = functools.partial(family.fit, checkpoints=stage.checkpoints)
        ranker = family.bind(stage.result(family.abstract, train)[0])
        calibration, evaluator = None, family.evaluator
        if settings.eval.relations:
            calibration = Calibrator(ranker, family.dataset, settings).calibration()
        test = evaluator.reported(family.dataset.test)
        yield evaluator.measured(ranker, test, calibration)
