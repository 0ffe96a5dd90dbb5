"""How much memory there is, and whether spare copies of the training state fit it."""

import math
import os
from pathlib import Path

import jax
from jaxtyping import PyTree

from jaxkg import cluster

# A container's limit, under version 2 or 1 of Linux's control groups.
_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# The state and its copies may take half of a memory; the graph and a step need the
# rest. On a CPU, both kinds of copy lie in the state's own memory.
_ON_CPU, _ON_ACCELERATOR = 6, 3


def host_bytes() -> float:
    if not hasattr(os, "sysconf"):  # Windows.
        return math.inf
    limits = (path.read_text().strip() for path in map(Path, _LIMITS) if path.exists())
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *(int(limit) for limit in limits if limit.isdigit())])


def device_bytes() -> float:
    """Of one device. CPU devices share the host's."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return limit or host_bytes() / jax.local_device_count()


def copies_fit(state_bytes: float) -> tuple[bool, bool]:
    """Whether a device has room for the best weights, and the host for a snapshot."""
    times = _ON_CPU if jax.default_backend() == "cpu" else _ON_ACCELERATOR
    needed = times * state_bytes
    on_device, on_host = cluster.anywhere(
        needed > device_bytes(), needed * jax.local_device_count() > host_bytes()
    )
    return not on_device, not on_host


def bytes_on_device(tree: PyTree) -> int:
    return sum(
        math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize
        for leaf in jax.tree.leaves(tree)
    )
