"""Running out of memory, as a message that names the settings to lower."""

import contextlib
import math
import os
from collections.abc import Iterator

import jax

from jaxkg.config.settings import Settings
from jaxkg.errors import JaxkgError


def require_room(settings: Settings, vectors: int) -> None:
    """Refuses what plainly cannot fit. Each size is a floor, not an estimate.

    Args:
        vectors: How many of `model.dim` numbers the model must hold at once.
    """
    train, dim = settings.train, settings.model.dim or 0
    batch = train.batch_size or 0
    negatives = (train.negatives or 0) * (train.regime == "sampled")
    floors = {
        f"model.dim={dim}": 4 * vectors * dim,
        f"train.batch_size={batch}": batch * max(2 * dim, 16),
        f"train.negatives={negatives}": 4 * batch * negatives,
    }
    room = _device_bytes()
    for setting, size in floors.items():
        if size > room:
            raise JaxkgError(
                f"{setting} needs at least {size / 2**30:,.1f} GiB of memory, and this "
                f"device has {room / 2**30:,.1f} GiB. Lower it."
            )


@contextlib.contextmanager
def naming_exhaustion(settings: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError, ValueError) as error:
        # Outside a compiled function, JAX reports it as a ValueError.
        signs = ("RESOURCE_EXHAUSTED", "Out of memory")
        exhausted = isinstance(error, MemoryError) or any(
            s in str(error) for s in signs
        )
        if not exhausted or isinstance(error, JaxkgError):
            raise
        raise JaxkgError(f"Out of memory. Lower {settings}.") from error


def _device_bytes() -> float:
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    if not hasattr(os, "sysconf"):  # Windows.
        return math.inf
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
