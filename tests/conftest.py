import gc
import os
import signal
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import pytest

from jaxkg.config.plugins import REGISTERED


def pytest_configure(config):
    """Keeps the user's cache out of the tests, and compiles each program once."""
    cache = tempfile.TemporaryDirectory(prefix="jaxkg-tests-")
    config.add_cleanup(cache.cleanup)
    os.environ["JAXKG_CACHE"] = cache.name
    if not hasattr(config, "workerinput"):  # pytest's workers inherit these.
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(cache.name, "compiled"))
        os.environ["NUMBA_CACHE_DIR"] = str(Path(cache.name, "numba"))
        # Without bytecode, each process would spend seconds compiling JAX's source.
        if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
            os.environ.setdefault(
                "PYTHONPYCACHEPREFIX", str(Path(cache.name, "python"))
            )
            sys.pycache_prefix = os.environ["PYTHONPYCACHEPREFIX"]
            sys.dont_write_bytecode = False
    # Compiling takes far longer here than running.
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    if metadata.version("jaxlib").startswith(
        "0.10."
    ):  # Later ones drop the first flag.
        os.environ["XLA_FLAGS"] = "--xla_cpu_use_fusion_emitters=false"
        # The workers fill the cores already, and cutting up a program adds work.
        os.environ["XLA_FLAGS"] += " --xla_cpu_parallel_codegen_split_count=1"
    gc.set_threshold(100_000)  # As the command does.
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"
    # A shell's background job ignores Ctrl-C, and so would the jobs that tests stop.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Which nohup ignores.


@pytest.fixture(autouse=True)
def forgetting_registrations():
    yield
    for components in REGISTERED.values():
        components.clear()


@pytest.fixture(scope="session")
def benchmark_data():
    """The folder of real benchmarks; a test that asks for it skips without one."""
    folder = os.environ.get("JAXKG_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("JAXKG_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cube_folder(tmp_path_factory):
    """The graph of `tests.small_graph`, as a dataset folder."""
    from tests.small_graph import write_folder

    return write_folder(tmp_path_factory.mktemp("data") / "cube")


@pytest.fixture(scope="session")
def cube_run(cube_folder, tmp_path_factory):
    """A finished ComplEx run on it. Copy its folder before changing anything."""
    from tests.small_graph import train_run

    return train_run(cube_folder, tmp_path_factory.mktemp("runs") / "cube")
