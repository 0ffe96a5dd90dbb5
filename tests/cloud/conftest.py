import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# These tiny programs take far longer to optimise than to run.
HASTY = {"XLA_FLAGS": "--xla_backend_optimization_level=0"}


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture(scope="module")
def start():
    """Starts Python with some arguments. Whatever is left running is killed."""
    started = []
    hasty = os.environ | HASTY

    def start(*arguments, same_bits=False):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, *map(str, arguments)]
        started.append(
            subprocess.Popen(
                command, cwd=ROOT, env=None if same_bits else hasty, **pipes
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
