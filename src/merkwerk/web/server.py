"""Running the HTTP server."""

import contextlib
import errno
import logging
import os
import signal
import socket
from collections.abc import Callable, Iterator

import uvicorn
from starlette.applications import Starlette

from merkwerk.caller import DEFAULT_TOOLSETS
from merkwerk.errors import BadSetting
from merkwerk.mcp.service import Service
from merkwerk.memory import Memory
from merkwerk.settings import HttpSettings
from merkwerk.web.app import build_app
from merkwerk.web.credentials import Credentials
from merkwerk.web.endpoint import caller_of, note_call
from merkwerk.web.owner import owner_token

log = logging.getLogger(__name__)

# Longer than cloudflared's 90, or it would reuse a connection just as we close it.
_KEEP_ALIVE_SECONDS = 100
# Shorter than the 10 that Docker waits before it kills, leaving time for the checkpoint.
_DRAIN_SECONDS = 6


def serve_http(memory: Memory, settings: HttpSettings, toolsets: frozenset[str]) -> None:
    """Serve until a signal comes, then finish open requests and bring the files up to date."""
    token = owner_token(settings, memory.home.settings.home)
    with _listen(settings) as listener, _server(memory, settings, token, toolsets, True) as server:
        logging.getLogger("merkwerk.requests").setLevel(logging.INFO)
        if trouble := memory.home.trouble():
            log.warning("%s", trouble)
        print(_how_to_connect(memory, settings, token), flush=True)
        server.run([listener])


def serve_dashboard(memory: Memory, settings: HttpSettings, visit: Callable[[str], object]) -> None:
    """For this computer alone. `visit` gets a link that signs in once."""
    token, toolsets = owner_token(settings, memory.home.settings.home), DEFAULT_TOOLSETS
    with _listen(settings) as listener, _server(memory, settings, token, toolsets, False) as server:
        code = server.app.state.door.sessions.one_time_code()
        visit(f"http://{settings.host}:{listener.getsockname()[1]}/sign-in?code={code}")
        server.run([listener])


@contextlib.contextmanager
def _server(
    memory: Memory, settings: HttpSettings, token: str, toolsets: frozenset[str], download: bool
) -> Iterator["_Server"]:
    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it quotes what it cannot parse
    with contextlib.closing(Service(memory, caller_of, download, note_call)) as service:
        credentials = Credentials(service, settings, token, toolsets)
        server = _Server(build_app(service, credentials, settings.public_url), service)
        # uvicorn raises the signal again when it is done, which would skip the checkpoint.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        yield server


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
        self.app, self._service = app, service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.subscriptions.end_streams()  # they would never end by themselves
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


def _how_to_connect(memory: Memory, settings: HttpSettings, token: str) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    host = "127.0.0.1" if host in ("0.0.0.0", "[::]") else host
    base = settings.public_url or f"http://{host}:{settings.port}"
    url = f"{base}/mcp"
    header = f"Authorization: Bearer {'$MCP_AUTH_TOKEN' if settings.token else token}"
    return (
        f"Merkwerk is serving {memory.home.settings.graph_path}\n"
        f"  URL     {url}\n"
        f"  Header  {header}\n"
        f"The dashboard is at {base}/\n"
        "To connect Claude Code:\n"
        f'  claude mcp add --scope user --transport http merkwerk {url} --header "{header}"'
    )
