import pytest

import jaxkg
from tests import small_graph as cube
from tests.cli.conftest import command, refusal  # noqa: F401


@pytest.fixture
def swept(cube_folder, tmp_path):
    """Sweeps the small graph; the plain settings give way to the grid."""

    def sweep(grid, changes=(), data=cube_folder, out="sweep", **options):
        given = cube.PLAIN | {"train.epochs": 1} | dict(changes)
        settings = {name: value for name, value in given.items() if name not in grid}
        options = {"preset": "complex", "seeds": 2, "settings": settings} | options
        return jaxkg.sweep(data, tmp_path / out, grid=grid, **options)

    return sweep
