"""One home's part of a backup: what belongs to it, copied while servers write."""

import contextlib
import fnmatch
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from merkwerk.access.link import HEALTH, LINK
from merkwerk.caller import Caller
from merkwerk.memory.home import Home
from merkwerk.memory.view import View
from merkwerk.settings import ADOPTED_FILE, SPACES_FOLDER
from merkwerk.storage import files
from merkwerk.storage.locks import LOCK_TIMEOUT_SECONDS, holding
from merkwerk.stores.notes.store import VaultStore
from merkwerk.stores.notes.vaults import Vault, vaults_of
from merkwerk.stores.sighting import short_name

OUTSIDE = "from-outside"
"""Where an archive keeps the graph and the notes that do not live in the home."""
PROJECT_NOTES = "project-notes-"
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
TRANSIENT = (
    *("*.lock", ".*.tmp", "index.db", "*.db-wal", "*.db-shm", "*.db.corrupt-*"),
    "lost+found",  # a home on a volume of its own has this folder, which only root may read
)
# Each of these speaks of this copy of the home only.
MARKERS = (".*.signed", ".has-*", ".change", ".revoked")


def copy_home(home: Home, folder: Path, project: Path | None) -> None:
    """Copy a home into a folder, with the notes of `project` even if it has never opened them."""
    # So that the journal has every hand edit, and the graph file alone is enough to import.
    home.database.run(lambda: View(home.stores, _owner(project)))
    home.graph.try_checkpoint()
    home.database.run(lambda: _copy(home, folder, project))


def _owner(project: Path | None) -> Caller:
    return replace(Caller.owner("cli", project), all_projects=True)


def project_vaults(home: Home, project: Path | None) -> dict[str, Vault]:
    """Those outside the home, by their name in an archive. A vault's folder may be gone."""
    found, root = {}, home.settings.home.resolve()
    for store in VaultStore.everywhere(home.stores, _owner(project)):
        if store.vault.scope == "project" and not store.root.is_relative_to(root):
            folder = short_name(store.root.parents[:3][-1].name)
            found[f"{PROJECT_NOTES}{folder}-{store.handle}"] = store.vault
    return found


def _copy(home: Home, folder: Path, project: Path | None) -> None:
    databases = {d.path: d for d in (home.tokens.database, home.journal.database)}
    for database in databases.values():
        if database.path.exists() or not home.settings.is_space:  # a space has no tokens
            database.check()  # a copy of a damaged one could not be restored
    vaults = project_vaults(home, project)
    with all_locks(home):
        for name, path in _sources(home, vaults):
            files.make_folder((copy := folder / name).parent)
            if path in databases:
                databases[path].copy_to(copy)
            else:
                with contextlib.suppress(FileNotFoundError):
                    shutil.copyfile(path, copy)


@contextlib.contextmanager
def all_locks(home: Home) -> Iterator[None]:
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
        skipped = TRANSIENT + MARKERS + (NOT_BACKED_UP if name == Path() else (".git",))
        is_project = name == Path("projects") and path.is_dir()  # whatever it is called
        if (matches(path.name, skipped) and not is_project) or (path.is_symlink() and not follow):
            continue
        if path.is_dir():
            has_profiles = is_project or name / path.name in (Path("memory"), Path("projects"))
            yield from _walk(path, name / path.name, follow and has_profiles)
        elif path.is_file():
            yield name / path.name, path
