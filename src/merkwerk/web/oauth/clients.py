"""Registered clients, and where they may be sent back to."""

from mcp.shared.auth import InvalidRedirectUriError, OAuthClientInformationFull
from pydantic import AnyUrl

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
# A browser handles these itself, so they lead to no app.
_BROWSER_SCHEMES = frozenset(
    {"about", "blob", "data", "file", "filesystem", "ftp", "intent", "javascript", "mailto"}
    | {"vbscript", "view-source", "ws", "wss"}
)
_MOST_NAME_CHARACTERS = 80


class Client(OAuthClientInformationFull):
    @property
    def label(self) -> str:
        """A stranger chose the name, and it reaches a terminal through `token list`."""
        printable = "".join(c if c.isprintable() else " " for c in self.client_name or "")
        return " ".join(printable.split())[:_MOST_NAME_CHARACTERS] or "Unnamed client"

    def validate_scope(self, requested_scope: str | None) -> list[str] | None:
        """Any scope passes and none has an effect: the owner picks the rights."""
        return (requested_scope or "").split() or None

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        if redirect_uri is None:
            return super().validate_redirect_uri(None)
        known = map(_identity, self.redirect_uris or ())
        if not may_redirect_to(redirect_uri) or _identity(redirect_uri) not in known:
            raise InvalidRedirectUriError("The client did not register this redirect_uri.")
        return redirect_uri


def may_redirect_to(uri: AnyUrl) -> bool:
    if uri.fragment is not None or uri.username or uri.password:
        return False
    return uri.host in _LOOPBACK if uri.scheme == "http" else uri.scheme not in _BROWSER_SCHEMES


def destination(uri: AnyUrl) -> str:
    """Who gets the code. An app's address may hold any host name, so that is not shown."""
    return str(uri.host) if uri.scheme in ("http", "https") else f"the app for {uri.scheme}: links"


def is_local(uri: AnyUrl) -> bool:
    return uri.host in _LOOPBACK or uri.scheme != "https"


def _identity(uri: AnyUrl) -> tuple[object, ...]:
    """A native app listens on whatever port is free (RFC 8252, section 7.3)."""
    port = None if uri.host in _LOOPBACK else uri.port
    return uri.scheme, uri.host, port, uri.path or "/", uri.query
