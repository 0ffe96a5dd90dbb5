"""Conv-TransE (Shang et al., 2019, https://arxiv.org/abs/1811.04441)."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from jaxkg.nn.scorers.base import Queries, Relations, Scorer, Vectors
from jaxkg.nn.scorers.complex_start import start_as_complex
from jaxkg.nn.scorers.convolution import Network


class Permutation(nnx.Variable):
    """Saved with the weights, never trained."""


class ConvTransE(Scorer):
    """Filters along h and r side by side, a dense layer, and a dot with t.

    With `shuffle`, as in InductivE, one fixed permutation reorders the coordinates
    of both h and r first.
    """

    def __init__(
        self,
        dim: int,
        *,
        channels: int = 50,
        kernel: int = 3,
        shuffle: bool = False,
        centred: bool = False,
        start: str = "random",
        input_dropout: float = 0.2,
        feature_dropout: float = 0.2,
        hidden_dropout: float = 0.2,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(dim, rngs=rngs)
        self.order = (
            Permutation(jax.random.permutation(rngs.params(), dim)) if shuffle else None
        )
        self.network = Network(
            (1, dim, 2),
            (1, kernel),
            channels,
            dim,
            padding=kernel - 1,
            dropouts=(input_dropout, feature_dropout, hidden_dropout),
            drop_channels=False,
            centred=centred,
            rngs=rngs,
        )
        if start == "complex":
            cells = np.outer(np.arange(1, dim + 1), [1, 0])[None]
            order = None if self.order is None else self.order[...]
            start_as_complex(self.network, cells, [0, 1, 2, 3], order)

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        both = jnp.stack([heads, relations], axis=-1)
        if self.order is not None:
            both = both[:, self.order[...]]
        return self.network(both[:, None])
