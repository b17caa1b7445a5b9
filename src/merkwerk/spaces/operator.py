"""What the server's operator does with people and spaces: their entry and their folder together."""

import contextlib
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from merkwerk.access.link import Link, with_shares
from merkwerk.access.people import People, Space
from merkwerk.caller import OWNER, Caller
from merkwerk.errors import BadInput, MerkwerkError, NotFound
from merkwerk.memory import Memory
from merkwerk.memory.doctor import Diagnosis, Place
from merkwerk.memory.home import Home
from merkwerk.memory.reach import ALL
from merkwerk.spaces.folders import Folders, Label, handle_of
from merkwerk.spaces.refs import named
from merkwerk.stores.protocol import Problem
from merkwerk.text import counted, listed, quoted


class Places(Protocol):
    """Where a server keeps its spaces: `Folders`, or a database."""

    def make(self, name: str, is_shared: bool) -> None: ...

    def copies_of(self, name: str) -> Sequence[object]: ...

    def set_aside(self, name: str) -> object: ...

    def erase(self, name: str) -> None: ...


def add_person(home: Home, name: str, places: Places | None = None) -> str:
    """Add a person and return their own token. They get back a folder that has their name."""

    def add() -> str:
        with home.people.database.writing():
            _add(home, name, False, places)
            return home.tokens.add_own(name)

    return home.people.database.run(add)


def add_space(home: Home, name: str, places: Places | None = None) -> None:
    home.people.database.run(lambda: _add(home, name, True, places))


def remove(
    home: Home, name: str, is_shared: bool, erase: bool, places: Places | None = None
) -> object:
    """Remove a person or a shared space. Unless it is erased, returns where it was set aside."""
    # A database does both or neither. A folder is moved only once nobody can get in.
    with home.people.database.writing() if places else contextlib.nullcontext():
        places = places or Folders.of_server(home.settings)
        if home.people.find(name) or not (erase and places.copies_of(name)):
            home.people.remove(name, is_shared)
        if not erase:
            return places.set_aside(name)
        places.erase(name)
    return None


def _add(home: Home, name: str, is_shared: bool, places: Places | None) -> None:
    if Link.of(home.settings.home):
        raise BadInput("This home has joined a server. Add people and spaces there.")
    with home.people.database.writing():
        home.people.add(name, is_shared)
        (places or Folders.of_server(home.settings)).make(name, is_shared)


def parse_spaces(text: str, person: str, shared: list[str]) -> frozenset[str] | None:
    """Parse a token's `--spaces` against the person's own space and the shared ones.

    None stands for the default.
    """
    known = [person, *shared]
    if (text := text.strip()) in known:  # a name may hold a comma
        return frozenset([text])
    if text == ALL:
        return frozenset(known) if person == OWNER else None
    names = [named(part.strip(), known) for part in text.split(",") if part.strip()]
    if unknown := [name for name in names if name not in known]:
        choices = listed([quoted(name) for name in known], len(known))
        raise BadInput(f"{quoted(unknown[0])} is none of the spaces to choose from: {choices}.")
    return frozenset(names) or None


def shared_spaces(people: People) -> list[str]:
    return [space.name for space in people.all() if space.is_shared]


def missing_spaces(home: Home) -> list[str]:
    folders = Folders.of_server(home.settings)
    return [space.name for space in _known(home) if not folders.path(space.name).is_dir()]


def _known(home: Home) -> list[Space]:
    """The home's people and shared spaces. A home without an access database does not get one."""
    return home.people.all() if home.people.database.was_made() else []


def open_space(folders: Folders, name: str, caller: Caller) -> Memory:
    """Open a space by its folder, which works even when the access database is lost."""
    if (folder := folders.path(name)).is_dir():
        return open_folder(folders, folder, caller)
    if by_handle := next((other for other in folders.all() if other.name == name), None):
        return open_folder(folders, by_handle, caller)
    raise NotFound(f"There is no space {quoted(name)}. See `person list` and `space list`.")


def open_folder(folders: Folders, folder: Path, caller: Caller) -> Memory:
    label, caller = Label.at(folder), replace(caller, project=folder)
    if label.name in (member := with_shares(caller, folders.root.parent)).spaces:
        caller = member.bound_to(label.name)  # on a device, nobody is the operator
    elif label.is_shared:
        caller = caller.inside(label.name)
    return Memory.of(Home(folders.settings_at(folder)), caller)


def examine(home: Home, caller: Caller, report: Diagnosis) -> None:
    """Add the spaces to the home's report. What is wrong inside one is only counted."""
    folders = Folders.of_server(home.settings)
    spaces = _known(home)
    spaces += (Space(name, True, "") for name in with_shares(caller, home.settings.home).spaces)
    if not (spaces or folders.all()):
        return
    shared = sum(space.is_shared for space in spaces)
    counts = {"people": len(spaces) - shared, "shared": shared}
    counts |= {"set aside": len(aside)} if (aside := folders.those_set_aside()) else {}
    report.places.append(Place("spaces", folders.root, counts))
    for space in spaces:
        report.problems += _problems(folders, space.name, caller)
    for folder in sorted({*folders.all()} - {folders.path(space.name) for space in spaces}):
        label = Label.at(folder)
        command = f"{'space' if label.is_shared else 'person'} add {shlex.quote(label.name)}"
        remedy = f"Move it away, or run: merkwerk {command}"
        report.problems.append(Problem(folder, None, "Nobody reaches this space.", remedy))


def _problems(folders: Folders, name: str, caller: Caller) -> Iterator[Problem]:
    folder, flag = folders.path(name), f"--space {handle_of(name)}"
    if not folder.is_dir():
        remedy = f"Put it back, or run: merkwerk restore {flag} ARCHIVE"
        yield Problem(folder, None, "The folder of this space is gone.", remedy)
        return
    try:
        with closing(open_folder(folders, folder, caller)) as memory:
            found = [p for p in memory.doctor().problems if p.path.is_relative_to(folder)]
        message = found and f"This space has {counted(len(found), 'problem')}."
    except MerkwerkError as error:
        message = str(error)
    if message:
        yield Problem(folder, None, message, f"Run: merkwerk doctor {flag}")
