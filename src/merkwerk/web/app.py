"""The routes."""

import logging

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from merkwerk.errors import MerkwerkError
from merkwerk.mcp.service import Service
from merkwerk.web.credentials import Credentials, presented_tokens
from merkwerk.web.dashboard import dashboard_routes
from merkwerk.web.dashboard.door import Door
from merkwerk.web.endpoint import McpEndpoint
from merkwerk.web.gate import AddressCheck, refusal
from merkwerk.web.monitoring import Metrics, Monitoring

log = logging.getLogger(__name__)


def build_app(service: Service, credentials: Credentials, public_url: str | None) -> Starlette:
    """`state.door` is the dashboard's."""
    endpoint, metrics = McpEndpoint(service, credentials), Metrics()

    async def health(request: Request) -> Response:
        if presented_tokens(request) and not await credentials.caller_of(request):
            return credentials.unauthorized(request)
        trouble = await service.worker.run(service.memory.home.trouble)
        if not trouble:
            return JSONResponse({"status": "ok"})
        # The reason holds paths, which are for the owner alone.
        reason = {"error": trouble} if credentials.is_owner(request) else {}
        return JSONResponse({"status": "error", **reason}, 503)

    async def numbers(request: Request) -> Response:
        if not credentials.is_owner(request):
            return credentials.unauthorized(request)
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    routes: list[BaseRoute] = [
        Route("/mcp", endpoint),
        Route("/mcp/", endpoint),
        Route("/healthz", health),
        Route("/metrics", numbers),
    ]
    routes += dashboard_routes(door := Door(service, credentials))
    if public_url:
        from merkwerk.web.oauth import oauth_routes

        routes += oauth_routes(service, credentials, public_url)
    app = Starlette(
        routes=routes,
        middleware=[Middleware(Monitoring, metrics), Middleware(AddressCheck, public_url)],
        exception_handlers={MerkwerkError: _unavailable},
        lifespan=lambda _: endpoint.sessions.run(),
    )
    app.state.door = door
    app.router.redirect_slashes = False  # behind a tunnel, a redirect would point at http://
    return app


async def _unavailable(_: Request, error: Exception) -> Response:
    log.warning("%s", error)
    return refusal(503, "The memory cannot be used right now. See the server's log.")
