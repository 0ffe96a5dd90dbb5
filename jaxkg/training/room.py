"""How much memory there is, and whether spare copies of the training state fit it."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import jax
from jaxtyping import PyTree

from jaxkg import cluster

SYSTEM_ROOT = Path("/")
# Copies are kept if memory is this many times the state: together they may take half,
# and the graph and a step need the rest. A CPU holds both copies in the one memory.
_ON_CPU, _ON_ACCELERATOR = 6, 3


def host_bytes() -> float:
    """This process's share of its host's memory, or of a container's or Slurm job's."""
    if not hasattr(os, "sysconf"):  # Windows.
        return math.inf
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *_cgroup_limits()]) / cluster.processes_on_host


def _cgroup_limits() -> Iterator[int]:
    """Of this process's Linux control group and each above it, in version 2 or 1."""
    for line in _lines("proc/self/cgroup"):
        _, controllers, group = line.split(":", 2)
        for path in (Path(group), *Path(group).parents):
            if not controllers:
                limits = _lines(f"sys/fs/cgroup{path}/memory.max")
            elif "memory" in controllers.split(","):
                limits = _lines(f"sys/fs/cgroup/memory{path}/memory.limit_in_bytes")
            else:
                break
            yield from map(int, filter(str.isdigit, limits))


def _lines(name: str) -> list[str]:
    path = SYSTEM_ROOT / name
    return path.read_text().splitlines() if os.access(path, os.R_OK) else []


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
