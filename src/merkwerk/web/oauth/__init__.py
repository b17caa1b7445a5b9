"""OAuth 2.1 for hosted connectors: the SDK's handlers, our storage and our consent page."""

import logging
from collections.abc import Awaitable, Callable
from urllib.parse import quote

from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenHandler
from mcp.server.auth.provider import construct_redirect_uri
from mcp.server.auth.settings import ClientRegistrationOptions
from mcp.server.transport_security import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, request_response

from merkwerk.errors import StorageError
from merkwerk.mcp.service import Service
from merkwerk.web.credentials import Credentials
from merkwerk.web.dashboard.app import wants_a_page
from merkwerk.web.oauth.consent import Consent
from merkwerk.web.oauth.provider import CONSENT_PATH, OFFLINE_ACCESS, HashedSecrets, Provider

log = logging.getLogger(__name__)

MOST_BODY_BYTES = 8 * 1024
Handler = Callable[[Request], Awaitable[Response]]
_RESOURCE = "/.well-known/oauth-protected-resource"
_AUTH_METHODS = ["none", "client_secret_post", "client_secret_basic"]


def oauth_routes(service: Service, credentials: Credentials, public_url: str) -> list[Route]:
    provider = Provider(service, public_url)
    authenticator = HashedSecrets(provider)
    registration = RegistrationHandler(provider, ClientRegistrationOptions(enabled=True))
    consent = Consent(provider, credentials, service)

    async def authorize(request: Request) -> Response:
        response = await AuthorizationHandler(provider).handle(request)
        target = response.headers.get("location")
        # The SDK leaves `iss` out of the errors that it sends back to the client.
        if target and not target.startswith(f"{public_url}{CONSENT_PATH}?"):
            response.headers["location"] = construct_redirect_uri(target, iss=public_url)
        return response

    async def token(request: Request) -> Response:
        resources = (await request.form()).getlist("resource")
        if not all(provider.serves(str(resource)) for resource in resources):
            return _error(400, "invalid_target", provider.WRONG_RESOURCE)
        response: Response = await TokenHandler(provider, authenticator).handle(request)
        return response

    async def space(request: Request) -> Response:
        """The reply is alike for any name, so that nobody learns which spaces exist."""
        path = quote(request.scope["path"].removeprefix(_RESOURCE))
        return JSONResponse(_resource(public_url, path))

    return [
        Route(f"{_RESOURCE}/spaces/{{space:path}}/mcp", space),
        Route(f"{_RESOURCE}/spaces/{{space:path}}/mcp/", space),
        *(_document(path, content) for path, content in _documents(public_url).items()),
        _route("/register", registration.handle, "POST"),
        _route("/authorize", authorize, "GET", "POST"),
        _route(CONSENT_PATH, consent.handle, "GET", "POST"),
        _route("/token", token, "POST"),
        _route("/revoke", RevocationHandler(provider, authenticator).handle, "POST"),
    ]


def _document(path: str, content: dict[str, object]) -> Route:
    async def show(request: Request) -> Response:
        return JSONResponse(content)

    return Route(path, show)


def _route(path: str, handler: Handler, *methods: str) -> Route:
    async def answer(request: Request) -> Response:
        try:
            return await handler(request)
        except StorageError as error:
            if path in ("/authorize", CONSENT_PATH) and wants_a_page(request):
                raise  # the server's own page for this
            log.error("%s", error)  # it holds paths, which are nothing for strangers
            return _error(503, "temporarily_unavailable", "Storage failed. See the server's log.")
        finally:
            await request.close()

    limited = RequestBodyLimitMiddleware(request_response(answer), MOST_BODY_BYTES)
    return Route(path, limited, methods=list(methods))


def _error(status: int, code: str, description: str) -> Response:
    content = {"error": code, "error_description": description}
    return JSONResponse(content, status, {"Cache-Control": "no-store"})


def _resource(issuer: str, path: str) -> dict[str, object]:
    return {
        "resource": issuer + path,
        "resource_name": "Merkwerk",
        "authorization_servers": [issuer],
        "bearer_methods_supported": ["header"],
    }


def _documents(issuer: str) -> dict[str, dict[str, object]]:
    """The documents from which a client learns how to sign in (RFC 8414 and 9728), by path.

    They hold plain strings, since clients compare issuer and resource to the letter.
    """
    return {
        _RESOURCE: _resource(issuer, "/mcp"),
        f"{_RESOURCE}/mcp": _resource(issuer, "/mcp"),
        f"{_RESOURCE}/mcp/": _resource(issuer, "/mcp/"),
        "/.well-known/oauth-authorization-server": {
            "issuer": issuer,
            "authorization_endpoint": f"{issuer}/authorize",
            "token_endpoint": f"{issuer}/token",
            "registration_endpoint": f"{issuer}/register",
            "revocation_endpoint": f"{issuer}/revoke",
            "scopes_supported": [OFFLINE_ACCESS],
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_methods_supported": _AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": _AUTH_METHODS,
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": True,
        },
    }
