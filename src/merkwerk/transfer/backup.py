"""`backup` and `restore`: a home and its spaces as one archive."""

import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from merkwerk.access.people import People, Space
from merkwerk.access.tokens import Tokens
from merkwerk.errors import BadInput
from merkwerk.memory.home import Home
from merkwerk.settings import SPACES_FOLDER
from merkwerk.spaces.folders import LABEL, Folders, Label
from merkwerk.storage import files
from merkwerk.storage.database import Database
from merkwerk.text import quoted
from merkwerk.transfer import archive
from merkwerk.transfer.home_copy import copy_home
from merkwerk.transfer.home_restore import Restored, check_copy, put_in_place


def back_up(home: Home, target: Path, project: Path | None = None) -> int:
    """Write the home and its spaces to a new archive, and return the number of its files."""
    if target.exists():
        raise BadInput(f"{target} exists already. Name another file.")
    folders = Folders.of_server(home.settings)
    # Copied first and compressed afterwards, so that writers wait as briefly as can be.
    with tempfile.TemporaryDirectory(".tmp", ".backup-", target.parent) as scratch:
        copy_home(home, Path(scratch), project)
        for folder in folders.all():
            with closing(Home(folders.settings_at(folder))) as space:
                copy_home(space, Path(scratch, SPACES_FOLDER, folder.name), folder)
        return archive.pack(Path(scratch), target)


def restore(home: Home, source: Path, project: Path | None = None) -> Restored:
    """Put an archive in place of the home. Spaces that are newer than the archive stay."""
    folders = Folders.of_server(home.settings)
    with _scratch(home) as scratch:
        count, new, spaces = _unpack(source, Path(scratch))
        if (new / LABEL).exists():
            name = quoted(Label.at(new).name)
            raise BadInput(f"{source} is a backup of the space {name} alone. Name it with --space.")
        for copy in (new, *spaces):
            check_copy(copy)
        access = new / home.people.database.path.name
        then = _spaces_in(access) if spaces else {}
        done, aside = put_in_place(home, new, project), []
        # A home in use keeps its tokens. If it has never had people, it has none to shut out.
        if then and access.exists() and not (folders.root.exists() or home.people.all()):
            with closing(Database(access, "")) as database:
                home.people.take_over(People(Tokens(database)))
        now = {space.name: space for space in home.people.all()} if spaces else {}
        for copy in spaces:
            # Access does not turn back, and a name may be another person's by now.
            if then.get(name := Label.at(copy).name) == now.get(name):
                _put_space(folders, copy, folders.root / copy.name)
            else:
                aside.append(folders.move_aside(copy))
    return replace(done, files=count, spaces=len(spaces) - len(aside), set_aside=tuple(aside))


def restore_space(home: Home, source: Path, name: str, advice: str = "") -> Restored:
    """Restore one space from its own backup or from that of the whole server, and nothing else."""
    folders = Folders.of_server(home.settings)
    with _scratch(home) as scratch:
        _, new, spaces = _unpack(source, Path(scratch))
        copies = {Label.at(copy): copy for copy in (new, *spaces) if (copy / LABEL).exists()}
        wanted = (k for k in copies if name in (k.name, folders.path(k.name).name))
        if not (label := next(wanted, None)):
            raise BadInput(f"{source} holds no space {quoted(name)}. Nothing was changed.")
        home.people.require(label.name, label.is_shared)
        if Label.at(folder := folders.path(label.name)).id not in ("", label.id):
            raise BadInput(
                f"{source} holds an earlier space of that name, perhaps another person's. "
                f"To put it in place all the same, {advice or f'move {folder} away first'}."
            )
        check_copy(copies[label])
        return _put_space(folders, copies[label], folder)


def _scratch(home: Home) -> tempfile.TemporaryDirectory[str]:
    files.make_folder(home.settings.home)
    return tempfile.TemporaryDirectory(".tmp", ".restore-", home.settings.home)


def _unpack(source: Path, scratch: Path) -> tuple[int, Path, list[Path]]:
    """The number of files, the home, and its spaces apart from it."""
    files.make_folder(new := scratch / "home")
    count, apart = archive.unpack(source, new), scratch / SPACES_FOLDER
    if (new / SPACES_FOLDER).is_dir():
        (new / SPACES_FOLDER).rename(apart)
    return count, new, sorted(path for path in apart.glob("[!.]*") if path.is_dir())


def _spaces_in(access: Path) -> dict[str, Space]:
    if not access.exists():
        return {}
    with closing(Database(access, "")) as database:
        return {space.name: space for space in People(Tokens(database)).all()}


def _put_space(folders: Folders, copy: Path, folder: Path) -> Restored:
    with closing(Home(folders.settings_at(folder))) as space:
        return put_in_place(space, copy, folder)
