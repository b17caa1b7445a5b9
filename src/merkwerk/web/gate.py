"""Which requests get in: by Host and by Origin."""

from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from merkwerk.access import is_loopback

_CONNECTOR_ORIGINS = ("https://claude.ai", "https://chatgpt.com")
# No cookie counts on these paths. The dashboard and the consent page are not among them.
_CONNECTOR_PATHS = ("/mcp", "/mcp/", "/register", "/authorize", "/token", "/revoke")


def refusal(status: int, message: str, **more: str) -> Response:
    return JSONResponse({"error": message, **more}, status)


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
        if origin is not None and not self._allows(origin.lower(), request.scope["path"]):
            return refusal(403, "This Origin is not allowed. Set MERKWERK_PUBLIC_URL to allow it.")
        host = _host_of("//" + request.headers.get("host", ""))
        if public and host != _host_of(public) and not is_loopback(host):
            return refusal(421, "This Host is neither loopback nor that of MERKWERK_PUBLIC_URL.")
        return None

    def _allows(self, origin: str, path: str) -> bool:
        if self._public_url and origin in _CONNECTOR_ORIGINS:
            return path in _CONNECTOR_PATHS or path.startswith("/.well-known/")
        return origin == self._public_url or is_loopback(_host_of(origin))


def _host_of(url: str) -> str | None:
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    return None if "@" in parts.netloc else parts.hostname
