"""Loops that Numba compiles, on first use.

Compiling counts toward a cold run's time, and grows with every statement. So a kernel
allocates nothing, calls no other kernel, and always gets the same types.
"""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float32

from jaxkg.cache import cache_folder

Floats = Float32[np.ndarray, "..."]
_compiling = threading.Lock()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, compiled. It releases the GIL, so threads can use every core."""

    @functools.cache
    def compiled() -> Any:
        import numba  # Slow to import, and most presets never need it.

        # With nothing allocated, there are no references to count.
        lean: Any = {"_nrt": False, "no_cfunc_wrapper": True}
        jitted = numba.njit(function, nogil=True, error_model="numpy", **lean)
        config: Any = numba.config
        with _compiling, contextlib.suppress(RuntimeError):  # Nowhere is writable.
            others = config.CACHE_DIR
            config.CACHE_DIR = others or str(cache_folder() / "numba")
            try:
                jitted.enable_caching()
            finally:
                config.CACHE_DIR = others
        return jitted

    return functools.wraps(function)(lambda *arguments: compiled()(*arguments))
