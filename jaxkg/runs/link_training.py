"""Training a link predictor: trials, the fit, its evaluation, and the refit."""

import dataclasses
import functools
from collections.abc import Callable

import jax

from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset
from jaxkg.evaluation.calibration import calibrate
from jaxkg.families.embeddings.family import LinkSetup
from jaxkg.families.embeddings.model import Encoded, LinkPredictor
from jaxkg.families.embeddings.objective import link_knobs
from jaxkg.families.embeddings.trials import choose_penalty_weight
from jaxkg.progress import say
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History
from jaxkg.store.stages import Stage
from jaxkg.text.stored import store_text, stored_setup
from jaxkg.training.loop import Task, fit
from jaxkg.training.memory import announce_memory
from jaxkg.training.tensorboard import tensorboard_log


def train_links(
    dataset: Dataset,
    settings: Settings,
    folder: RunFolder,
    on_epoch: Callable[[History], None] = lambda history: None,
) -> None:
    announce_memory(settings, dataset)
    if settings.text.model:
        store_text(LinkSetup(dataset, settings), folder)
    setup = stored_setup(dataset, settings, folder)
    # Its indexes take long to build on a large graph, so trials and the fit share them.
    task = functools.cache(setup.taught.task)
    if settings.train.penalty_weight is None:
        weight = choose_penalty_weight(setup.taught, task(), folder)
        settings = settings.updated({"train.penalty_weight": weight})
        folder.write_settings(settings)
    say(_summary(settings))

    stage = Stage(folder, "fit")
    model, history = stage.result(
        setup.abstract_model,
        functools.partial(_fit, setup, task, settings, stage, folder, on_epoch),
    )
    task.cache_clear()
    folder.write_history(history.epochs)
    refits = dataset.was_split and settings.train.refit
    encoded = setup.encode(model)
    folder.write_metrics(_metrics(setup, encoded, refits))
    calibration = calibrate(encoded, setup.evaluator)

    if refits:
        del model, encoded, task
        setup, stage = setup.with_all_facts(), Stage(folder, "refit")
        rates = [row["learning_rate"] for row in history.epochs]
        replay = rates[: history.best_epoch or None]
        model, _ = stage.result(
            setup.abstract_model,
            functools.partial(
                _fit, setup, setup.taught.task, settings, stage, replay=replay
            ),
        )
        calibration = calibration.moved_to(setup.encode(model), setup.dataset)
    calibration.save(folder)
    say(str(calibration))
    folder.note(refitted=refits)
    stage.publish()


def _fit(
    setup: LinkSetup,
    make_task: Callable[[], Task],
    settings: Settings,  # The setup's, with the penalty weight that trials chose.
    stage: Stage,
    log: RunFolder | None = None,
    on_epoch: Callable[[History], None] = lambda history: None,
    replay: list[float] | None = None,
) -> tuple[LinkPredictor, History]:
    def report(history: History) -> None:
        board(history)
        row = history.epochs[-1]
        if log and ("valid_mrr" in row or row["seconds"] > 1):
            log.write_history(history.epochs)
        if "valid_mrr" in row:
            say(
                f"Epoch {row['epoch']}: loss {row['loss']:.4f}, "
                f"validation MRR {row['valid_mrr']:.4f}"
            )
        on_epoch(history)

    if replay:
        say(f"Refitting on all {len(setup.dataset.train):,} facts.")
    task = dataclasses.replace(make_task(), weights=link_knobs(settings))
    with tensorboard_log(log, setup.settings) as board:
        model, history = fit(
            setup.taught.new_model,
            task,
            dataclasses.replace(setup.plan(task), replay=replay or ()),
            checkpoints=stage.checkpoints,
            on_epoch=report,
        )
    setup.finish(model)
    return model, history


def _metrics(setup: LinkSetup, encoded: Encoded, refits: bool) -> dict:
    evaluator = setup.evaluator
    splits = {"test": setup.dataset.test, "valid": setup.dataset.valid}
    splits = {name: evaluator.reported(triples) for name, triples in splits.items()}
    return {
        name: evaluator.metrics(encoded, triples) | {"before_refit": refits}
        for name, triples in splits.items()
        if len(triples)
    }


def _summary(settings: Settings) -> str:
    model, train = settings.model, settings.train
    parts = [f"{model.scorer}, dim {model.dim}"]
    if settings.graph.encoder != "none":
        parts.append(f"{settings.graph.encoder} encoder ({settings.graph.sampling})")
    sampled = train.regime in ("shared", "sampled")
    parts.append(
        f"{train.negatives} {train.regime} negatives" if sampled else str(train.regime)
    )
    if model.text == "towers":
        parts = [f"two towers of {settings.text.model}", f"batch {train.batch_size}"]
    if model.paths:
        parts.append("paths")
    if train.penalty != "none":
        parts.append(f"{train.penalty} {train.penalty_weight:g}")
    if settings.symcl.weight:
        parts.append(f"SymCL {settings.symcl.weight:g}")
    device = jax.devices()[0].device_kind
    device += f" × {jax.device_count()}" * (jax.device_count() > 1)
    return f"Training {'; '.join(parts)}; up to {train.epochs} epochs on {device}."
