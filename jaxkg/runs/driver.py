"""The one sequence of every run: fit, measure, refit on everything, publish."""

from collections.abc import Callable
from typing import Any, Protocol

from jaxkg.config.settings import Settings
from jaxkg.progress import say
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History
from jaxkg.store.stages import Stage
from jaxkg.training.tensorboard import tensorboard_log


class Training(Protocol):
    """One fit: of a link predictor, of a classifier, or of an update."""

    @property
    def settings(self) -> Settings: ...

    def abstract(self) -> Any:
        """The shapes of the fitted weights."""

    def fit(self, **options: Any) -> tuple[Any, History]:
        """`options` are the trainer's `checkpoints` and `on_epoch`."""

    def measure(self, model: Any) -> dict[str, Any]:
        """The metrics of each held-out split."""

    def refit(self, model: Any, history: History) -> "Training | None":
        """The fit on all the data that follows this one, if any."""

    def finish(self, model: Any) -> None:
        """Stores what the run's final model needs beside its weights."""


def fit_measure_refit(
    training: Training,
    folder: RunFolder,
    on_epoch: Callable[[History], None] = lambda history: None,
) -> None:
    """Resumes where an interrupted call stopped."""
    stage = Stage(folder, "fit")
    with tensorboard_log(folder, training.settings) as board:

        def report(history: History) -> None:
            board(history)
            row = history.epochs[-1]
            if "valid_mrr" in row or row["seconds"] > 1:
                folder.write_history(history.epochs)
            if "valid_mrr" in row:
                say(
                    f"Epoch {row['epoch']}: loss {row['loss']:.4f}, "
                    f"validation MRR {row['valid_mrr']:.4f}"
                )
            on_epoch(history)

        model, history = _fitted(training, stage, on_epoch=report)
    folder.write_history(history.epochs)
    metrics, refit = training.measure(model), training.refit(model, history)
    mark = {"before_refit": refit is not None}
    folder.write_metrics({name: mark | one for name, one in metrics.items()})
    folder.note(refitted=refit is not None)
    if refit is not None:
        del model  # Two large models may not fit in memory.
        training, stage = refit, Stage(folder, "refit")
        model, _ = _fitted(training, stage)
    training.finish(model)
    stage.publish()


def _fitted(training: Training, stage: Stage, **options: Any) -> tuple[Any, History]:
    return stage.result(
        training.abstract,
        lambda: training.fit(checkpoints=stage.checkpoints, **options),
    )
