"""ConvE (Dettmers et al., 2018, https://arxiv.org/abs/1707.01476)."""

import math

import jax.numpy as jnp
import numpy as np
from flax import nnx

from jaxkg.errors import JaxkgError
from jaxkg.nn.scorers.base import Queries, Relations, Scorer, Vectors
from jaxkg.nn.scorers.complex_start import start_as_complex
from jaxkg.nn.scorers.convolution import Network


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
        centred: bool = False,
        start: str = "random",
        input_dropout: float = 0.2,
        feature_dropout: float = 0.2,
        hidden_dropout: float = 0.3,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(dim, rngs=rngs)
        self.interleave = interleave
        self.image = (*_image_shape(dim, kernel, interleave), 1)
        self.network = Network(
            self.image,
            (kernel, kernel),
            channels,
            dim,
            padding=0,
            dropouts=(input_dropout, feature_dropout, hidden_dropout),
            drop_channels=True,
            centred=centred,
            rngs=rngs,
        )
        if start == "complex":
            if not interleave or self.image[1] % 2:
                raise JaxkgError(
                    "model.start=complex needs model.interleave, and a model.dim whose "
                    "image has an even width, such as 128 or 200."
                )
            cells = np.outer(np.arange(1, dim + 1), [1, 0]).reshape(self.image)
            start_as_complex(self.network, cells, [0, 1, kernel, kernel + 1])

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        both = jnp.stack([heads, relations], axis=2 if self.interleave else 1)
        return self.network(both.reshape(-1, *self.image))


def _image_shape(dim: int, kernel: int, interleave: bool) -> tuple[int, int]:
    """The squarest grid that the kernel fits, tall if possible.

    Stacked, each vector has its own grid: two of 20 × 10 at dim 200. Interleaved,
    they share one of 20 × 20.
    """
    size = 2 * dim if interleave else dim
    widths = [w for w in range(kernel, 2 * dim // kernel + 1) if size % w == 0]
    if not widths:
        step = ConvE.dim_multiple * kernel
        fitting = math.ceil(max(dim, kernel**2 / 2) / step) * step
        raise JaxkgError(
            f"ConvE cannot lay model.dim={dim} out as an image that a kernel of "
            f"{kernel} fits. Lower model.kernel, or use model.dim={fitting}."
        )
    width = min(widths, key=lambda w: (w * w > size, abs(w * w - size)))
    return 2 * dim // width, width
