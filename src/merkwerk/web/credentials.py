"""Which requests get in, by Host and by Origin, and who they come from."""

import hmac
import secrets
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from merkwerk.access import is_loopback
from merkwerk.access.tokens import Token, key_of
from merkwerk.caller import OWNER, Caller, Share
from merkwerk.errors import BadSetting, StorageError
from merkwerk.mcp.service import Service
from merkwerk.settings import MIN_TOKEN_LENGTH, HttpSettings
from merkwerk.storage import files
from merkwerk.storage.locks import ProcessLock

FAILURES_A_MINUTE = 60
_BURST_SECONDS = 5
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
        host = _host_of("//" + request.headers.get("host", "")) if public else None
        if public and host != _host_of(public) and not is_loopback(host):
            return refusal(421, "This Host is neither loopback nor that of MERKWERK_PUBLIC_URL.")
        return None

    def _allows(self, origin: str, path: str) -> bool:
        if self._public_url and origin in _CONNECTOR_ORIGINS:
            return path in _CONNECTOR_PATHS or path.startswith(("/.well-known/", "/spaces/"))
        return origin == self._public_url or is_loopback(_host_of(origin))


def _host_of(url: str) -> str | None:
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    return None if "@" in parts.netloc else parts.hostname


_MOST_LIMITED_KEYS = 10_000


def owner_token(settings: HttpSettings, home: Path) -> str:
    """Returns the token that was set, else one that is made once and kept in the home."""
    if settings.token:
        return settings.token
    if not is_loopback(settings.host):
        raise BadSetting(
            f"MCP_AUTH_TOKEN must be set to serve on {settings.host}. "
            "Make one with: openssl rand -hex 32"
        )
    path = home / "token"
    try:
        if not path.exists():
            files.make_folder(home)
            with ProcessLock(home / "token.lock").held():
                if not path.exists():
                    files.replace(path, f"{secrets.token_hex(24)}\n".encode())
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise StorageError(f"{path}: {error.strerror}. Set MCP_AUTH_TOKEN instead.") from error
    if len(token) < MIN_TOKEN_LENGTH:
        raise BadSetting(f"The token in {path} is too short. Delete the file to get a new one.")
    return token


def presented_tokens(request: HTTPConnection) -> list[str]:
    """Returns every token in the request, since a proxy may use Authorization for itself."""
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    tokens = [
        bearer if scheme.lower() == "bearer" else None,
        request.headers.get("x-api-key"),
        request.query_params.get("token") if request.scope.get("query_string") else None,
    ]
    return [token.strip() for token in tokens if token is not None]


@dataclass(frozen=True)
class Person:
    """Someone who has shown their own token."""

    name: str = OWNER
    credential: str = ""


class Credentials:
    def __init__(
        self, service: Service, settings: HttpSettings, token: str, toolsets: frozenset[str]
    ) -> None:
        """The service's caller is the most that any token may do; `toolsets` are the owner's."""
        self._service = service
        self._public_url = settings.public_url
        self.owner_token = token.encode()
        self.owner = replace(service.memory.caller, toolsets=toolsets)
        self._failures = RateLimit(FAILURES_A_MINUTE / 60, FAILURES_A_MINUTE)
        self._requests = RateLimit(settings.rate_limit, settings.rate_limit * _BURST_SECONDS)

    def is_owner_token(self, text: str) -> bool:
        return hmac.compare_digest(text.strip().encode(errors="replace"), self.owner_token)

    def is_owner(self, request: HTTPConnection) -> bool:
        return any(map(self.is_owner_token, presented_tokens(request)))

    async def person_of(self, secret: str) -> Person | None:
        """Returns the person whose own token this is. An assistant's token signs nobody in."""
        if self.is_owner_token(secret):
            return Person()
        verify = partial(self._service.memory.home.tokens.verify, secret.strip())
        token = await self._service.gate.run(verify)
        return Person(token.person, token.created) if token and token.name == OWNER else None

    def shares_of(self, person: Person) -> tuple[Share, ...] | None:
        """Returns the person's shares, or None once their sign-in's token is revoked."""
        home = self._service.memory.home
        if person.name == OWNER:
            return home.people.shares(OWNER) if home.settings.has_spaces() else ()
        token = home.tokens.named(key_of(person.name, OWNER))
        return token.shares if token and token.created == person.credential else None

    async def caller_of(self, request: HTTPConnection) -> Caller | None:
        if any(map(self.is_owner_token, presented := presented_tokens(request))):
            return self.owner
        if not (token := await self._token_among(presented)) or token.syncs:
            return None
        # A person's own token is to their spaces what the owner's is to the home.
        own = replace(token, toolsets=self.owner.toolsets) if token.name == OWNER else token
        return own.caller(self._service.memory.caller)

    async def device_of(self, request: HTTPConnection) -> Caller | None:
        """Sync reaches all that a person has, so no assistant's token may use it."""
        token = await self._token_among(presented_tokens(request))
        return token.caller(self._service.memory.caller) if token and token.syncs else None

    async def _token_among(self, presented: list[str]) -> Token | None:
        tokens, run = self._service.memory.home.tokens, self._service.gate.run
        for secret in presented:
            token = await tokens.verify_in_loop(secret)
            if token := token or await run(partial(tokens.verify, secret)):
                return token
        return None

    def unauthorized(self, request: HTTPConnection) -> Response:
        """A request without any token is how OAuth begins, and counts as no failure."""
        problem = "Send a valid token as Authorization: Bearer, X-API-Key or ?token=."
        response = refusal(401, problem)
        # claude.ai needs the resource to be the address as it was typed.
        path = request.scope["path"]
        resource = quote(path) if path == "/mcp/" or "space" in request.path_params else "/mcp"
        metadata = f"{self._public_url}/.well-known/oauth-protected-resource{resource}"
        challenge = f'resource_metadata="{metadata}"' if self._public_url else 'realm="merkwerk"'
        failed = bool(presented_tokens(request))
        error = 'error="invalid_token", ' * failed
        response.headers["WWW-Authenticate"] = f"Bearer {error}{challenge}"
        return self.failed(request, response) if failed else response

    def failed(self, request: HTTPConnection, response: Response) -> Response:
        """Only failures are ever turned away here, so nobody can lock out a valid token."""
        peer = request.client.host if request.client else ""
        if self._failures.allows(request.headers.get("cf-connecting-ip", peer)[:64]):
            return response
        return _too_many("Too many failed sign-ins. Check the token.")

    def throttle(self, caller: Caller) -> Response | None:
        """Each name has a limit of its own, so one assistant in a loop does not stop the others."""
        if self._requests.allows(key_of(caller.person, caller.name)):
            return None
        return _too_many("Too many requests. Slow down, or raise MERKWERK_RATE_LIMIT.")


def _too_many(message: str) -> Response:
    response = refusal(429, message)
    response.headers["Retry-After"] = "1"
    return response


class RateLimit:
    """A token bucket for each key."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._per_second, self._burst = per_second, burst
        self._buckets: dict[str, tuple[float, float]] = {}

    def allows(self, key: str) -> bool:
        now = time.monotonic()
        left, then = self._buckets.pop(key, (self._burst, now))
        left = min(self._burst, left + (now - then) * self._per_second)
        self._buckets[key] = left - (left >= 1), now
        if len(self._buckets) > _MOST_LIMITED_KEYS:
            del self._buckets[next(iter(self._buckets))]
        return left >= 1
