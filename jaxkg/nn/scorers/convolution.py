"""The network that ConvE and Conv-TransE share."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Shaped

from jaxkg.nn.dropout import Dropout
from jaxkg.nn.products import Linear
from jaxkg.nn.scorers.base import Queries

MOMENTUM = 0.9
_ROW = 16  # The most numbers in a row of patches set side by side.


class Filters(nnx.Module):
    """A convolution and its batch norm, as one matrix product over patches.

    The filters are linear, so their outputs' mean and variance follow from the
    patches' mean and covariance. That spares every pass over the far larger feature
    maps which a separate batch norm would make, forward and backward.
    """

    def __init__(self, size: int, channels: int, *, rngs: nnx.Rngs) -> None:
        init = nnx.initializers.lecun_normal()
        self.kernel = nnx.Param(init(rngs.params(), (size, channels)))
        self.scale = nnx.Param(jnp.ones(channels))
        self.bias = nnx.Param(jnp.zeros(channels))
        self.mean = nnx.BatchStat(jnp.zeros(channels))
        self.var = nnx.BatchStat(jnp.ones(channels))
        self.use_running_average = False

    def __call__(
        self, patches: Float[Array, "places size"]
    ) -> Float[Array, "places channels"]:
        kernel = self.kernel[...]
        mean, var = self.mean[...], self.var[...]
        # Several patches share a row, since a CPU is slow on very narrow matrices.
        size = len(kernel)
        abreast = math.gcd(len(patches), 2 ** (_ROW // size).bit_length() // 2 or 1)
        rows = patches.reshape(-1, abreast * size)
        if not self.use_running_average:
            centre = jnp.mean(rows, axis=0).reshape(abreast, size).mean(axis=0)
            moved = rows - jnp.tile(centre, abreast)
            products = (moved.T @ moved).reshape(abreast, size, abreast, size)
            covariance = jnp.trace(products, axis1=0, axis2=2) / len(patches)
            mean = centre @ kernel
            var = jax.nn.relu(jnp.sum(kernel * (covariance @ kernel), axis=0))
            _follow(self.mean, mean)
            _follow(self.var, var)
        scale = self.scale[...] * jax.lax.rsqrt(var + 1e-5)
        maps = rows @ jnp.kron(jnp.eye(abreast), kernel * scale)
        maps += jnp.tile(self.bias[...] - mean * scale, abreast)
        return maps.reshape(len(patches), -1)


class Centre(nnx.Module):
    """Takes the mean query from each query.

    Rectified queries share a large mean, through which any step of an entity's vector
    moves all of its scores at once. That noise forces a low rate. With an entity bias
    the model is the same either way, since the bias can hold what the mean adds.
    """

    def __init__(self, dim: int) -> None:
        self.mean = nnx.BatchStat(jnp.zeros(dim))
        self.use_running_average = False

    def __call__(self, queries: Queries) -> Queries:
        if self.use_running_average:
            return queries - self.mean[...]
        mean = jnp.mean(queries, axis=0)
        _follow(self.mean, mean)
        return queries - mean


def _follow(running: nnx.BatchStat, value: Array) -> None:
    running[...] += (1 - MOMENTUM) * (jax.lax.stop_gradient(value) - running[...])


class Network(nnx.Module):
    """Image → filters → dense layer, each with batch norm and dropout."""

    def __init__(
        self,
        image: tuple[int, int, int],
        window: tuple[int, int],
        channels: int,
        dim: int,
        *,
        padding: int,
        dropouts: tuple[float, float, float],
        drop_channels: bool,
        centred: bool,
        rngs: nnx.Rngs,
    ) -> None:
        height, width, planes = image
        self.window, self.padding = window, padding
        self.places = (height - window[0] + 1, width + padding - window[1] + 1)
        self.input_norm = nnx.BatchNorm(planes, momentum=MOMENTUM, rngs=rngs)
        self.input_dropout = Dropout(dropouts[0], rngs=rngs)
        self.filters = Filters(window[0] * window[1] * planes, channels, rngs=rngs)
        self.feature_dropout = Dropout(
            dropouts[1], broadcast_dims=(1,) if drop_channels else (), rngs=rngs
        )
        features = self.places[0] * self.places[1] * channels
        self.dense = Linear(features, dim, rngs=rngs)
        self.hidden_dropout = Dropout(dropouts[2], rngs=rngs)
        self.hidden_norm = nnx.BatchNorm(dim, momentum=MOMENTUM, rngs=rngs)
        self.centre = Centre(dim) if centred else None

    def __call__(self, images: Float[Array, "batch height width planes"]) -> Queries:
        batch = len(images)
        maps = self.filters(self.patches(self.input_dropout(self.input_norm(images))))
        maps = jax.nn.relu(maps).reshape(batch, -1, maps.shape[1])
        hidden = self.dense(self.feature_dropout(maps).reshape(batch, -1))
        queries = jax.nn.relu(self.hidden_norm(self.hidden_dropout(hidden)))
        return queries if self.centre is None else self.centre(queries)

    def patches(
        self, images: Shaped[Any, "batch height width planes"]
    ) -> Shaped[Any, "places size"]:
        """What each window holds. NumPy or JAX can run it."""
        arrays = images.__array_namespace__()
        sides = (self.padding // 2, self.padding - self.padding // 2)
        images = arrays.pad(images, [(0, 0), (0, 0), sides, (0, 0)])
        rows, columns = self.places
        taps = [
            images[:, i : i + rows, j : j + columns]
            for i in range(self.window[0])
            for j in range(self.window[1])
        ]
        return arrays.concatenate(taps, axis=-1).reshape(
            len(images) * rows * columns, -1
        )
