"""The commands for the tokens that let assistants in."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from merkwerk.caller import OWNER, STORES, Caller, parse_audience
from merkwerk.cli import options
from merkwerk.cli.options import Audience, Json, ReadOnly, Stores, Tools, open_accounts, open_memory
from merkwerk.cli.output import report, say, say_json, warn
from merkwerk.errors import BadInput

if TYPE_CHECKING:
    from merkwerk.access.tokens import Token

commands = Typer(help="Give each assistant a token of its own for the HTTP server.")

_Name = Annotated[str, Argument(help="The assistant's name, as history records it.")]
_Person = Annotated[
    str, Option("--person", metavar="NAME", show_default=False, help="Whose, if not your own.")
]


@commands.command()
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
    person: _Person = OWNER,
    spaces: Annotated[
        str,
        Option(metavar="all|LIST", help="Only these spaces. A private one has its person's name."),
    ] = "",
    sync: Annotated[
        bool, Option("--sync", help="For another machine's `sync join`, not for an assistant.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Make a token and show it once."""
    from merkwerk.access.tokens import SYNC, Token
    from merkwerk.items import as_deadline
    from merkwerk.memory.reach import parse_reach
    from merkwerk.spaces.operator import parse_spaces, shared_spaces

    is_private = Caller("cli", parse_audience(audience)).has_private_audience
    if sync and (tools or stores or projects or read_only or not is_private):
        raise BadInput(
            "A device gets all of a person's memory, so --sync takes no --tools, --stores, "
            "--projects, --audience or --read-only."
        )
    deadline = None if expires is None else as_deadline("--expires", expires)
    with open_accounts() as (home, _):
        people = home.people
        if person != OWNER:
            people.require(person, is_shared=False)
        elif name == home.settings.harness:
            raise BadInput(
                f"The name {name} is the owner's, by ECC_MEMORY_HARNESS. Choose another."
            )
        token = Token(name, options.toolsets(tools), read_only, parse_audience(audience), deadline)
        with open_memory(space=person) as own:
            reach = parse_reach(own.home.stores.projects, token, projects)
        shared = [share.space for share in people.shares(person)]
        # The operator could share any with themselves, so naming one does that.
        chosen = parse_spaces(spaces, person, shared_spaces(people) if person == OWNER else shared)
        rights = replace(token, stores=options.stores(stores), projects=reach)
        rights = replace(rights, toolsets=SYNC, projects=None) if sync else rights
        secret = home.tokens.add(replace(rights, person=person, spaces=chosen))
        for space in sorted((chosen or set()) - {person, *shared}):
            people.share(space, person, read_only)
            warn(f"You are now a member of {space}, for every token of yours that names it.")
    if as_json:
        say_json({"name": name, "token": secret})
    else:
        say(secret)
        warn(f"This is the token of {name}. It is not shown again.")


@commands.command("list")
def list_tokens(person: _Person = OWNER, as_json: Json = False) -> None:
    """Show the tokens and OAuth grants, without their secrets."""
    from merkwerk.memory.reach import ALL, reach_names

    with open_accounts() as (home, _):
        if person != OWNER:
            home.people.require(person, is_shared=False)
        tokens = home.tokens.all(person)
    with open_memory(space=person) as own:
        reaches = {token: reach_names(own.home.stores.projects, token) for token in tokens}
    rows = [t.as_json() | {"projects": ALL if r is None else r} for t, r in reaches.items()]
    lines = [_describe(t, ALL if r is None else ",".join(r)) for t, r in reaches.items()]
    report(rows, [], as_json, *lines or ["No tokens. Make one with: merkwerk token add NAME"])


@commands.command()
def revoke(name: _Name, person: _Person = OWNER) -> None:
    """Shut a token or OAuth grant out, from its next request on."""
    from merkwerk.access.tokens import key_of

    with open_accounts() as (home, _):
        home.tokens.revoke(key_of(person, name))
    say(f"Revoked {name}.")


def _describe(token: "Token", projects: str) -> str:
    # A grant's expiry is that of its current access token, which it renews by itself.
    term = f"OAuth: {token.client}" if token.client else token.expires and f"until {token.expires}"
    used = f"last used {token.last_used[:16]}Z" if token.last_used else "never used"
    rights = [",".join(sorted(token.toolsets)), "read-only" * token.read_only, token.audience]
    stores = "all" if token.stores.issuperset(STORES) else ",".join(sorted(token.stores))
    rights += [f"stores: {stores}", f"projects: {projects or 'none'}"]
    rights += [f"spaces: {','.join(sorted(token.spaces))}"] if token.spaces else []
    return "  ".join(filter(None, [token.name.ljust(16), *rights, used, term]))
