"""What a job will need in memory, and running out as a message that names settings."""

import contextlib
from collections.abc import Iterator

import jax

from jaxkg import sharding
from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset
from jaxkg.errors import JaxkgError
from jaxkg.progress import say
from jaxkg.training.room import copies_fit, device_bytes, host_bytes

_COPIES = {"sgd": 1, "adagrad": 2, "adam": 3}  # Of a table, with its optimiser state.
# Host bytes for each triple and entity: the graph and its indexes, as measured.
_TRIPLE, _TRIPLE_FOR_SYMCL, _TRIPLE_FOR_ENCODER, _ENTITY = 64, 64, 150, 100
_LIBRARIES = 2**29


def announce_memory(settings: Settings, dataset: Dataset) -> None:
    """States what training a link predictor will take, or refuses it."""
    train, dim, entities = settings.train, settings.model.dim, len(dataset.entities)
    assert dim and train.batch_size
    is_learned = not settings.text.model or settings.model.text == "joined"
    copies = _COPIES[train.optimizer] if is_learned else 1
    rows = -(-entities // sharding.parts(entities))
    require_room(settings, rows * copies)

    table = 4 * rows * dim
    on_device = table * copies
    keeps_best, saves_later = copies_fit(on_device)
    on_device += table * (keeps_best and is_learned)
    sampled = train.regime in ("shared", "sampled")
    compared = train.negatives or 0 if sampled else entities
    logits = 4 * train.batch_size * compared // jax.device_count()
    if not sampled:
        _require(f"train.regime={train.regime}", on_device + logits, "Use shared")
    # A step without a list of rows also has every entity's vector and gradient.
    on_device += 3 * logits + 8 * entities * dim * (not sampled)

    each = _TRIPLE + _TRIPLE_FOR_SYMCL * bool(settings.symcl.weight)
    each += _TRIPLE_FOR_ENCODER * (settings.graph.encoder not in ("none", "mlp"))
    on_host = _LIBRARIES + each * len(dataset.train) + _ENTITY * entities
    on_cpu = jax.default_backend() == "cpu"
    if (least := on_host + on_cpu * table * copies) > host_bytes():
        mends = ["lower model.dim"] * on_cpu
        mends += ["set symcl.weight=0"] * bool(settings.symcl.weight)
        raise JaxkgError(
            f"This graph needs about {_share(least, host_bytes())} on each host. "
            f"Use a larger machine{''.join(f', or {mend}' for mend in mends)}."
        )
    # A snapshot of the state; or, for a moment on resuming, a second table.
    on_host += table * jax.local_device_count() * (copies if saves_later else 1)
    if on_cpu:
        on_host += on_device * jax.local_device_count()
        need = _share(on_host, host_bytes())
    else:
        need = f"{_share(on_device, device_bytes())} on each device, and "
        need += f"{_share(on_host, host_bytes())} on each host"
    is_plain = settings.graph.encoder == "none" and not settings.text.model
    say(f"Memory: about {need}{'' if is_plain else ', plus the encoder'}.")


def _share(needed: float, room: float) -> str:
    return f"{needed / 2**30:,.1f} of {room / 2**30:,.1f} GiB"


def require_room(settings: Settings, vectors: int) -> None:
    """Refuses what plainly cannot fit. Each size is a floor, not an estimate.

    Args:
        vectors: How many of `model.dim` numbers the model must hold on each device.
    """
    train, dim = settings.train, settings.model.dim or 0
    batch = train.batch_size or 0
    negatives = (train.negatives or 0) * (train.regime == "sampled")
    floors = {
        f"model.dim={dim}": 4 * vectors * dim,
        f"train.batch_size={batch}": batch * max(2 * dim, 16),
        f"train.negatives={negatives}": 4 * batch * negatives,
    }
    for setting, size in floors.items():
        _require(setting, size, "Lower it")


def _require(setting: str, size: int, mend: str) -> None:
    if size > (room := device_bytes()):
        raise JaxkgError(
            f"{setting} needs at least {size / 2**30:,.1f} GiB of memory, and this "
            f"device has {room / 2**30:,.1f} GiB. {mend}, or use more devices."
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
