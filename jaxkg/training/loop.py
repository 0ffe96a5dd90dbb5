"""The training loop: blocks of steps, validation, early stopping, checkpoints."""

import contextlib
import dataclasses
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import PyTree

from jaxkg import cluster, sharding
from jaxkg.background import prefetched
from jaxkg.config.training import TrainSettings
from jaxkg.errors import JaxkgError
from jaxkg.progress import bar, say
from jaxkg.store.checkpoints import Checkpoints
from jaxkg.store.history import History
from jaxkg.training.interrupts import deferred_interrupts
from jaxkg.training.optimizers import Optimizer
from jaxkg.training.room import bytes_on_device, copies_fit
from jaxkg.training.step import Hyperparameters, Objective, State, Stepper

Model = TypeVar("Model", bound=nnx.Module)
_BLOCK_BYTES = 2**23


@dataclass(frozen=True)
class Feed:
    """Batches as a function of the step, and the arrays that all of them share.

    A batch is a pytree of NumPy arrays of fixed shapes. If it has `entities`, a step
    sees only those rows of the model's tables.
    """

    batch: Callable[[int], Any]
    shared: PyTree = None


@dataclass(frozen=True)
class Task(Generic[Model]):
    """What to learn, and from what."""

    objective: Objective
    steps_per_epoch: int
    feed: Callable[[Model], Feed]
    hyperparameters: Hyperparameters = field(default_factory=dict)
    # Gives named measurements; the first one is maximised.
    validate: Callable[[Model], dict[str, float]] | None = None
    # Changes the model's buffers every `refresh_every` epochs; `feed` is then redone.
    refresh: Callable[[Model], None] | None = None
    refresh_every: int = 1
    row_sparse: bool = False  # Whether each batch names other rows of the tables.


@dataclass(frozen=True)
class Plan:
    """How to learn it, and for how long."""

    optimizer: Optimizer
    learning_rate: float
    total_steps: int
    precision: str = "float32"
    validate_every: int = 1
    patience: int = 10
    checkpoint_seconds: float = 60.0
    # An earlier run's rate in each epoch; this run follows them and ends with them.
    replay: Sequence[float] = ()

    @classmethod
    def of(cls, train: TrainSettings, steps_per_epoch: int, every: int = 1) -> "Plan":
        assert train.epochs
        steps = train.epochs * steps_per_epoch
        return cls(
            Optimizer.of(train),
            train.learning_rate,
            min(steps, train.max_steps or steps),
            train.precision or "float32",
            every,
            train.patience,
            train.checkpoint_seconds,
        )


def fit(
    model: Model | Callable[[], Model],
    task: Task[Model],
    plan: Plan,
    *,
    title: str = "Training",
    checkpoints: Checkpoints | None = None,
    on_epoch: Callable[[History], None] = lambda history: None,
) -> tuple[Model, History]:
    """Trains, from the latest checkpoint if there is one; consumes `model`.

    Returns the model of the best validation, or the last one if there was none.
    Given a function that makes the model, a resumed fit never holds two of them.
    """
    trainer = Trainer(model, task, plan, checkpoints)
    history = trainer.history
    with (
        deferred_interrupts() as interrupts,
        checkpoints or contextlib.nullcontext(),
        bar(title, trainer.last_step, "step", initial=history.step) as progress,
    ):
        saved_at = time.monotonic()
        for count, loss in trainer.blocks():
            progress.set_postfix_str(f"loss {loss:.4g}", refresh=False)
            progress.update(count)
            if not history.steps:
                on_epoch(history)
            # An epoch's end is worth keeping sooner, since it may hold a validation.
            interval = plan.checkpoint_seconds / (1 if history.steps else 2)
            stops, is_due = cluster.anywhere(
                bool(interrupts), time.monotonic() - saved_at >= interval
            )
            if stops or is_due:
                trainer.save()
                saved_at = time.monotonic()
            if stops:
                interrupts.append(signal.SIGTERM)  # If only another process got one.
                break
    return trainer.best_model(), history


