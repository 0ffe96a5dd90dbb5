"""The trainer, on a model of one number whose course can be worked out by hand."""

import dataclasses
import signal

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxkg.errors import JaxkgError
from jaxkg.store.checkpoints import Checkpoints
from jaxkg.training.loop import Feed, Plan, Task, fit
from jaxkg.training.optimizers import Optimizer

EPOCH = 20  # More than a block on a CPU, and no multiple of one.


class Point(nnx.Module):
    def __init__(self):
        self.x = nnx.Param(jnp.float32(0))


def pull(model, batch, shared, hyper):
    """Its gradient is minus the batch, so SGD adds up rate × batch."""
    return -batch * model.x[...], {"batch": batch}


def train(epochs=4, scores=None, batch=lambda step: 1, options=(), **planned):
    """The final position, and the history. Epoch i validates at `scores[i - 1]`."""
    waiting = iter(scores or ())
    task = Task(
        pull,
        EPOCH,
        lambda model: Feed(lambda step: np.float32(batch(step))),
        validate=scores and (lambda model: {"score": next(waiting)}),
    )
    plan = dataclasses.replace(Plan(Optimizer("sgd"), 1.0, epochs * EPOCH), **planned)
    model, history = fit(Point(), task, plan, **dict(options))
    return float(model.x[...]), history


def test_every_step_is_taken_once_up_to_the_last():
    position, history = train(batch=lambda step: step, total_steps=45)
    assert position == sum(range(45))
    rows = [(row["epoch"], row["step"], row["batch"]) for row in history.epochs]
    assert rows == [(1, 20, 9.5), (2, 40, 29.5), (3, 45, 42)]


def test_early_stopping_returns_the_best_weights():
    position, history = train(epochs=9, scores=[0.2, 0.5, 0.4, 0.3], patience=2)
    assert (position, history.best_epoch, history.step) == (2 * EPOCH, 2, 4 * EPOCH)


def test_the_last_epoch_is_validated_even_out_of_turn():
    position, history = train(epochs=5, scores=[1, 2, 3], validate_every=2)
    assert [row.get("score") for row in history.epochs] == [None, 1, None, 2, 3]
    assert position == 5 * EPOCH


DONE = np.arange(80) / 80
SHARES = {
    "linear": 1 - DONE,
    "cosine": (1 + np.cos(np.pi * DONE)) / 2,
    "step": np.where(DONE < 0.5, 1, 0.1),
}


@pytest.mark.parametrize("schedule", SHARES)
def test_schedules_with_warm_up(schedule):
    optimizer = Optimizer("sgd", schedule, warmup_steps=7)
    position, _ = train(optimizer=optimizer, batch=lambda step: step)
    warmth = np.minimum(1, np.arange(1, 81) / 8)
    assert position == pytest.approx(SHARES[schedule] * warmth @ range(80), rel=1e-5)


def test_a_schedule_may_span_more_steps_than_an_int32_holds():
    optimizer = Optimizer("sgd", "linear", warmup_steps=7)
    _, history = train(10**9, [2, 1], optimizer=optimizer, patience=1)
    assert history.step == 2 * EPOCH


def test_a_plateau_halves_the_rate_and_a_refit_replays_it():
    optimizer = Optimizer("sgd", "plateau")
    position, history = train(8, [1, 0, 0, 0, 0, 0, 0, 2], optimizer=optimizer)
    rates = [row["learning_rate"] for row in history.epochs]
    assert rates == [1, 1, 1, 1, 0.5, 0.5, 0.5, 0.25] and position == EPOCH * sum(rates)
    assert train(8, optimizer=optimizer, replay=rates[:5])[0] == EPOCH * 4.5


def test_adagrad_starts_from_a_zero_accumulator():
    position, _ = train(optimizer=Optimizer("adagrad"), batch=lambda step: 1e-5)
    assert position == pytest.approx(np.sum(np.arange(1, 81) ** -0.5), rel=1e-4)


def test_clipping_and_decoupled_decay():
    optimizer = Optimizer("sgd", weight_decay=0.1, clip_norm=2.0)
    position, _ = train(optimizer=optimizer, batch=lambda step: 50, total_steps=10)
    assert position == pytest.approx(2 * np.sum(0.9 ** np.arange(10)), rel=1e-5)


def test_a_diverged_loss_is_an_error_and_is_never_checkpointed(tmp_path):
    options = {"checkpoints": Checkpoints(tmp_path)}
    with pytest.raises(JaxkgError, match=r"diverged.*learning_rate"):
        train(
            batch=lambda step: np.nan if step == 21 else 1,
            options=options,
            checkpoint_seconds=0,
        )
    assert train(options=options)[0] == 4 * EPOCH


def stop_after(epoch):
    def on_epoch(history):
        if len(history.epochs) == epoch:
            signal.raise_signal(signal.SIGINT)

    return on_epoch


def test_a_resumed_run_remembers_its_best_weights_and_its_patience(tmp_path):
    options = {"checkpoints": Checkpoints(tmp_path)}
    stopping = options | {"on_epoch": stop_after(3)}
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(9, [0.2, 0.5, 0.4], options=stopping, patience=2)
    assert signal.getsignal(signal.SIGINT) is handler
    position, history = train(9, [0.3], options=options, patience=2)
    assert (position, history.step) == (2 * EPOCH, 4 * EPOCH)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, capsys):
    options = {"checkpoints": Checkpoints(tmp_path)}
    train(epochs=2, options=options, checkpoint_seconds=0)
    before, newest = sorted(tmp_path.iterdir(), key=lambda path: int(path.name))
    for path in filter(lambda path: path.is_file(), newest.rglob("*")):
        path.write_bytes(path.read_bytes()[:10])
    assert train(options=options)[0] == 4 * EPOCH
    notes = capsys.readouterr().err
    assert "is damaged" in notes and f"Resuming from step {before.name}." in notes
