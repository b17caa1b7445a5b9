"""The whole home as one archive, made while servers write, and put back over any damage."""

import contextlib
import fnmatch
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from merkwerk.access.tokens import Tokens
from merkwerk.caller import Caller
from merkwerk.errors import BadInput, StorageError
from merkwerk.journal.journal import ACCESS, EVERYWHERE
from merkwerk.memory.home import Home
from merkwerk.memory.upgrade import upgrade
from merkwerk.memory.view import View
from merkwerk.settings import ADOPTED_FILE
from merkwerk.storage import files
from merkwerk.storage.database import VERSION, Database
from merkwerk.stores.notes.vaults import vaults_of
from merkwerk.transfer import archive

OUTSIDE = "from-outside"
"""Where an archive keeps the graph and the user's notes if they do not live in the home."""
# What belongs to this machine or can be made again, and earlier copies.
_OF_THIS_MACHINE = (ADOPTED_FILE, "installed.json", "runtime*", "models", ".cache")
NOT_BACKED_UP = (*_OF_THIS_MACHINE, ".git", "before-restore-*", "*.zip")
_TRANSIENT = ("*.lock", ".*.tmp", "index.db", "*.db-wal", "*.db-shm", "*.db.corrupt-*")
# Each of these speaks of this copy of the home only.
_MARKERS = (".*.signed", ".has-*", ".change", ".revoked")


def back_up(home: Home, target: Path) -> int:
    """Returns the number of files."""
    if target.exists():
        raise BadInput(f"{target} exists already. Name another file.")
    # Copied first and compressed afterwards, so that writers wait as briefly as can be.
    with tempfile.TemporaryDirectory(".tmp", ".backup-", target.parent) as scratch:
        # So that the journal has every hand edit, and the graph file alone is enough to import.
        home.database.run(lambda: View(home.stores, Caller.owner("cli", None)))
        home.graph.try_checkpoint()
        home.database.run(lambda: _copy(home, Path(scratch)))
        return archive.pack(Path(scratch), target)


def _copy(home: Home, folder: Path) -> None:
    databases = {d.path: d for d in (home.tokens.database, home.journal.database)}
    for database in databases.values():
        database.check()  # a copy of a damaged one could not be restored
    with _all_locks(home):
        for name, path in _sources(home):
            files.make_folder((copy := folder / name).parent)
            if path in databases:
                databases[path].copy_to(copy)
            else:
                with contextlib.suppress(FileNotFoundError):
                    shutil.copyfile(path, copy)


def _all_locks(home: Home) -> contextlib.AbstractContextManager[None]:
    graphs = [home.graph] if home.graph.path.parent.exists() else []
    return home.stores.locked(graphs, catch_up=False)


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def _sources(home: Home) -> Iterator[tuple[Path, Path]]:
    root, file = home.settings.home, home.graph.file
    yield from _walk(root, Path(), follow=True)
    given = home.settings.graph_path
    inside = given.is_relative_to(root)
    graph = given.relative_to(root) if inside else Path(OUTSIDE, "memory.jsonl")
    yield graph, file.path
    # It stands beside a symlink's target, where the walk does not get.
    yield graph.with_name(f"{graph.name}.pending"), file.pending
    notes = vaults_of(None, home.settings)[-1].root
    if not notes.is_relative_to(root):
        yield from _walk(notes, Path(OUTSIDE, "notes"), follow=False)


def _walk(folder: Path, name: Path, follow: bool) -> Iterator[tuple[Path, Path]]:
    """People link the profile to their dotfiles. In a vault, links are never followed."""
    cache = Path(os.environ.get("HF_HOME", "/")).absolute()
    for path in sorted(folder.iterdir()) if folder.is_dir() and folder != cache else ():
        skipped = _TRANSIENT + _MARKERS + (NOT_BACKED_UP if name == Path() else (".git",))
        if matches(path.name, skipped) or (path.is_symlink() and not follow):
            continue
        if path.is_dir():
            yield from _walk(path, name / path.name, follow and name / path.name == Path("memory"))
        elif path.is_file():
            yield name / path.name, path


# These go even if the backup has none, or they would mix with it.
_STORES = ("memory.jsonl", "memory.jsonl.pending", "memory", "conversations", ".ecc", OUTSIDE)


@dataclass(frozen=True)
class Restored:
    files: int
    kept_in: Path
    outside: list[Path]
    """What came from outside the home and now waits inside it to be imported."""


def restore(home: Home, source: Path) -> Restored:
    root = home.settings.home
    files.make_folder(root)
    with tempfile.TemporaryDirectory(".tmp", ".restore-", root) as scratch:
        new = Path(scratch)
        count = archive.unpack(source, new)
        if any(matches(path.name, NOT_BACKED_UP) for path in new.iterdir()):
            raise BadInput(f"{source} holds files that no backup does. Nothing was changed.")
        for path in new.glob("*.db"):
            _require_usable(path)
        upgrade(new)
        kept = Path(tempfile.mkdtemp("", time.strftime("before-restore-%Y%m%d-%H%M%S-"), root))
        home.database.run(lambda: _swap(home, new, kept))
    return Restored(count, kept, sorted((root / OUTSIDE).glob("*")))


def _require_usable(path: Path) -> None:
    try:
        with closing(sqlite3.connect(path)) as database:
            verdict = database.execute("PRAGMA quick_check").fetchone()[0]
            version = database.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.Error as error:
        verdict, version = str(error), 0
    if verdict != "ok":
        raise StorageError(f"The database {path.name} in it is damaged: {verdict}")
    if version > VERSION:
        raise StorageError("It was made by a newer Merkwerk. Upgrade this one.")


def _takes_tokens(home: Home) -> bool:
    """Access must not turn back, so only an unused home or one that lost its tokens takes any."""
    home.tokens.database.check()
    is_used = home.journal.authors() or home.journal.is_loss(EVERYWHERE)
    return not home.tokens.all() and (home.journal.is_loss(ACCESS) or not is_used)


def _swap(home: Home, new: Path, kept: Path) -> None:
    """Whole entries of the home move, so nothing is ever written through a symlink."""
    root, journal, access = home.settings.home, home.journal, home.tokens.database
    names = {*_STORES, *(path.name for path in new.iterdir())}
    apart = (journal.database.path.name, access.path.name, *_TRANSIENT, *_MARKERS)
    with _all_locks(home), contextlib.ExitStack() as rollback:
        databases = [journal.database]
        if _takes_tokens(home) and (new / access.path.name).exists():
            databases.append(access)
            with closing(Database(new / access.path.name, "")) as restored:
                home.tokens.revoke_again(Tokens(restored))
        places = {source: journal.places(source) for source in home.stores.sources}
        for name in sorted(name for name in names if not matches(name, apart)):
            for old, target in ((root / name, kept / name), (new / name, root / name)):
                if old.exists() or old.is_symlink():
                    old.rename(target)
                    rollback.callback(target.rename, old)
        files.sync_folder(root)
        # Servers notice a new file at their next call. The index is made again from the files.
        for database in databases:
            if (path := new / database.path.name).exists():
                database.replace(path, kept / path.name)
        rollback.pop_all()
        home.database.replace(None)
        # A purge must still reach the projects that were opened after the backup.
        for source, own in places.items():
            for place in own.keys() - journal.places(source).keys():
                journal.note_place(source, place, own[place])
