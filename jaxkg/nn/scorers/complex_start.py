"""First weights that make a convolutional scorer act much as ComplEx does.

From random weights it takes many epochs to find that a head's and a relation's
coordinates should multiply. Rectifiers can stand in for a product, since
`relu(h + r) - relu(h - r) - r` is h, clipped to ±r and given r's sign. Only the start
differs: the equations stay, and every weight is trained.
"""

from typing import Any

import numpy as np
from jaxtyping import Array, Int

from jaxkg.errors import JaxkgError
from jaxkg.nn.scorers.convolution import Network

# Each filter's weights on h_a, r_a, h_b and r_b, two neighbouring coordinates.
_FILTERS = np.array(
    [
        *([1, 1, 0, 0], [1, -1, 0, 0]),  # For h_a r_a,
        *([0, 1, 1, 0], [0, -1, 1, 0]),  # h_b r_a,
        *([1, 0, 0, 1], [1, 0, 0, -1]),  # h_a r_b,
        *([0, 1, 0, 0], [0, -1, 0, 0]),  # and r_a alone.
    ],
    np.float32,
)
_LONE = 0.5**0.5  # Batch norm leaves one coordinate this much larger than a sum of two.
_OWN = np.array([1, -1, 0, 0, 0, 0, -_LONE, _LONE], np.float32)
_CROSSED = np.array([0, 0, 1, -1, 1, -1, -_LONE, _LONE], np.float32)
_CROSSED_REST = np.array([0, 0, 0, 0, 0, 0, -_LONE, _LONE], np.float32)


def start_as_complex(
    network: Network,
    coordinates: Int[np.ndarray, "height width planes"],
    taps: list[int],
    order: Int[Array, " dim"] | None = None,
) -> None:
    """Sets the first filters, and the dense layer's weights on them.

    Args:
        coordinates: The image, with i + 1 in the cell of the head's coordinate i and
            zero in the relation's.
        taps: Where a window that begins at h_a holds h_a, r_a, h_b and r_b.
        order: The entities' column for each coordinate, if they are shuffled.
    """
    filters, dense, used = network.filters.kernel, network.dense.kernel, len(_FILTERS)
    (size, channels), dim = filters.shape, dense.shape[1]
    if channels < used or size < 4 or dim % 2:
        raise JaxkgError(
            f"model.start=complex needs at least {used} model.channels, a model.kernel "
            "of at least 2 and an even model.dim."
        )
    filters[...] = filters[...].at[:, :used].set(0).at[taps, :used].set(_FILTERS.T)

    a, b = network.patches(coordinates[None])[:, taps[::2]].T - 1
    places = np.flatnonzero((a >= 0) & ((b >= 0) | (a == dim - 1)))
    a, apart = a[places], (b - a)[places[0]]
    # Coordinate a is a real part, and a + apart its imaginary part, or the reverse.
    is_real = a // apart % 2 == 0
    weights = 0.1 * dense[...].reshape(-1, channels, dim)
    for chosen, outputs, terms in (
        (is_real, a, _OWN),
        (is_real, a + apart, _CROSSED),
        (~is_real, a - apart, -_OWN),
        (~is_real, a, _CROSSED_REST),
    ):
        columns = outputs[chosen] if order is None else order[outputs[chosen]]
        weights = weights.at[places[chosen], :used, columns].add(terms)
    dense[...] = weights.reshape(dense.shape)
    # The last rectifier then lets nearly everything through.
    norm: Any = network.hidden_norm
    norm.scale[...] *= 0.3
    norm.bias[...] += 0.5
