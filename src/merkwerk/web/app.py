"""The routes."""

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from merkwerk.mcp.service import Service
from merkwerk.web.endpoint import McpEndpoint
from merkwerk.web.gate import AddressCheck, Credentials, presented_tokens, refusal


def build_app(service: Service, credentials: Credentials, public_url: str | None) -> Starlette:
    endpoint = McpEndpoint(service, credentials)

    async def health(request: Request) -> Response:
        caller = credentials.caller_of(request)
        if not caller and presented_tokens(request):
            return refusal(401, "The token is not valid.")
        trouble = await service.worker.run(service.memory.home.trouble)
        if not trouble:
            return JSONResponse({"status": "ok"})
        # The reason holds paths, which are nothing for strangers.
        return JSONResponse({"status": "error", **({"error": trouble} if caller else {})}, 503)

    app = Starlette(
        routes=[Route("/mcp", endpoint), Route("/mcp/", endpoint), Route("/healthz", health)],
        middleware=[Middleware(AddressCheck, public_url)],
        lifespan=lambda _: endpoint.sessions.run(),
    )
    app.router.redirect_slashes = False  # behind a tunnel, a redirect would point at http://
    return app