class Trainer(Generic[Model]):
    state: State
    best: Any  # The best parameters and buffers, unless they are only on disk.

    def __init__(
        self,
        model: Model | Callable[[], Model],
        task: Task[Model],
        plan: Plan,
        checkpoints: Checkpoints | None,
    ) -> None:
        self.task, self.plan, self.checkpoints = task, plan, checkpoints
        self.history, self.best = History(), None
        self.last_step = plan.total_steps
        if plan.replay:
            self.last_step = min(
                self.last_step, len(plan.replay) * task.steps_per_epoch
            )
        self._start(model)
        self._keeps_best, self._saves_later = copies_fit(bytes_on_device(self.state))
        self._like = jax.eval_shape(lambda: self.state)
        if checkpoints and checkpoints.steps():
            del self.state
            if found := checkpoints.latest(self._like, self._like[:2]):
                self.state, self.history = found[0], History(**found[1])
                say(f"Resuming from step {self.history.step:,}.")
            else:
                self._start(model)

    def _start(self, model: Any) -> None:
        self.stepper, self.state, self.features = Stepper.split(
            model if isinstance(model, nnx.Module) else model(),
            self.task.objective,
            dataclasses.replace(self.plan.optimizer, row_sparse=self.task.row_sparse),
            self.plan.precision,
        )

    def save(self) -> None:
        if not (checkpoints := self.checkpoints):
            return
        history = self.history
        if history.best_step and history.best_step != checkpoints.best_step:
            checkpoints.save_best(history.best_step, self.best)
        checkpoints.save(history.step, self.state, dataclasses.asdict(history))
        if not self._saves_later:
            checkpoints.wait()

    def model(self) -> Model:
        return self.stepper.merge(self.state.params, self.state.buffers, self.features)

    def best_model(self) -> Model:
        """Ends the fit."""
        best = self.best if self.history.best_step else self.state[:2]
        del self.state
        if best is None:
            assert self.checkpoints
            best = self.checkpoints.best(self._like[:2])
        params, buffers = best
        # A step's loss comes before its update, so the last update is yet unchecked.
        if not _is_finite(params):
            raise JaxkgError("The weights diverged. Lower train.learning_rate.")
        return self.stepper.merge(params, buffers, self.features)

    def blocks(self) -> Iterator[tuple[int, float]]:
        """Trains a block at a time, yielding its step count and mean loss."""
        task, history = self.task, self.history
        period = task.refresh_every * task.steps_per_epoch
        while history.step < self.last_step and history.stale < self.plan.patience:
            # Batches are built ahead, so stop where a refresh changes them.
            stop = self.last_step
            if task.refresh:
                stop = min(stop, (history.step // period + 1) * period)
            feed = task.feed(self.model())
            shared = sharding.fed(feed.shared)
            started = time.monotonic()
            for steps, block in _blocks(feed, history.step, stop, task.steps_per_epoch):
                sums = self._run(steps, block, shared)
                history.add(len(steps), sums, time.monotonic() - started)
                if steps.stop % task.steps_per_epoch == 0 or steps.stop == stop:
                    self._end_epoch()
                if task.refresh and steps.stop == stop < self.last_step:
                    self._refresh(task.refresh)
                yield len(steps), sums["loss"] / len(steps)
                if history.stale >= self.plan.patience:
                    break
                started = time.monotonic()

    def _learning_rate(self) -> float:
        if self.plan.replay:
            return self.plan.replay[len(self.history.epochs)]
        halves = self.plan.optimizer.schedule == "plateau"
        return self.plan.learning_rate / 2 ** (self.history.halvings * halves)

    def _run(self, steps: range, block: PyTree, shared: PyTree) -> dict[str, float]:
        hyper = {
            **self.task.hyperparameters,
            "learning_rate": self._learning_rate(),
            "total_steps": float(self.plan.total_steps),  # It may not fit an int32.
        }
        self.state, sums = self.stepper.run(
            self.state, self.features, shared, hyper, block, steps.start, len(steps)
        )
        return {name: float(total) for name, total in jax.device_get(sums).items()}

    def _end_epoch(self) -> None:
        row = self.history.end_epoch(self._learning_rate())
        due = row["epoch"] % self.plan.validate_every == 0
        if self.task.validate and (due or self.history.step == self.last_step):
            measured = self.task.validate(self.model())
            row |= measured
            if self.history.judge(next(iter(measured.values()))):
                self._keep_best()

    def _keep_best(self) -> None:
        self.best = None  # Frees the old copy before the new one is made.
        if self.history.step == self.last_step:
            self.best = self.state[:2]
        elif self._keeps_best or not self.checkpoints:
            self.best = _copy(self.state[:2])
        else:
            self.checkpoints.save_best(self.history.step, self.state[:2])

    def _refresh(self, refresh: Callable[[Model], None]) -> None:
        model = self.model()
        refresh(model)
        self.state = self.state._replace(
            buffers=sharding.placed(self.stepper.buffers(model))
        )


@jax.jit
def _is_finite(tree: PyTree) -> jax.Array:
    return jnp.isfinite(sum(jnp.sum(leaf) for leaf in jax.tree.leaves(tree)))


@jax.jit
def _copy(tree: PyTree) -> PyTree:
    return sharding.pinned(jax.tree.map(jnp.copy, tree))


def spans(start: int, stop: int, length: int, epoch: int) -> Iterator[range]:
    """Cuts steps into runs of at most `length` that never cross an epoch's end."""
    while start < stop:
        end = min(start + length, (start // epoch + 1) * epoch, stop)
        yield range(start, end)
        start = end


def _blocks(feed: Feed, start: int, stop: int, epoch: int) -> Iterator[Any]:
    """Yields runs of steps with their stacked batches, every block of one shape."""
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(feed.batch(start)))
    most = 16 if jax.default_backend() == "cpu" else 64
    length = int(np.clip(_BLOCK_BYTES // max(size, 1), 1, most))

    def block(steps: range) -> tuple[range, PyTree]:
        batches = [feed.batch(step) for step in steps]
        batches += batches[-1:] * (length - len(batches))
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *batches)
        return steps, sharding.fed(stacked, split_axis=1)

    return prefetched(block, spans(start, stop, length, epoch))
