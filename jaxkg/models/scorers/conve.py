"""ConvE (Dettmers et al., 2018, https://arxiv.org/abs/1707.01476)."""

import jax.numpy as jnp
from flax import nnx

from jaxkg.errors import JaxkgError
from jaxkg.models.scorers.base import Queries, Relations, Scorer, Vectors
from jaxkg.models.scorers.convolution import Network


class ConvE(Scorer):
    """Square filters over an image of h above r, a dense layer, and a dot with t.

    With `interleave`, as in CompGCN, the coordinates of h and r alternate.
    """

    dim_multiple = 4

    def __init__(
        self,
        dim: int,
        *,
        channels: int = 32,
        kernel: int = 3,
        interleave: bool = False,
        input_dropout: float = 0.2,
        feature_dropout: float = 0.2,
        hidden_dropout: float = 0.3,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(dim, rngs=rngs)
        self.interleave = interleave
        # Stacked, each vector fills whole rows: 20 x 10 at dim 200. Interleaved, the
        # two fill one grid: 20 x 20.
        size = 2 * dim if interleave else dim
        width = max(w for w in range(1, size + 1) if size % w == 0 and w * w <= size)
        if not 1 <= kernel <= width:
            raise JaxkgError(
                f"model.kernel is {kernel}, but at model.dim={dim} ConvE's image is "
                f"{width} wide. Use a kernel from 1 to {width}, or a dim such as "
                f"{max(200, 4 * kernel**2)}."
            )
        self.image = (2 * dim // width, width, 1)
        self.network = Network(
            self.image,
            (kernel, kernel),
            channels,
            dim,
            padding=0,
            dropouts=(input_dropout, feature_dropout, hidden_dropout),
            drop_channels=True,
            rngs=rngs,
        )

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        both = jnp.stack([heads, relations], axis=2 if self.interleave else 1)
        return self.network(both.reshape(-1, *self.image))
