"""The commands that serve the memory, and those for the tokens that let assistants in."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from merkwerk.caller import STORES, TOOLSETS, Caller, parse_audience
from merkwerk.cli import options
from merkwerk.cli.options import Audience, Json, Project, ReadOnly, Stores, Tools, open_memory
from merkwerk.cli.output import report, say, say_json, warn
from merkwerk.errors import BadInput
from merkwerk.mcp.launch import Flags, caller_for, harness_of, window_caller
from merkwerk.settings import HttpSettings, Settings

if TYPE_CHECKING:
    from merkwerk.access.tokens import Token
    from merkwerk.memory import Memory

commands = Typer()
token_commands = Typer(help="Give each assistant a token of its own for the HTTP server.")

_Name = Annotated[str, Argument(help="The assistant's name, as history records it.")]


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
    serve_http(_open(most, settings), http, caller.toolsets)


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

    serve_stdio(_open(caller, settings), named)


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
    memory = _open(caller, settings)
    serve_dashboard(memory, HttpSettings(port=port, token=HttpSettings.load().token), visit)


def _open(caller: Caller, settings: Settings) -> "Memory":
    # A checkpoint computes on its own thread; by default a request would wait 5 ms for each turn.
    sys.setswitchinterval(0.0005)
    return options.open_as(caller, settings)


@token_commands.command()
def add(
    name: _Name,
    tools: Tools = None,
    audience: Audience = "private",
    read_only: ReadOnly = False,
    expires: Annotated[
        str | None, Option(metavar="WHEN", help="As 90d or 12h, or an ISO date or time.")
    ] = None,
    stores: Stores = None,
    projects: Annotated[
        str, Option(metavar="all|LIST", help="Projects that it reaches besides that of serve.")
    ] = "",
    as_json: Json = False,
) -> None:
    """Make a token and show it once."""
    from merkwerk.access.tokens import Token
    from merkwerk.items import as_deadline
    from merkwerk.memory.reach import parse_reach

    deadline = None if expires is None else as_deadline("--expires", expires)
    with open_memory() as memory:
        if name == memory.home.settings.harness:
            raise BadInput(
                f"The name {name} is the owner's, by ECC_MEMORY_HARNESS. Choose another."
            )
        token = Token(name, options.toolsets(tools), read_only, parse_audience(audience), deadline)
        reach = parse_reach(memory.home.stores.projects, token, projects)
        token = replace(token, stores=options.stores(stores), projects=reach)
        secret = memory.home.tokens.add(token)
    if as_json:
        say_json({"name": name, "token": secret})
    else:
        say(secret)
        warn(f"This is the token of {name}. It is not shown again.")


@token_commands.command("list")
def list_tokens(as_json: Json = False) -> None:
    """Show the tokens and OAuth grants, without their secrets."""
    from merkwerk.memory.reach import ALL, reach_names

    with open_memory() as memory:
        tokens = memory.home.tokens.all()
        reaches = {token: reach_names(memory.home.stores.projects, token) for token in tokens}
    rows = [t.as_json() | {"projects": ALL if r is None else r} for t, r in reaches.items()]
    lines = [_describe(t, ALL if r is None else ",".join(r)) for t, r in reaches.items()]
    report(rows, [], as_json, *lines or ["No tokens. Make one with: merkwerk token add NAME"])


@token_commands.command()
def revoke(name: _Name) -> None:
    """Shut a token or OAuth grant out, from its next request on."""
    with open_memory() as memory:
        memory.home.tokens.revoke(name)
    say(f"Revoked {name}.")


def _describe(token: "Token", projects: str) -> str:
    # A grant's expiry is that of its current access token, which it renews by itself.
    term = f"OAuth: {token.client}" if token.client else token.expires and f"until {token.expires}"
    used = f"last used {token.last_used[:16]}Z" if token.last_used else "never used"
    rights = [",".join(sorted(token.toolsets)), "read-only" * token.read_only, token.audience]
    stores = "all" if token.stores.issuperset(STORES) else ",".join(sorted(token.stores))
    rights += [f"stores: {stores}", f"projects: {projects or 'none'}"]
    return "  ".join(filter(None, [token.name.ljust(16), *rights, used, term]))
