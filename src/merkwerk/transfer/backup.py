"""The whole home as one archive, consistent while servers write."""

import contextlib
import fnmatch
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from merkwerk.errors import BadInput
from merkwerk.memory.home import Home
from merkwerk.settings import ADOPTED_FILE
from merkwerk.storage import files
from merkwerk.storage.copies import copy_database
from merkwerk.storage.locks import ProcessLock
from merkwerk.stores.notes.vaults import vaults_of
from merkwerk.transfer import archive

OUTSIDE = "from-outside"
"""Where an archive keeps the graph and the user's notes if they do not live in the home."""
# What belongs to this machine or can be made again, and earlier copies.
NOT_BACKED_UP = (
    ADOPTED_FILE,
    "installed.json",
    "runtime*",
    "models",
    ".cache",
    ".git",
    "before-restore-*",
    "*.zip",
)
_TRANSIENT = ("*.lock", ".*.tmp", "index.db", "*.db-wal", "*.db-shm", "*.db.corrupt-*", ".*.signed")


def back_up(home: Home, target: Path) -> int:
    """Returns the number of files."""
    if target.exists():
        raise BadInput(f"{target} exists already. Name another file.")
    # Copied first and compressed afterwards, so that writers wait as briefly as can be.
    with tempfile.TemporaryDirectory(".tmp", ".backup-", target.parent) as scratch:

        def copy() -> None:
            with still(home), home.database.writing():
                for name, path in _sources(home):
                    files.make_folder((copy := Path(scratch, name)).parent)
                    with contextlib.suppress(FileNotFoundError):
                        (copy_database if path.suffix == ".db" else shutil.copyfile)(path, copy)

        home.graph.try_checkpoint()  # so that the graph file alone is enough to import
        home.database.run(copy)
        return archive.pack(Path(scratch), target)


@contextlib.contextmanager
def still(home: Home) -> Iterator[None]:
    """Keep every process from writing the graph."""
    file = home.graph.file
    lockable = file.path.parent.exists() and file.folder_is_writable()
    with ProcessLock(file.lock).held() if lockable else contextlib.nullcontext():
        yield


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
        skipped = _TRANSIENT + (NOT_BACKED_UP if name == Path() else (".git",))
        if matches(path.name, skipped) or (path.is_symlink() and not follow):
            continue
        if path.is_dir():
            yield from _walk(
                path, name / path.name, follow and path.name == "memory" and name == Path()
            )
        elif path.is_file():
            yield name / path.name, path
