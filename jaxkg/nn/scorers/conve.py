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
        height: int | None = None,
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
        self.image = (*_image_shape(dim, kernel, interleave, height), 1)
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
            self._start_as_complex(kernel)

    def _start_as_complex(self, kernel: int) -> None:
        cells = np.outer(np.arange(1, self.dim + 1), [1, 0])
        if self.interleave and self.image[1] % 2 == 0:
            taps = [0, 1, kernel, kernel + 1]
        elif not self.interleave and self.image[0] == 2:
            cells, taps = cells.T, [0, kernel, 1, kernel + 1]
        else:
            raise JaxkgError(
                "model.start=complex needs h beside r in every window: model.height=2, "
                "or model.interleave with an image of even width, as at model.dim=128."
            )
        start_as_complex(self.network, cells.reshape(self.image), taps)

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        both = jnp.stack([heads, relations], axis=2 if self.interleave else 1)
        return self.network(both.reshape(-1, *self.image))


def _image_shape(
    dim: int, kernel: int, interleave: bool, height: int | None
) -> tuple[int, int]:
    """A grid of that height, or else the squarest that the kernel fits.

    Stacked, each vector has its own grid: two of 20 × 10 at dim 200. Interleaved,
    they share one of 20 × 20.
    """
    size = 2 * dim if interleave else dim
    widths = [w for w in range(kernel, 2 * dim // kernel + 1) if size % w == 0]
    if height:
        if not (widths := [w for w in widths if w * height == 2 * dim]):
            raise JaxkgError(
                f"ConvE cannot lay two vectors of model.dim={dim} out in "
                f"model.height={height} rows that a kernel of {kernel} fits."
            )
    elif not widths:
        step = ConvE.dim_multiple * kernel
        fitting = math.ceil(max(dim, kernel**2 / 2) / step) * step
        raise JaxkgError(
            f"ConvE cannot lay model.dim={dim} out as an image that a kernel of "
            f"{kernel} fits. Lower model.kernel, or use model.dim={fitting}."
        )
    width = min(widths, key=lambda w: (w * w > size, abs(w * w - size)))
    return 2 * dim // width, width
