"""Registered clients, and the SDK's provider interface on top of `Grants`."""

import base64
import re
from urllib.parse import unquote, urlencode

from mcp.server.auth import provider as sdk
from mcp.server.auth.middleware.client_auth import AuthenticationError, ClientAuthenticator
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken
from mcp.shared.auth import InvalidRedirectUriError, OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl
from starlette.requests import Request

from merkwerk.access import is_loopback
from merkwerk.access.grants import ACCESS_SECONDS, Grants, Issued
from merkwerk.mcp.service import Service

# A browser handles these itself, so they lead to no app.
_BROWSER_SCHEMES = frozenset(
    {"about", "blob", "data", "file", "filesystem", "ftp", "intent", "javascript", "mailto"}
    | {"vbscript", "view-source", "ws", "wss"}
)
_MOST_NAME_CHARACTERS = 80
CONSENT_PATH = "/consent"
# ChatGPT may let access end with the first token unless this scope is offered.
OFFLINE_ACCESS = "offline_access"
MOST_REDIRECT_URIS = 10
_KEPT = {"client_id", "client_name", "redirect_uris", "grant_types", "token_endpoint_auth_method"}
_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")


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
    return is_loopback(uri.host) if uri.scheme == "http" else uri.scheme not in _BROWSER_SCHEMES


def destination(uri: AnyUrl) -> str:
    """Who gets the code. An app's address may hold any host name, so that is not shown."""
    return str(uri.host) if uri.scheme in ("http", "https") else f"the app for {uri.scheme}: links"


def is_local(uri: AnyUrl) -> bool:
    return is_loopback(uri.host) or uri.scheme != "https"


def _identity(uri: AnyUrl) -> tuple[object, ...]:
    """A native app listens on whatever port is free (RFC 8252, section 7.3)."""
    port = None if is_loopback(uri.host) else uri.port
    return uri.scheme, uri.host, port, uri.path or "/", uri.query


class Provider(sdk.OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    WRONG_RESOURCE = "The resource is not this server. Use MERKWERK_PUBLIC_URL with /mcp."

    def __init__(self, service: Service, issuer: str) -> None:
        self.issuer = issuer
        self.grants = Grants(service.memory.home.tokens)
        self.run = service.gate.run

    def serves(self, resource: str | None) -> bool:
        """Clients of older revisions name no resource."""
        ours = rf"{re.escape(self.issuer)}((/spaces/.+)?/mcp)?/?"
        return not resource or bool(re.fullmatch(ours, resource.lower()))

    def check(self, params: sdk.AuthorizationParams) -> None:
        if not _CHALLENGE.fullmatch(params.code_challenge):
            raise sdk.AuthorizeError("invalid_request", "code_challenge must be an S256 challenge.")
        if not self.serves(params.resource):
            raise sdk.AuthorizeError("invalid_target", self.WRONG_RESOURCE)

    async def get_client(self, client_id: str) -> Client | None:
        metadata = await self.run(lambda: self.grants.metadata(client_id))
        return Client.model_validate_json(metadata) if metadata else None

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        uris = client_info.redirect_uris or []
        if not (0 < len(uris) <= MOST_REDIRECT_URIS and all(map(may_redirect_to, uris))):
            raise sdk.RegistrationError(
                "invalid_redirect_uri",
                f"Give 1 to {MOST_REDIRECT_URIS} addresses with https, http on loopback or an "
                "app's own scheme, and without a fragment or a user name.",
            )
        key, secret = client_info.client_id, client_info.client_secret
        metadata = client_info.model_dump_json(include=_KEPT)
        await self.run(lambda: self.grants.register(key, secret, metadata))

    async def authorize(
        self, client: OAuthClientInformationFull, params: sdk.AuthorizationParams
    ) -> str:
        """The request travels in the address, so a stranger's visit stores nothing."""
        self.check(params)
        query = urlencode({"client_id": client.client_id, "request": params.model_dump_json()})
        return f"{self.issuer}{CONSENT_PATH}?{query}"

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        if not (grant := await self.run(lambda: self.grants.of_code(authorization_code))):
            return None
        asked = sdk.AuthorizationParams.model_validate_json(grant.request)
        return AuthorizationCode(
            code=authorization_code,
            scopes=asked.scopes or [],
            expires_at=grant.ends,
            client_id=grant.client,
            **asked.model_dump(exclude={"state", "scopes"}),
        )

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return _reply(await self.run(lambda: self.grants.redeem(authorization_code.code)))

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> RefreshToken | None:
        if not (grant := await self.run(lambda: self.grants.of_refresh_token(refresh_token))):
            return None
        asked = sdk.AuthorizationParams.model_validate_json(grant.request)
        # Every grant can be refreshed, also one that did not ask for it.
        scopes = [*(asked.scopes or []), OFFLINE_ACCESS]
        return RefreshToken(token=refresh_token, client_id=grant.client, scopes=scopes)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return _reply(await self.run(lambda: self.grants.rotate(refresh_token.token)))

    async def load_access_token(self, token: str) -> AccessToken | None:
        """Only /revoke calls this, not /mcp, so it also finds a token that has expired."""
        grant = await self.run(lambda: self.grants.of_access_token(token))
        return AccessToken(token=token, client_id=grant.client, scopes=[]) if grant else None

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        await self.run(lambda: self.grants.revoke(token.token))


class HashedSecrets(ClientAuthenticator):
    """The SDK's own authenticator needs each client's secret stored in the clear."""

    provider: Provider

    async def authenticate_request(self, request: Request) -> Client:
        form = await request.form()
        key, secret = str(form.get("client_id", "")), str(form.get("client_secret", ""))
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                key, secret = map(unquote, base64.b64decode(encoded).decode().split(":", 1))
            except ValueError as error:
                raise AuthenticationError("The Basic header cannot be read.") from error
        provider = self.provider
        client = await provider.get_client(key)
        proven = await provider.run(lambda: provider.grants.authenticates(key, secret))
        if not (client and proven):
            raise AuthenticationError("The client is unknown or its secret is wrong.")
        return client


def _reply(issued: Issued | None) -> OAuthToken:
    if not issued:
        raise sdk.TokenError("invalid_grant", "This was used before or revoked. Connect again.")
    access, refresh = issued.access, issued.refresh
    return OAuthToken(access_token=access, refresh_token=refresh, expires_in=ACCESS_SECONDS)
