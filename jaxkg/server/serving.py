"""`jaxkg.serve`: opens the port, warms the run up, and starts Uvicorn."""

import contextlib
import os
import re
import socket
import threading
from typing import Any, Self

import jax
import uvicorn

from jaxkg.errors import JaxkgError
from jaxkg.progress import say
from jaxkg.runs.loading import load
from jaxkg.server.app import new_app
from jaxkg.server.guards import is_loopback
from jaxkg.server.switching import Switch

_SHORTEST_TOKEN = 16


def serve(
    run: Any,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    wait: bool = True,
) -> "Server":
    """Answers over HTTP, with the explorer at `/`, until it is interrupted.

    Args:
        run: A finished run or its folder. A later run in that folder takes over.
        host: The address to listen on. Any but loopback needs a token.
        port: With 0, any free one.
        token: What clients must send as a bearer token. Default: `$JAXKG_TOKEN`.
        wait: If false, it returns once the run is warm, and serves in the background.
    """
    token = token or os.environ.get("JAXKG_TOKEN") or None
    _check_access(host, token)
    if jax.process_count() > 1:
        raise JaxkgError("A server is one process. Start one on each machine.")
    server = Server(run, _listening(host, port), token)
    if wait:
        with server:
            server.wait()
    return server


class Server:
    """A server that is answering at `url`. A `with` block stops it at its end."""

    def __init__(self, run: Any, listener: socket.socket, token: str | None) -> None:
        with contextlib.ExitStack() as undo:
            undo.enter_context(listener)
            run = load(run) if isinstance(run, str | os.PathLike) else run
            say(f"Warming up {run.path}.")
            switch = undo.enter_context(contextlib.closing(Switch(run)))
            config = uvicorn.Config(
                new_app(switch, token),
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                timeout_graceful_shutdown=3,
            )
            self._uvicorn = uvicorn.Server(config)
            self._undo = undo.pop_all()
        host, port, *_ = listener.getsockname()
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        say(f"Serving {run.path} at {self.url}")
        self._thread = threading.Thread(
            target=self._uvicorn.run, args=([listener],), daemon=True
        )
        self._thread.start()

    def wait(self) -> None:
        """Blocks until it stops."""
        while self._thread.is_alive():
            self._thread.join(1)  # Without a timeout, Windows would not see Ctrl-C.

    def stop(self) -> None:
        """Gives the requests in progress three seconds, and frees the port."""
        self._uvicorn.should_exit = True
        self.wait()
        self._undo.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


def _check_access(host: str, token: str | None) -> None:
    mend = "Set JAXKG_TOKEN to a long random text, as from `openssl rand -hex 16`."
    if token is None and not is_loopback(host):
        raise JaxkgError(
            f"Other machines can reach {host!r}, so it needs a token. {mend}"
        )
    if token is not None and not re.fullmatch(f"[!-~]{{{_SHORTEST_TOKEN},}}", token):
        raise JaxkgError(
            f"A token is at least {_SHORTEST_TOKEN} ASCII characters, without spaces. "
            + mend
        )


def _listening(host: str, port: int) -> socket.socket:
    """Opened first, so that a port in use is reported before the slow steps."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise JaxkgError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or "
            "--host."
        ) from None
    # Or a small reply would wait 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
