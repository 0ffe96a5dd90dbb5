"""What this process computes on."""

import os
import platform
from pathlib import Path

import jax


def hardware() -> str:
    """Such as "2 × AMD EPYC core" or "1 × NVIDIA H100"."""
    device = jax.devices()[0]
    if device.platform != "cpu":
        return f"{jax.device_count()} × {device.device_kind}"
    usable = getattr(os, "sched_getaffinity", None)  # Linux has it.
    cores = len(usable(0)) if usable else os.cpu_count()
    name = _processor().get("model name", platform.machine())
    return f"{cores} × {name} core" + " with BF16" * (fastest_precision() == "bfloat16")


def fastest_precision() -> str:
    """bfloat16 where the hardware multiplies it natively; elsewhere it is slower."""
    device = jax.devices()[0]
    if device.platform == "cpu":
        native = "avx512_bf16" in _processor().get("flags", "")
    else:
        # NVIDIA's cards have it from compute capability 8; TPUs and AMD's have it.
        capability = str(getattr(device, "compute_capability", ""))
        native = not capability.startswith(("5.", "6.", "7."))
    return "bfloat16" if native else "float32"


def _processor() -> dict[str, str]:
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    fields = (line.partition(":") for line in lines)
    return {name.strip(): value.strip() for name, _, value in fields}
