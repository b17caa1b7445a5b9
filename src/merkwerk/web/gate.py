"""Which requests get in: by Host, by Origin and by token."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from merkwerk.caller import Caller


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def refusal(status: int, message: str) -> Response:
    headers = {"WWW-Authenticate": 'Bearer realm="merkwerk"'} if status == 401 else None
    return JSONResponse({"error": message}, status, headers)


def presented_tokens(request: HTTPConnection) -> list[str]:
    """All of them: a proxy in front may use Authorization for a purpose of its own."""
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    tokens = [
        bearer if scheme.lower() == "bearer" else None,
        request.headers.get("x-api-key"),
        request.query_params.get("token"),
    ]
    return [token.strip() for token in tokens if token is not None]


class Credentials:
    def __init__(self, owner_token: str, owner: Caller) -> None:
        self._owner_token = owner_token.encode()
        self._owner = owner

    def caller_of(self, request: HTTPConnection) -> Caller | None:
        tokens = presented_tokens(request)
        valid = any(hmac.compare_digest(token.encode(), self._owner_token) for token in tokens)
        return self._owner if valid else None


class AddressCheck:
    """Keeps other web sites out. The peer's address proves nothing: a tunnel is on loopback."""

    def __init__(self, app: ASGIApp, public_url: str | None) -> None:
        self._app = app
        self._public_url = public_url

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self._refuse(HTTPConnection(scope)) if scope["type"] == "http" else None
        await (refused or self._app)(scope, receive, send)

    def _refuse(self, request: HTTPConnection) -> Response | None:
        origin, public = request.headers.get("origin"), self._public_url
        if origin is not None and origin.lower() != public and not is_loopback(_host_of(origin)):
            return refusal(403, "This Origin is not allowed. Set MERKWERK_PUBLIC_URL to allow it.")
        host = _host_of("//" + request.headers.get("host", ""))
        if public and host != _host_of(public) and not is_loopback(host):
            return refusal(421, "This Host is neither loopback nor that of MERKWERK_PUBLIC_URL.")
        return None


def _host_of(url: str) -> str | None:
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    return None if "@" in parts.netloc else parts.hostname
