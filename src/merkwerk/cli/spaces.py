"""The commands for the people of a server and its shared spaces."""

from typing import Annotated

from typer import Argument, Option, Typer

from merkwerk.cli.options import Json, ReadOnly, open_accounts
from merkwerk.cli.output import report, say, say_json, warn

person_commands = Typer(help="Give other people a private memory on your server.")
space_commands = Typer(help="Make memories that several people share.")

_Person = Annotated[str, Argument(help="A person's name.")]
_Space = Annotated[str, Argument(help="A shared space's name.")]
_Erase = Annotated[bool, Option("--erase", help="Delete the space for good.")]


@person_commands.command("add")
def add_person(name: _Person, as_json: Json = False) -> None:
    """Make a person with a private space, and show their own token once."""
    from merkwerk.spaces import operator

    with open_accounts() as (home, places):
        _show_token(name, operator.add_person(home, name, places), as_json)


@person_commands.command("list")
def list_people(as_json: Json = False) -> None:
    """Show the people and the spaces that are shared with each."""
    with open_accounts() as (home, _):
        people = home.people
        found = [(one, people.shares(one.name)) for one in people.all() if not one.is_shared]
    rows = [
        {"name": one.name, "created": one.created, "spaces": [share.space for share in shares]}
        for one, shares in found
    ]
    lines = [_line(one.name, {s.space: s.read_only for s in shares}) for one, shares in found]
    report(rows, [], as_json, *lines or ["Only you. Add someone with: merkwerk person add NAME"])


@person_commands.command()
def reset(name: _Person, as_json: Json = False) -> None:
    """Give a person a new token of their own. Those of their assistants stay."""
    with open_accounts() as (home, _):
        home.people.require(name, is_shared=False)
        _show_token(name, home.tokens.add_own(name), as_json)


@person_commands.command("remove")
def remove_person(name: _Person, erase: _Erase = False) -> None:
    """End all of a person's tokens and set their space aside. What they shared stays."""
    _remove(name, is_shared=False, erase=erase)


@space_commands.command("add")
def add_space(name: _Space, as_json: Json = False) -> None:
    """Make a shared space."""
    from merkwerk.spaces import operator
    from merkwerk.spaces.folders import handle_of

    with open_accounts() as (home, places):
        operator.add_space(home, name, places)
    line = f"Added {name}. Let someone in with: merkwerk space share {handle_of(name)} PERSON"
    report({"name": name}, [], as_json, line)


@space_commands.command("list")
def list_spaces(as_json: Json = False) -> None:
    """Show the shared spaces and their members."""
    from merkwerk.spaces.folders import handle_of
    from merkwerk.spaces.operator import shared_spaces

    with open_accounts() as (home, _):
        people = home.people
        found = {name: people.members(name) for name in shared_spaces(people)}
    rows = [
        {
            "name": name,
            "path": f"/spaces/{handle_of(name)}/mcp",
            "members": [{"name": person, "readOnly": only} for person, only in members.items()],
        }
        for name, members in found.items()
    ]
    lines = [_line(name, members) for name, members in found.items()]
    report(rows, [], as_json, *lines or ["No shared space. Make one with: merkwerk space add NAME"])


@space_commands.command("remove")
def remove_space(name: _Space, erase: _Erase = False) -> None:
    """End a shared space and set its folder aside."""
    _remove(_shared(name), is_shared=True, erase=erase)


@space_commands.command()
def share(name: _Space, person: _Person, read_only: ReadOnly = False) -> None:
    """Let a person in, or change their right, from the next request on."""
    with open_accounts() as (home, _):
        home.people.share(name := _shared(name), person, read_only)
    say(f"{person} may {'read' if read_only else 'read and write'} in {name}.")


@space_commands.command()
def unshare(name: _Space, person: _Person) -> None:
    """Shut a person out, from the next request on. What they wrote stays."""
    with open_accounts() as (home, _):
        home.people.unshare(name := _shared(name), person)
    say(f"{person} no longer reaches {name}.")


def _shared(text: str) -> str:
    from merkwerk.spaces.operator import shared_spaces
    from merkwerk.spaces.refs import named

    with open_accounts() as (home, _):
        return named(text, shared_spaces(home.people))


def _remove(name: str, is_shared: bool, erase: bool) -> None:
    from merkwerk.spaces import operator

    with open_accounts() as (home, places):
        aside = operator.remove(home, name, is_shared, erase, places)
    fate = "Backups still hold the space." if erase else aside and f"The space is now in {aside}"
    say(f"Removed {name}. {fate or ''}".strip())


def _show_token(name: str, secret: str, as_json: bool) -> None:
    if as_json:
        say_json({"name": name, "token": secret})
    else:
        say(secret)
        warn(f"Give this token to {name}, who signs in with it. It is not shown again.")


def _line(name: str, others: dict[str, bool]) -> str:
    shown = (other + " (read-only)" * read_only for other, read_only in others.items())
    return f"{name:16}  {', '.join(shown)}".rstrip()
