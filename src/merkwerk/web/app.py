"""The HTTP server: its routes, and running it."""

import contextlib
import errno
import logging
import os
import signal
import socket
from collections.abc import Callable, Iterator

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from merkwerk.access.sign_ins import SignIns
from merkwerk.caller import DEFAULT_TOOLSETS, Caller
from merkwerk.errors import BadSetting, MerkwerkError
from merkwerk.mcp.service import Service
from merkwerk.memory import Memory
from merkwerk.memory.home import Home
from merkwerk.settings import HttpSettings, Settings
from merkwerk.storage import files
from merkwerk.storage.postgres import Away
from merkwerk.web.credentials import (
    AddressCheck,
    Credentials,
    owner_token,
    presented_tokens,
    refusal,
)
from merkwerk.web.dashboard.app import Dashboard, unavailable, wants_a_page
from merkwerk.web.endpoint import McpEndpoint, caller_of, note_call
from merkwerk.web.monitoring import Metrics, Monitoring
from merkwerk.web.sync import sync_routes

log = logging.getLogger(__name__)
# Longer than cloudflared's 90, or it would reuse a connection just as we close it.
_KEEP_ALIVE_SECONDS = 100
# Shorter than the 10 that Docker waits before it kills, leaving time for the checkpoint.
_DRAIN_SECONDS = 6


def build_app(
    service: Service,
    credentials: Credentials,
    public_url: str | None,
    sign_ins: SignIns | None = None,
) -> Starlette:
    """`state.dashboard` holds the dashboard's sessions."""
    endpoint, metrics = McpEndpoint(service, credentials), Metrics()
    checker = service.gate if service.memory.home.settings.database_url else service.worker

    async def health(request: Request) -> Response:
        if presented_tokens(request) and not await credentials.caller_of(request):
            return credentials.unauthorized(request)
        trouble = await checker.run(service.hosting.trouble)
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
        Route("/spaces/{space:path}/mcp", endpoint),
        Route("/spaces/{space:path}/mcp/", endpoint),
        Route("/healthz", health),
        Route("/metrics", numbers),
        *sync_routes(service, credentials),
    ]
    routes += (dashboard := Dashboard(service, credentials, sign_ins or SignIns())).routes()
    if public_url:
        from merkwerk.web.oauth import oauth_routes

        routes += oauth_routes(service, credentials, public_url)
    app = Starlette(
        routes=routes,
        middleware=[Middleware(Monitoring, metrics), Middleware(AddressCheck, public_url)],
        exception_handlers={
            MerkwerkError: _unavailable,
            ClientDisconnect: _cut_off,
            404: dashboard.lost,
            405: dashboard.lost,
        },
        lifespan=lambda _: endpoint.sessions.run(),
    )
    app.state.dashboard, app.state.service = dashboard, service
    app.router.redirect_slashes = False  # behind a tunnel, a redirect would point at http://
    return app


async def _unavailable(request: Request, error: Exception) -> Response:
    log.warning("%s", error)
    if wants_a_page(request):
        return unavailable(request, error)
    problem = "The memory cannot be used right now. See the server's log."
    problem = str(error) if isinstance(error, Away) else problem  # it holds no path
    return refusal(503, problem, code=getattr(error, "code", MerkwerkError.code))


async def _cut_off(_: Request, __: Exception) -> Response:
    """Nobody reads this reply. It keeps a cancelled upload from being logged as our failure."""
    return Response(status_code=400)


def serve_http(
    caller: Caller, settings: Settings, http: HttpSettings, toolsets: frozenset[str]
) -> None:
    """Serve until a signal comes, then finish open requests and bring the files up to date."""
    if settings.database_url and not http.token:
        advice = "Make one with: openssl rand -hex 32"
        raise BadSetting(f"Replicas need the same MCP_AUTH_TOKEN. {advice}")
    with _serving(caller, settings, http, toolsets, download=True) as (app, token, _):
        logging.getLogger("merkwerk.requests").setLevel(logging.INFO)
        if trouble := app.state.service.hosting.trouble():
            log.warning("%s", trouble)
        print(_how_to_connect(settings, http, token), flush=True)


def serve_dashboard(
    caller: Caller, settings: Settings, http: HttpSettings, visit: Callable[[str], object]
) -> None:
    """Serve the dashboard to this computer alone. `visit` gets a link that signs in once."""
    with _serving(caller, settings, http, DEFAULT_TOOLSETS, download=False) as (app, _, port):
        code = app.state.dashboard.sessions.one_time_code()
        visit(f"http://{http.host}:{port}/sign-in?code={code}")


def _service(caller: Caller, settings: Settings, download: bool) -> tuple[Service, SignIns]:
    if not settings.database_url:
        return Service(Memory.of(Home(settings), caller), caller_of, download, note_call), SignIns()
    from merkwerk.replicas.replica import CachedHosting, Replica
    from merkwerk.replicas.sign_ins import SharedSignIns

    if settings.project:
        raise BadSetting("A replica has no folders, so --project cannot name one.")
    hosting = CachedHosting(replica := Replica(settings, serves=True), download)
    files.stop_syncing()
    service = Service(
        Memory.of(replica.home, caller), caller_of, observe=note_call, hosting=hosting
    )
    return service, SharedSignIns(replica.postgres)


@contextlib.contextmanager
def _serving(
    caller: Caller, settings: Settings, http: HttpSettings, toolsets: frozenset[str], download: bool
) -> Iterator[tuple[Starlette, str, int]]:
    """Yields the app, the owner's token and the port once it listens, and serves after that."""
    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it quotes what it cannot parse
    token = owner_token(http, settings.home)
    with _listen(http) as listener, contextlib.ExitStack() as stack:
        service, sign_ins = _service(caller, settings, download)
        stack.callback(service.close)
        credentials = Credentials(service, http, token, toolsets)
        app = build_app(service, credentials, http.public_url, sign_ins)
        server = _Server(app, service)
        # uvicorn raises the signal again when it is done, which would skip the checkpoint.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        yield app, token, listener.getsockname()[1]
        server.run([listener])


class _Server(uvicorn.Server):
    def __init__(self, app: Starlette, service: Service) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,  # it would print ?token=
            server_header=False,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.end_streams()  # they would never end by themselves
        await super().shutdown(sockets)


def _listen(settings: HttpSettings) -> socket.socket:
    host, port = settings.host, settings.port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        if number == errno.EADDRINUSE:
            problem = f"Port {port} is in use. End what listens there, or set MCP_PORT."
        else:
            reason = os.strerror(number) if number > 0 else "unknown address"
            problem = f"Cannot listen on {host}:{port} ({reason}). Check MCP_HOST and MCP_PORT."
        raise BadSetting(problem) from error
    # asyncio sets this only on sockets that it made; without it each reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _how_to_connect(served: Settings, settings: HttpSettings, token: str) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    host = "127.0.0.1" if host in ("0.0.0.0", "[::]") else host
    base = settings.public_url or f"http://{host}:{settings.port}"
    url = f"{base}/mcp"
    what = "the memory in PostgreSQL" if served.database_url else served.graph_path
    header = f"Authorization: Bearer {'$MCP_AUTH_TOKEN' if settings.token else token}"
    return (
        f"Merkwerk is serving {what}\n"
        f"  URL     {url}\n"
        f"  Header  {header}\n"
        f"The dashboard is at {base}/\n"
        "To connect Claude Code:\n"
        f'  claude mcp add --scope user --transport http merkwerk {url} --header "{header}"'
    )
