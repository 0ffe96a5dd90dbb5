"""Who may ask: the Host header, the token, and the size of a body."""

import ipaddress
import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jaxkg.server.schema import MOST_BYTES

_TOO_LARGE = f"The body is past the limit of {MOST_BYTES:,} bytes. Send it in parts."
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-cache"),
]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Without a token, only this machine's programs and the explorer get answers.

    A page from another site could otherwise reach a loopback server through the
    visitor's browser, under a name of its own that resolves to 127.0.0.1. With a token
    any name will do, since such a page does not have it.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MOST_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        refusal = self._refusal(Headers(scope=scope), scope["path"].startswith("/api/"))
        if scope["method"] == "POST":  # Every body is JSON, though `curl -d` says not.
            MutableHeaders(scope=scope)["content-type"] = "application/json"
        await (refusal or self._app)(scope, limited, with_headers)

    def _refusal(self, headers: Headers, is_data: bool) -> JSONResponse | None:
        if self._token is None:
            host = re.sub(r":\d+$", "", headers.get("host", ""))
            if not is_loopback(host):
                return _refused(
                    403,
                    f"The Host header {host!r} does not name this machine. Use "
                    "localhost, or start the server with a token.",
                )
            if is_data and headers.get("sec-fetch-site") == "cross-site":
                return _refused(403, "A page of another site may not ask this server.")
        elif is_data and not self._has_token(headers.get("authorization", "")):
            response = _refused(401, "Send the token, as 'Authorization: Bearer ...'.")
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return _refused(413, _TOO_LARGE)
        return None

    def _has_token(self, authorization: str) -> bool:
        scheme, _, token = authorization.partition(" ")
        matches = secrets.compare_digest(token.encode(), str(self._token).encode())
        return matches and scheme.lower() == "bearer"


def _refused(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": detail}, status)
