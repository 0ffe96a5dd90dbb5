"""The one compiled training step, run many times a call."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PyTree

from jaxkg import sharding
from jaxkg.nn.tables import EntityFeatures
from jaxkg.training.optimizers import Optimizer
from jaxkg.training.sparse_rows import gather_rows, scatter_rows

Measurements = dict[str, Float[Array, ""]]
# Numbers that may change without a new compilation: rates and the weights of terms.
# The step adds "progress", the share of the run that is done.
# "rate_shares", if given, is a tree like the parameters: each one's share of the rate.
Hyperparameters = dict[str, Any]
# (model, batch, what all batches share, hyperparameters) -> (loss, measurements).
# Objectives that compare equal share one compilation.
Objective = Callable[
    [Any, Any, Any, Hyperparameters], tuple[Float[Array, ""], Measurements]
]


class State(NamedTuple):
    """All that a step changes."""

    params: nnx.State
    buffers: nnx.State  # Batch statistics and random streams.
    optimizer: PyTree


@dataclass(frozen=True)
class Stepper:
    """The static side of training. Equal steppers share one compilation."""

    graphdef: nnx.GraphDef
    objective: Objective
    optimizer: Optimizer
    precision: str

    @classmethod
    def split(
        cls,
        model: nnx.Module,
        objective: Objective,
        optimizer: Optimizer,
        precision: str,
    ) -> tuple["Stepper", State, nnx.State]:
        """The stepper, its first state, and the features that no step changes.

        Steps consume the model's arrays, so use only merged models afterwards.
        """
        model.train()
        parts: Any = nnx.split(model, nnx.Param, EntityFeatures, ...)
        graphdef, (params, features, buffers) = parts[0], sharding.placed(parts[1:])
        state = State(params, buffers, _first_optimizer_state(optimizer, params))
        return cls(graphdef, objective, optimizer, precision), state, features

    def merge(self, params: nnx.State, buffers: nnx.State, features: nnx.State) -> Any:
        """The model, set for inference."""
        model = nnx.merge(self.graphdef, params, features, buffers, copy=True)
        model.eval()
        return model

    @staticmethod
    def buffers(model: nnx.Module) -> nnx.State:
        return nnx.state(model, nnx.Not(nnx.Any(nnx.Param, EntityFeatures)))

    @functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
    def run(
        self,
        state: State,
        features: nnx.State,
        shared: PyTree,
        hyper: Hyperparameters,
        block: PyTree,
        first_step: int,
        count: int,
    ) -> tuple[State, Measurements]:
        """Takes a step on each of a block's first `count` batches; sums what they say.

        `count` is traced, so the short block at an epoch's end compiles nothing new.
        """

        @jax.jit  # One trace serves both the shapes below and the loop.
        def step(state: State, index: Array) -> tuple[State, Measurements]:
            batch = sharding.shared_out(jax.tree.map(lambda x: x[index], block))
            number, total = first_step + index, hyper["total_steps"]
            rate = self.optimizer.rate_share(number, total) * hyper["learning_rate"]
            ids = getattr(batch, "entities", None)
            rows, feature_rows, own = gather_rows((state, features, hyper), ids)
            own["progress"] = number / total
            rows, measured = self._step(rows, feature_rows, batch, shared, own, rate)
            return sharding.pinned((scatter_rows(state, rows, ids), measured))

        def body(index: Array, carry: tuple[State, Measurements]) -> Any:
            state, measured = step(carry[0], index)
            return state, jax.tree.map(jnp.add, carry[1], measured)

        shapes = jax.eval_shape(step, state, jnp.int32(0))[1]
        zeros = jax.tree.map(jnp.zeros_like, shapes)
        return jax.lax.fori_loop(jnp.int32(0), jnp.int32(count), body, (state, zeros))

    def _step(
        self,
        state: State,
        features: nnx.State,
        batch: Any,
        shared: PyTree,
        hyper: Hyperparameters,
        rate: Array,
    ) -> tuple[State, Measurements]:
        def loss_of(params: nnx.State) -> tuple[Array, Any]:
            model = nnx.merge(self.graphdef, params, features, state.buffers, copy=True)
            loss, measured = self.objective(model, batch, shared, hyper)
            return loss, (self.buffers(model), {"loss": loss, **measured})

        with jax.default_matmul_precision(_matmul_precision(self.precision)):
            grads, (buffers, measured) = jax.grad(loss_of, has_aux=True)(state.params)
        updates, optimizer = self.optimizer.direction().update(
            grads, state.optimizer, state.params
        )
        if "rate_shares" in hyper:
            updates = jax.tree.map(jnp.multiply, updates, hyper["rate_shares"])
        params = jax.tree.map(lambda p, u: p - rate * u, state.params, updates)
        return State(params, buffers, optimizer), measured


@functools.partial(jax.jit, static_argnums=0)
def _first_optimizer_state(optimizer: Optimizer, params: nnx.State) -> PyTree:
    return sharding.pinned(optimizer.direction().init(params))


def _matmul_precision(precision: str) -> str:
    # On a CPU only the products that go through `jaxkg.nn.products` heed it.
    if precision == "float32":
        return "float32"
    return "BF16_BF16_F32" if jax.default_backend() == "gpu" else "bfloat16"
