"""`merkwerk token`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from merkwerk.caller import DEFAULT_TOOLSETS, parse_audience, parse_toolsets
from merkwerk.cli import options
from merkwerk.cli.opening import open_memory
from merkwerk.cli.output import say, say_json, warn
from merkwerk.errors import BadInput

if TYPE_CHECKING:
    from merkwerk.access.tokens import Token

commands = Typer(help="Give each assistant a token of its own for the HTTP server.")

_Name = Annotated[str, Argument(help="The assistant's name, as history records it.")]


@commands.command()
def add(
    name: _Name,
    tools: options.Tools = None,
    audience: options.Audience = "private",
    read_only: options.ReadOnly = False,
    expires: Annotated[
        str | None, Option(metavar="WHEN", help="As 90d or 12h, or an ISO date or time.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Make a token and show it once."""
    from merkwerk.access.tokens import Token
    from merkwerk.memory.moments import as_deadline

    toolsets = DEFAULT_TOOLSETS if tools is None else parse_toolsets(tools)
    deadline = None if expires is None else as_deadline("--expires", expires)
    with open_memory() as memory:
        if name == memory.home.settings.harness:
            raise BadInput(
                f"The name {name} is the owner's, by ECC_MEMORY_HARNESS. Choose another."
            )
        secret = memory.home.tokens.add(
            Token(name, toolsets, read_only, parse_audience(audience), deadline)
        )
    if as_json:
        say_json({"name": name, "token": secret})
    else:
        say(secret)
        warn(f"This is the token of {name}. It is not shown again.")


@commands.command("list")
def list_tokens(as_json: options.Json = False) -> None:
    """Show the tokens and OAuth grants, without their secrets."""
    with open_memory() as memory:
        tokens = memory.home.tokens.all()
    if as_json:
        say_json([token.as_json() for token in tokens])
    else:
        say(
            *[_describe(token) for token in tokens]
            or ["No tokens. Make one with: merkwerk token add NAME"]
        )


@commands.command()
def revoke(name: _Name) -> None:
    """Shut a token or OAuth grant out, from its next request on."""
    with open_memory() as memory:
        memory.home.tokens.revoke(name)
    say(f"Revoked {name}.")


def _describe(token: "Token") -> str:
    # A grant's expiry is that of its current access token, which it renews by itself.
    term = f"OAuth: {token.client}" if token.client else token.expires and f"until {token.expires}"
    used = f"last used {token.last_used[:16]}Z" if token.last_used else "never used"
    rights = [",".join(sorted(token.toolsets)), "read-only" * token.read_only, token.audience]
    return "  ".join(filter(None, [token.name.ljust(16), *rights, used, term]))
