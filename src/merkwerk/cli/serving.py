"""`merkwerk serve` and `merkwerk stdio`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from merkwerk.caller import (
    DEFAULT_TOOLSETS,
    SLUG,
    SLUG_RULE,
    TOOLSETS,
    Caller,
    parse_audience,
    parse_toolsets,
    slugified,
)
from merkwerk.cli import options
from merkwerk.cli.opening import open_as
from merkwerk.cli.output import warn
from merkwerk.errors import BadSetting
from merkwerk.projects import find_project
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
    settings, http = Settings.load(project=project), HttpSettings.load(host=host, port=port)
    name = _harness(settings) or "owner"
    caller = _caller(name, settings, tools, audience, read_only, settings.project or settings.home)
    from merkwerk.web.server import serve_http

    # Without --tools, a token may also have a toolset that is off by default.
    most = replace(caller, toolsets=frozenset(TOOLSETS)) if tools is None else caller
    serve_http(_open(most, settings), http, caller.toolsets)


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
    settings = Settings.load(project=project)
    name = client or _harness(settings)
    caller = _caller(name or "unknown", settings, tools, audience, read_only, _project(settings))
    if not name:
        caller = _without_notes(caller, asked_for=tools is not None)
    from merkwerk.mcp.stdio import serve_stdio

    serve_stdio(_open(caller, settings), named=bool(name))


@commands.command()
def dashboard(
    port: Annotated[int, Option(min=0, max=65535, help="By default, any free one.")] = 0,
    no_open: Annotated[bool, Option("--no-open", help="Only print the link.")] = False,
    project: options.Project = None,
) -> None:
    """Open the dashboard in the browser, signed in."""
    import threading
    import webbrowser

    from merkwerk.web.server import serve_dashboard

    def visit(link: str) -> None:
        print(
            f"The dashboard runs until you press Ctrl+C. This link signs in once:\n{link}",
            flush=True,
        )
        if not no_open:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

    settings = Settings.load(project=project)
    caller = _caller("owner", settings, ",".join(TOOLSETS), "private", False, _project(settings))
    serve_dashboard(
        _open(caller, settings), HttpSettings(port=port, token=HttpSettings.load().token), visit
    )


def _harness(settings: Settings) -> str | None:
    if settings.harness and not SLUG.fullmatch(settings.harness):
        raise BadSetting(f"ECC_MEMORY_HARNESS must be {SLUG_RULE}.")
    return settings.harness


def _project(settings: Settings) -> Path | None:
    found = find_project(settings)
    return found.folder if found else None


def _caller(
    name: str,
    settings: Settings,
    tools: str | None,
    audience: str,
    read_only: bool,
    project: Path | None,
) -> Caller:
    return Caller(
        name,
        parse_audience(audience),
        read_only,
        project,
        DEFAULT_TOOLSETS if tools is None else parse_toolsets(tools),
        harness=slugified(name),
        user_scope=settings.user_scope,
    )


def _without_notes(caller: Caller, asked_for: bool) -> Caller:
    """Who sees a note depends on the client's name, and a client could claim any."""
    if "notes" in caller.toolsets:
        problem = "The notes tools need a name for this client: set --client or ECC_MEMORY_HARNESS."
        if asked_for:
            raise BadSetting(problem)
        warn(problem)
    return replace(caller, harness=None, toolsets=caller.toolsets - {"notes"})


def _open(caller: Caller, settings: Settings) -> "Memory":
    # A checkpoint computes on its own thread; by default a request would wait 5 ms for each turn.
    sys.setswitchinterval(0.0005)
    return open_as(caller, settings)
