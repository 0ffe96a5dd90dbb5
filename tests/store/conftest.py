from tests.cli.conftest import command, finished, refusal  # noqa: F401
from tests.cloud.conftest import start  # noqa: F401
from tests.store.bucket import bucket  # noqa: F401
