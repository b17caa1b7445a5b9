"""The commands that serve the memory."""

import sys
from dataclasses import replace
from typing import Annotated

from typer import Option, Typer

from merkwerk.caller import TOOLSETS
from merkwerk.cli import options
from merkwerk.cli.options import Audience, Project, ReadOnly, Stores, Tools
from merkwerk.cli.output import warn
from merkwerk.mcp.launch import Flags, caller_for, harness_of, window_caller
from merkwerk.settings import HttpSettings, Settings

commands = Typer()


@commands.command()
def serve(
    host: Annotated[str | None, Option(help="Address to listen on. [default: 127.0.0.1]")] = None,
    port: Annotated[str | None, Option(metavar="NUMBER", help="[default: 4568]")] = None,
    tools: Tools = None,
    audience: Audience = "private",
    read_only: ReadOnly = False,
    project: Project = None,
    stores: Stores = None,
) -> None:
    """Serve MCP over HTTP."""
    settings, http = Settings.load(project=project), HttpSettings.load(host=host, port=port)
    flags = Flags(None, tools, audience, read_only, project, stores)
    caller = caller_for(harness_of(settings) or "owner", flags, settings)
    caller = replace(caller, project=settings.project or settings.home)
    from merkwerk.access.tokens import hosted
    from merkwerk.web.app import serve_http

    caller = hosted(caller, reach=None)
    # Without --tools, a token may also have a toolset that is off by default.
    most = replace(caller, toolsets=frozenset(TOOLSETS)) if tools is None else caller
    _share_the_interpreter()
    serve_http(most, settings, http, caller.toolsets)


@commands.command()
def stdio(
    client: Annotated[
        str | None, Option(metavar="NAME", help="This client's name, as history records it.")
    ] = None,
    tools: Tools = None,
    audience: Audience = "private",
    read_only: ReadOnly = False,
    project: Project = None,
    stores: Stores = None,
) -> None:
    """Serve MCP to the client that started this process."""
    settings = Settings.load(project=project)
    flags = Flags(client, tools, audience, read_only, project, stores)
    caller, named = window_caller(flags, settings, warn)
    from merkwerk.mcp.stdio import serve_stdio

    _share_the_interpreter()
    serve_stdio(options.open_as(caller, settings), named)


@commands.command()
def dashboard(
    port: Annotated[int, Option(min=0, max=65535, help="By default, any free one.")] = 0,
    no_open: Annotated[bool, Option("--no-open", help="Only print the link.")] = False,
    project: Project = None,
) -> None:
    """Open the dashboard in the browser, signed in."""
    import threading
    import webbrowser

    from merkwerk.web.app import serve_dashboard

    def visit(link: str) -> None:
        print("The dashboard runs until you press Ctrl+C. This link signs in once:")
        print(link, flush=True)
        if not no_open:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

    settings = Settings.load(project=project)
    caller = caller_for("owner", Flags(tools=",".join(TOOLSETS)), settings)
    _share_the_interpreter()
    serve_dashboard(
        caller, settings, HttpSettings(port=port, token=HttpSettings.load().token), visit
    )


def _share_the_interpreter() -> None:
    # A checkpoint computes on its own thread; by default a request would wait 5 ms for each turn.
    sys.setswitchinterval(0.0005)
