"""HAKE (Zhang et al., 2020, https://arxiv.org/abs/1911.09419)."""

import math

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from jaxkg.nn.scorers.base import Queries, Relations, Vectors
from jaxkg.nn.scorers.distance import DistanceScorer, Pairs


class Hake(DistanceScorer):
    """`margin - λm ‖hm (|rm| + b) - tm (1 - b)‖₂ - λp sum |sin((hp + rp - tp) / 2)|`.

    An entity holds its moduli, then its phases; a relation holds moduli, phases and
    the bias b, which is clipped to `[-|rm|, 1]`. Both λ are trained, from
    `modulus_weight` and from `phase_weight` times the initial range.

    `encoded` says that entities come from an encoder. A turn of their phases then
    spans -1 to 1, as the narrow initial range would wrap them dozens of times.
    """

    dim_multiple = 2

    def __init__(
        self,
        dim: int,
        *,
        margin: float = 9.0,
        modulus_weight: float = 1.0,
        phase_weight: float = 0.5,
        encoded: bool = False,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(dim, margin=margin, rngs=rngs)
        self.encoded = encoded
        self.modulus_weight = nnx.Param(jnp.float32(modulus_weight))
        self.phase_weight = nnx.Param(jnp.float32(phase_weight * self.init_range))

    @property
    def relation_dim(self) -> int:
        return self.dim // 2 * 3

    def init_relations(
        self, key: Array, count: int
    ) -> Float[Array, "count relation_dim"]:
        phases = super().init_relations(key, count)[:, : self.dim // 2]
        return jnp.hstack([jnp.ones_like(phases), phases, jnp.zeros_like(phases)])

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        moduli, phases = self._polar(heads)
        head_scales, turns, tail_scales = self._scales_and_turns(relations)
        return jnp.hstack([moduli * head_scales, tail_scales, phases + turns])

    def head_query(self, tails: Vectors, relations: Relations) -> Queries:
        moduli, phases = self._polar(tails)
        head_scales, turns, tail_scales = self._scales_and_turns(relations)
        return jnp.hstack([moduli * tail_scales, head_scales, phases - turns])

    def distance(self, pairs: Pairs, queries: Queries, candidates: Array) -> Array:
        targets, scales, query_phases = jnp.split(queries, 3, axis=-1)
        moduli, phases = self._polar(candidates)
        # sin(x - y), expanded so that no sine is taken per pair.
        angular = pairs.sum(
            lambda sin_x, cos_x, sin_y, cos_y: jnp.abs(sin_x * cos_y - cos_x * sin_y),
            _sine_and_cosine(query_phases / 2),
            _sine_and_cosine(phases / 2),
        )
        radial = pairs.euclidean(targets, moduli, scales)
        return self.modulus_weight[...] * radial + self.phase_weight[...] * angular

    def _polar(self, entities: Vectors) -> tuple[Array, Array]:
        moduli, phases = jnp.split(entities, 2, axis=-1)
        return moduli, jnp.pi * phases if self.encoded else self.angles(phases)

    def _scales_and_turns(self, relations: Relations) -> tuple[Array, Array, Array]:
        moduli, turns, bias = jnp.split(relations, 3, axis=-1)
        bias = jnp.clip(bias, -jnp.abs(moduli), 1)
        return jnp.abs(moduli) + bias, self.angles(turns), 1 - bias


def _sine_and_cosine(angles: Array) -> Float[Array, "rows 2 width"]:
    """Both up to one shared sign, which HAKE's absolute value ignores.

    The Taylor series is exact to float32 within a quarter turn, and unlike `jnp.sin`
    it is vectorised on a CPU.
    """
    x = angles - jnp.pi * jnp.round(angles / jnp.pi)
    sine = cosine = jnp.zeros_like(x)
    for power in range(12, -1, -2):
        sine = 1 / math.factorial(power + 1) - x * x * sine
        cosine = 1 / math.factorial(power) - x * x * cosine
    return jnp.stack([x * sine, cosine], axis=1)
