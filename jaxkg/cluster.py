"""One job in many processes, through `jax.distributed`.

Every process runs the same code, so each must call these functions in the same order.
With one process they cost nothing.
"""

import json
import os
import socket
import sys
import threading
import zlib
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxkg import progress
from jaxkg.errors import JaxkgError

_LOOPBACK = ("localhost", "127.0.0.1")
_SILENCE_SECONDS = 40  # A process that is silent for this long ends the job.
# A lost peer has no error type of its own: XLA's message names one of these.
_LOSS_SIGNS = ("Gloo", "NCCL", "UNAVAILABLE", "DEADLINE_EXCEEDED")
processes_on_host = 1  # They share its memory. `join` counts them.


def join(
    coordinator: str | None = None,
    processes: int | None = None,
    process_id: int | None = None,
    *,
    cluster: bool = False,
) -> None:
    """Joins the job's other processes. Call it before anything else uses JAX.

    Args:
        coordinator: HOST:PORT of process 0, which listens there.
        cluster: Ask Slurm, Kubernetes, MPI or the TPU's metadata for what is not given.
    """
    global processes_on_host
    host, _, port = (coordinator or "").rpartition(":")
    if coordinator is not None and not (host and port.isdigit()):
        raise JaxkgError(f"--coordinator must be HOST:PORT, not {coordinator!r}.")
    if not cluster and None in (coordinator, processes, process_id):
        raise JaxkgError(
            "Give all of --coordinator, --processes and --process_id, or let "
            "--cluster find them."
        )
    # Training handles SIGTERM itself; this service would swallow it everywhere else.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            local_device_ids=[] if cluster and _has_host_to_itself() else None,
            cluster_detection_method=None if cluster else "deactivate",
            coordinator_bind_address=coordinator if host in _LOOPBACK else None,
            heartbeat_timeout_seconds=_SILENCE_SECONDS,
        )
    except ValueError as error:
        hint = "Check --coordinator, --processes and --process_id."
        if cluster and "KUBERNETES_SERVICE_HOST" in os.environ:
            hint += " To find them on Kubernetes, install jaxkg's `k8s` extra."
        raise JaxkgError(f"Cannot join the other processes: {error} {hint}") from None
    if host in _LOOPBACK:
        _keep_collectives_on_loopback()
    progress.silent = not is_first()
    name = np.uint32(zlib.crc32(socket.gethostname().encode()))
    processes_on_host = int(np.sum(multihost_utils.process_allgather(name) == name))


def _has_host_to_itself() -> bool:
    """Then it should use every GPU, where JAX would give a Slurm or MPI task one."""
    variable = os.environ.get
    tasks, nodes = variable("SLURM_NTASKS"), variable("SLURM_STEP_NUM_NODES", "")
    on_host = variable("OMPI_COMM_WORLD_LOCAL_SIZE")
    is_alone = on_host == "1" if on_host else tasks == nodes
    return is_alone and not variable("JAX_LOCAL_DEVICE_IDS")


def _keep_collectives_on_loopback() -> None:
    """Gloo would listen at the host's own name. JAX has no public setting for it."""
    from jax._src import distributed, xla_bridge
    from jax.extend.backend import register_backend_factory
    from jaxlib import _jax

    collectives = _jax.make_gloo_tcp_collectives(
        distributed.global_state.client, hostname="127.0.0.1"
    )
    register_backend_factory(
        "cpu", lambda: xla_bridge.make_cpu_client(collectives), fail_quietly=False
    )


def is_first() -> bool:
    """Whether this is the process that writes logs and results."""
    return jax.process_index() == 0


def anywhere(*flags: bool) -> list[bool]:
    """For each flag, whether any process has it. It also waits for them all."""
    if jax.process_count() == 1:
        return list(flags)
    return multihost_utils.process_allgather(np.array(flags)).any(axis=0).tolist()


def meet() -> None:
    """Waits for every process."""
    anywhere(True)


def from_first(value: Any) -> Any:
    """The first process's `value`, which JSON must be able to hold."""
    if jax.process_count() == 1:
        return value
    text = np.frombuffer(json.dumps(value).encode(), np.uint8)
    length = int(multihost_utils.broadcast_one_to_all(np.int32(len(text))))
    sent = multihost_utils.broadcast_one_to_all(np.resize(text, length))
    return json.loads(sent.astype(np.uint8).tobytes())


def shared_out(work: Callable[[slice], tuple], count: int) -> tuple:
    """`work` on all of `count` rows, of which each process does an equal share."""
    if (processes := jax.process_count()) == 1 or count < processes:
        return work(slice(count))
    share = -(-count // processes)
    starts = np.minimum(share * np.arange(processes), count - share)  # May overlap.
    start = starts[jax.process_index()]
    parts = multihost_utils.process_allgather(work(slice(start, start + share)))
    rows = np.unique(starts[:, None] + np.arange(share), return_index=True)[1]
    return tuple(np.concatenate(part)[rows] for part in parts)


def is_loss_of_contact(error: BaseException) -> bool:
    return jax.process_count() > 1 and any(s in str(error) for s in _LOSS_SIGNS)


def abandon(status: int) -> NoReturn:
    """Exits after a failure, without waiting long for processes that may not know."""
    sys.stderr.flush()
    leaving = threading.Thread(target=jax.distributed.shutdown, daemon=True)
    leaving.start()
    leaving.join(3)
    os._exit(status)
