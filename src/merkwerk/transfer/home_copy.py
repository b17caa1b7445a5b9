"""One home's part of a backup: copied while servers write, and put back over any damage."""

import contextlib
import fnmatch
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from merkwerk.access.link import HEALTH, LINK
from merkwerk.access.tokens import Tokens
from merkwerk.caller import Caller
from merkwerk.errors import BadInput, MerkwerkError, StorageError
from merkwerk.journal.journal import ACCESS, EVERYWHERE
from merkwerk.memory.home import Home
from merkwerk.memory.upgrade import upgrade
from merkwerk.memory.view import View
from merkwerk.settings import ADOPTED_FILE, SPACES_FOLDER
from merkwerk.storage import files
from merkwerk.storage.database import VERSION, Database
from merkwerk.storage.locks import LOCK_TIMEOUT_SECONDS, holding
from merkwerk.stores.notes.store import VaultStore
from merkwerk.stores.notes.vaults import WAITING, Vault, make_folder, scan, vaults_of
from merkwerk.stores.sighting import short_name

OUTSIDE = "from-outside"
"""Where an archive keeps the graph and the notes that do not live in the home."""
_PROJECT_NOTES = "project-notes-"
# What belongs to this machine or can be made again, and earlier copies.
_OF_THIS_MACHINE = (
    ADOPTED_FILE,
    "installed.json",
    "runtime*",
    "models",
    ".cache",
    ".hooks",
    LINK,
    HEALTH,
    "caches",
)
NOT_BACKED_UP = (*_OF_THIS_MACHINE, ".git", "before-restore-*", "*.zip", SPACES_FOLDER)
_TRANSIENT = (
    *("*.lock", ".*.tmp", "index.db", "*.db-wal", "*.db-shm", "*.db.corrupt-*"),
    "lost+found",  # a home on a volume of its own has this folder, which only root may read
)
# Each of these speaks of this copy of the home only.
_MARKERS = (".*.signed", ".has-*", ".change", ".revoked")


def copy_home(home: Home, folder: Path, project: Path | None) -> None:
    """Copy a home into a folder, with the notes of `project` even if it has never opened them."""
    # So that the journal has every hand edit, and the graph file alone is enough to import.
    home.database.run(lambda: View(home.stores, _owner(project)))
    home.graph.try_checkpoint()
    home.database.run(lambda: _copy(home, folder, project))


def _owner(project: Path | None) -> Caller:
    return replace(Caller.owner("cli", project), all_projects=True)


def _project_vaults(home: Home, project: Path | None) -> dict[str, Vault]:
    """Those outside the home, by their name in an archive. A vault's folder may be gone."""
    found, root = {}, home.settings.home.resolve()
    for store in VaultStore.everywhere(home.stores, _owner(project)):
        if store.vault.scope == "project" and not store.root.is_relative_to(root):
            folder = short_name(store.root.parents[:3][-1].name)
            found[f"{_PROJECT_NOTES}{folder}-{store.handle}"] = store.vault
    return found


def _copy(home: Home, folder: Path, project: Path | None) -> None:
    databases = {d.path: d for d in (home.tokens.database, home.journal.database)}
    for database in databases.values():
        if database.path.exists() or not home.settings.is_space:  # a space has no tokens
            database.check()  # a copy of a damaged one could not be restored
    vaults = _project_vaults(home, project)
    with _all_locks(home):
        for name, path in _sources(home, vaults):
            files.make_folder((copy := folder / name).parent)
            if path in databases:
                databases[path].copy_to(copy)
            else:
                with contextlib.suppress(FileNotFoundError):
                    shutil.copyfile(path, copy)


@contextlib.contextmanager
def _all_locks(home: Home) -> Iterator[None]:
    log = home.journal.log
    graphs = [home.graph] if home.graph.path.parent.exists() else []
    with (
        holding([log.lock()] * log.is_kept(), LOCK_TIMEOUT_SECONDS, home.database.pause),
        home.stores.locked(graphs, catch_up=False),
    ):
        yield


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def _sources(home: Home, vaults: dict[str, Vault]) -> Iterator[tuple[Path, Path]]:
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
    for name, vault in vaults.items():
        if vault.exists():
            yield from _walk(vault.root, Path(OUTSIDE, name, "project"), follow=False)


def _walk(folder: Path, name: Path, follow: bool) -> Iterator[tuple[Path, Path]]:
    """People link profile files to their dotfiles. In a vault, links are never followed."""
    cache = Path(os.environ.get("HF_HOME", "/")).absolute()
    for path in sorted(folder.iterdir()) if folder.is_dir() and folder != cache else ():
        skipped = _TRANSIENT + _MARKERS + (NOT_BACKED_UP if name == Path() else (".git",))
        is_project = name == Path("projects") and path.is_dir()  # whatever it is called
        if (matches(path.name, skipped) and not is_project) or (path.is_symlink() and not follow):
            continue
        if path.is_dir():
            has_profiles = is_project or name / path.name in (Path("memory"), Path("projects"))
            yield from _walk(path, name / path.name, follow and has_profiles)
        elif path.is_file():
            yield name / path.name, path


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
    return path.name.startswith(_PROJECT_NOTES)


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
    vaults = home.database.run(lambda: _project_vaults(home, project))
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
    apart = (journal.database.path.name, access.path.name, *_TRANSIENT, *_MARKERS)
    with _all_locks(home), contextlib.ExitStack() as rollback:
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
