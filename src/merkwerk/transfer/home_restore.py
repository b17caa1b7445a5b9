"""Putting one home's part of a backup in its place, over any damage."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from merkwerk.access.tokens import Tokens
from merkwerk.errors import BadInput, MerkwerkError, StorageError
from merkwerk.journal.journal import ACCESS, EVERYWHERE
from merkwerk.memory.home import Home
from merkwerk.memory.upgrade import upgrade
from merkwerk.storage import files
from merkwerk.storage.database import VERSION, Database
from merkwerk.stores.notes.vaults import WAITING, Vault, make_folder, scan
from merkwerk.transfer.home_copy import (
    MARKERS,
    NOT_BACKED_UP,
    OUTSIDE,
    PROJECT_NOTES,
    TRANSIENT,
    all_locks,
    matches,
    project_vaults,
)

# These go even if the backup has none, or they would mix with it.
_STORES = ("memory.jsonl", "memory.jsonl.pending", "memory", "conversations", ".ecc", OUTSIDE)
_PROJECTS = ("projects", "projects.json", WAITING)


@dataclass(frozen=True)
class Restored:
    files: int
    kept_in: Path
    outside: list[Path]
    """What came from outside the home and now waits inside it to be imported."""
    returned: dict[Path, int]
    """How many lost files each project vault got back."""
    spaces: int = 0
    set_aside: tuple[Path, ...] = ()
    """The spaces in the archive that are none of this server's any more."""


def is_project_notes(path: Path) -> bool:
    """Whether an entry of `Restored.outside` holds the notes of a project."""
    return path.name.startswith(PROJECT_NOTES)


def check_copy(new: Path) -> None:
    """Before anything is changed, see that an unpacked home can be used, and upgrade it."""
    if any(matches(path.name, NOT_BACKED_UP) for path in new.iterdir()):
        raise BadInput("The archive holds files that no backup does. Nothing was changed.")
    for path in new.glob("*.db"):
        _require_usable(path)
    upgrade(new)


def put_in_place(home: Home, new: Path, project: Path | None) -> Restored:
    """Replace the home's files with those of `new`, a checked copy on the same file system."""
    root, count = home.settings.home, sum(1 for _ in files.files_under(new))
    files.make_folder(root)
    kept = Path(tempfile.mkdtemp("", time.strftime("before-restore-%Y%m%d-%H%M%S-"), root))
    # Asked before the swap, so that an archive never chooses where to write outside the home.
    vaults = home.database.run(lambda: project_vaults(home, project))
    home.database.run(lambda: _swap(home, new, kept))
    returned = home.database.run(lambda: _return_notes(home, vaults))
    return Restored(count, kept, sorted((root / OUTSIDE).glob("*")), returned)


def _return_notes(home: Home, vaults: dict[str, Vault]) -> dict[Path, int]:
    """Give each project vault its lost files, and count them. The rest waits for an import."""
    returned = {}
    with home.stores.locked([]):
        for name, vault in vaults.items():
            copy = home.settings.home / OUTSIDE / name / "project"
            if copy.is_dir() and vault.boundary.is_dir():
                with contextlib.suppress(MerkwerkError, OSError):
                    returned[vault.root] = _put_back(copy, vault)
    return {root: count for root, count in returned.items() if count}


def _put_back(copy: Path, vault: Vault) -> int:
    """Give the vault the files that it has lost, and drop the copy once it adds nothing."""
    # A note that was moved to another folder of the vault is not lost.
    held = {Path(os.fsdecode(path)).name for path in scan(vault.real_root())}
    count, is_whole = 0, True
    # The vault makes its own .gitignore.
    for path in sorted(p for p in copy.rglob("*") if p.is_file() and p != copy / ".gitignore"):
        relative, data = path.relative_to(copy), path.read_bytes()
        if path.name in held or os.path.lexists(vault.root / relative):
            is_whole = is_whole and files.content(vault.root / relative) == data
        else:
            files.replace(make_folder(vault, relative.parent.as_posix()) / path.name, data)
            count += 1
    if is_whole:
        shutil.rmtree(copy.parent)
    return count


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
    """Whether to restore the archive's tokens.

    Access must not turn back, so only an unused home or one that lost its tokens takes any.
    """
    home.tokens.database.check()
    is_used = home.journal.authors() or home.journal.is_loss(EVERYWHERE)
    has_any = home.tokens.of_everyone() or home.people.all()
    return not has_any and (home.journal.is_loss(ACCESS) or not is_used)


def _swap(home: Home, new: Path, kept: Path) -> None:
    """Whole entries of the home move, so nothing is ever written through a symlink."""
    root, journal, access = home.settings.home, home.journal, home.tokens.database
    names = {*_STORES, *_PROJECTS, *(path.name for path in new.iterdir())}
    apart = (journal.database.path.name, access.path.name, *TRANSIENT, *MARKERS)
    with all_locks(home), contextlib.ExitStack() as rollback:
        databases = [journal.database]
        if (new / access.path.name).exists() and _takes_tokens(home):
            databases.append(access)
            with closing(Database(new / access.path.name, "")) as restored:
                home.own_tokens.revoke_again(Tokens(restored))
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
