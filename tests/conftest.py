import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def benchmark_data():
    """The folder of real benchmarks; a test that asks for it skips without one."""
    folder = os.environ.get("JAXKG_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("JAXKG_DATA is not set")
    return Path(folder).resolve()
