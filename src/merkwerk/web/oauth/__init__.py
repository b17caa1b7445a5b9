"""OAuth 2.1 for hosted connectors: the SDK's handlers, our storage and our consent page."""

import logging
from collections.abc import Awaitable, Callable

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
from merkwerk.web.oauth.consent import Consent
from merkwerk.web.oauth.discovery import documents
from merkwerk.web.oauth.provider import CONSENT_PATH, WRONG_RESOURCE, HashedSecrets, Provider

log = logging.getLogger(__name__)

MOST_BODY_BYTES = 8 * 1024
Handler = Callable[[Request], Awaitable[Response]]


def oauth_routes(service: Service, credentials: Credentials, public_url: str) -> list[Route]:
    provider = Provider(service, public_url)
    authenticator = HashedSecrets(provider)
    registration = RegistrationHandler(provider, ClientRegistrationOptions(enabled=True))
    consent = Consent(provider, credentials, service.memory.caller)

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
            return _error(400, "invalid_target", WRONG_RESOURCE)
        response: Response = await TokenHandler(provider, authenticator).handle(request)
        return response

    return [
        *(_document(path, content) for path, content in documents(public_url).items()),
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
            log.error("%s", error)  # it holds paths, which are nothing for strangers
            return _error(503, "temporarily_unavailable", "Storage failed. See the server's log.")
        finally:
            await request.close()

    limited = RequestBodyLimitMiddleware(request_response(answer), MOST_BODY_BYTES)
    return Route(path, limited, methods=list(methods))


def _error(status: int, code: str, description: str) -> Response:
    content = {"error": code, "error_description": description}
    return JSONResponse(content, status, {"Cache-Control": "no-store"})
