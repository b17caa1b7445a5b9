"""`merkwerk serve` and `merkwerk stdio`."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from merkwerk.caller import DEFAULT_TOOLSETS, Caller, parse_audience, parse_toolsets
from merkwerk.cli import options
from merkwerk.settings import HttpSettings, Settings

if TYPE_CHECKING:
    from merkwerk.memory import Memory

commands = Typer()


@commands.command()
def serve(
    host: Annotated[str | None, Option(help="Address to listen on. [default: 127.0.0.1]")] = None,
    port: Annotated[str | None, Option(metavar="NUMBER", help="[default: 4568]")] = None,
    tools: options.Tools = None,
    audience: options.Audience = "private",
    read_only: options.ReadOnly = False,
    project: options.Project = None,
) -> None:
    """Serve MCP over HTTP."""
    settings, http = Settings.load(), HttpSettings.load(host=host, port=port)
    caller = Caller(
        settings.harness or "owner", parse_audience(audience), read_only, project, _toolsets(tools)
    )
    from merkwerk.web.server import serve_http

    serve_http(_open(settings, caller), http)


@commands.command()
def stdio(
    client: Annotated[
        str | None, Option(metavar="NAME", help="This client's name, as history records it.")
    ] = None,
    tools: options.Tools = None,
    audience: options.Audience = "private",
    read_only: options.ReadOnly = False,
    project: options.Project = None,
) -> None:
    """Serve MCP to the client that started this process."""
    settings = Settings.load()
    name = client or settings.harness
    caller = Caller(
        name or "unknown", parse_audience(audience), read_only, project, _toolsets(tools)
    )
    from merkwerk.mcp.stdio import serve_stdio

    serve_stdio(_open(settings, caller), named=bool(name))


def _toolsets(tools: str | None) -> frozenset[str]:
    return DEFAULT_TOOLSETS if tools is None else parse_toolsets(tools)


def _open(settings: Settings, caller: Caller) -> "Memory":
    from merkwerk.home import Home
    from merkwerk.memory import Memory

    # A checkpoint computes on its own thread; by default a request would wait 5 ms for each turn.
    sys.setswitchinterval(0.0005)
    return Memory.of(Home(settings), caller)
