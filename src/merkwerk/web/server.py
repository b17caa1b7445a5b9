"""Running the HTTP server."""

import contextlib
import errno
import logging
import os
import signal
import socket

import uvicorn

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
    with (
        _listen(settings) as listener,
        contextlib.closing(Service(memory, caller_of, download=True, observe=note_call)) as service,
    ):
        config = uvicorn.Config(
            build_app(
                service, Credentials(service, settings, token, toolsets), settings.public_url
            ),
            log_config=None,
            access_log=False,  # it would print ?token=
            server_header=False,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        logging.getLogger("merkwerk.requests").setLevel(logging.INFO)
        logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it quotes what it cannot parse
        server = _Server(config, service)
        # uvicorn raises the signal again when it is done, which would skip the checkpoint.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        if trouble := memory.home.trouble():
            log.warning("%s", trouble)
        print(_how_to_connect(memory, settings, token), flush=True)
        server.run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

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
    url = f"{settings.public_url or f'http://{host}:{settings.port}'}/mcp"
    header = f"Authorization: Bearer {'$MCP_AUTH_TOKEN' if settings.token else token}"
    return (
        f"Merkwerk is serving {memory.home.settings.graph_path}\n"
        f"  URL     {url}\n"
        f"  Header  {header}\n"
        "To connect Claude Code:\n"
        f'  claude mcp add --scope user --transport http merkwerk {url} --header "{header}"'
    )
