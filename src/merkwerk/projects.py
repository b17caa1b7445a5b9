"""Finding the project that a client works in, and what it is known by on every machine."""

import contextlib
import contextvars
import functools
import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from merkwerk import git
from merkwerk.settings import Settings

T = TypeVar("T")

# Cursor joins its folders with commas, which a folder's name may hold too.
_BETWEEN_FOLDERS = re.compile(r",\s*(?=[/\\~]|[A-Za-z]:[/\\])")
# A URL, or scp's `user@host:path`. Credentials, the port and a query stay out.
_REMOTE = re.compile(
    r"(?P<url>[a-z+]+://)?(?(url)(?:.*@)?|(?:[^/:]*@)?)(?P<host>\[[^]]+\]|[^/\\:@]{2,})"
    r"(?(url)(?::\d*)?/|:)(?P<path>[^?#]+)"
)
_MOST_CLONES = 3

_Finder = Callable[[Path, Settings], Path | None]
_found = contextvars.ContextVar[dict[Hashable, Any]]("found")


@dataclass(frozen=True)
class Project:
    folder: Path
    source: str
    """What named the folder."""


def find_project(
    settings: Settings, working: Path = Path(), env: Mapping[str, str] = os.environ
) -> Project | None:
    """`--project` is final. Any other source is passed over if it names no project."""
    if settings.project:
        return Project(settings.project, "--project")
    if settings.is_space:  # the folder that the server runs in is its owner's
        return Project(settings.home, "the space")
    sources = {
        "CLAUDE_PROJECT_DIR": [env.get("CLAUDE_PROJECT_DIR", "")],
        "WORKSPACE_FOLDER_PATHS": _BETWEEN_FOLDERS.split(env.get("WORKSPACE_FOLDER_PATHS", "")),
        "the working directory": [str(working)],
    }
    for source, names in sources.items():
        if folder := first_project(names, settings):
            return Project(folder, source)
    return None


def first_project(names: Iterable[str], settings: Settings) -> Path | None:
    """The first of these folders that exists and belongs to a project."""
    # Unlike Path's methods, these two raise for no name, however odd.
    folders = (os.path.expanduser(name) for name in names)  # noqa: PTH111
    existing = (Path(folder).absolute() for folder in folders if os.path.isdir(folder))  # noqa: PTH112
    return next((folder for folder in existing if project_root(folder, settings)), None)


@contextlib.contextmanager
def looking_once() -> Iterator[None]:
    """In the block, each root and project is looked for on the disk only once."""
    token = _found.set(_found.get({}))
    try:
        yield
    finally:
        _found.reset(token)


def look_again() -> None:
    """Forget what was found within `looking_once`."""
    _found.get({}).clear()


def looked_up(key: Hashable, find: Callable[[], T]) -> T:
    """What `find` gives, or within `looking_once` what it gave for this key before."""
    if (known := _found.get(None)) is None:
        return find()
    if key not in known:
        known[key] = find()
    found: T = known[key]
    return found


def _once(find: _Finder) -> _Finder:
    @functools.wraps(find)
    def found(folder: Path, settings: Settings) -> Path | None:
        return looked_up((find, folder, settings.home), lambda: find(folder, settings))

    return found


@_once
def project_root(folder: Path, settings: Settings) -> Path | None:
    """The git root, else the folder itself. The user's home folder and `/` are no project."""
    # Each call asks several times, so the paths are taken apart once and only `.git` is looked for.
    start, candidates = _candidates(os.path.realpath(folder), settings.user_folder, settings.home)
    return next((root for root, entry in candidates if os.path.lexists(entry)), start)


@functools.lru_cache(maxsize=256)
def _candidates(real: str, user: Path, home: Path) -> tuple[Path | None, list[tuple[Path, str]]]:
    """The root if there is no repository, and each folder that may be one, with its `.git`."""
    folder, user = Path(real), real_path(user)
    if folder in (user, folder.parent):
        return None, []
    if folder == real_path(home):  # a server's own notes, wherever its home lies
        return folder, []
    above = (c for c in (folder, *folder.parents) if c not in (user, c.parent))
    return folder, [(root, str(root / ".git")) for root in above]


@functools.lru_cache(maxsize=256)
def real_path(setting: Path) -> Path:
    return setting.resolve()


def git_folder(root: Path) -> Path | None:
    """What all worktrees of the repository at this root have in common."""
    entry = root / ".git"
    if os.path.isdir(entry):  # noqa: PTH112
        return entry
    with contextlib.suppress(OSError, ValueError):
        own = (root / entry.read_text("utf-8").removeprefix("gitdir:").strip()).resolve()
        if not (own / "commondir").exists():  # a submodule
            return own if (own / "HEAD").is_file() else None
        # Believe the link only if the repository names this worktree in return.
        if (own / (own / "gitdir").read_text("utf-8").strip()).resolve() == entry:
            return own.parents[1]
    return None


@_once
def root_around(root: Path, settings: Settings) -> Path | None:
    """For a submodule, the root of the repository that lists it."""
    if os.path.lexists(root / ".git") and (outer := project_root(root.parent, settings)):
        listed = re.escape(root.relative_to(outer).as_posix())
        with contextlib.suppress(OSError):
            modules = (outer / ".gitmodules").read_text("utf-8", "replace")
            return outer if re.search(rf'(?m)^\s*path\s*=\s*"?{listed}"?\s*$', modules) else None
    return None


@dataclass(frozen=True)
class Identity:
    key: str
    """`config:`, `remote:` or `commit:` and a value that every clone has. Empty if none does."""
    name: str


def identify(repository: Path, depth: int = 0) -> Identity:
    """Find the identity of the repository that has this common git folder."""
    config = "config", "--file", str(repository / "config"), "--includes", "--get"
    if configured := _git(repository, *config, "merkwerk.project"):
        return Identity(f"config:{configured.casefold()}", configured)
    folder = repository.parent if repository.name.startswith(".") else repository
    name = folder.name.removesuffix(".git")
    if _git(repository, *config, "remote.origin.url"):
        url = _git(repository, "ls-remote", "--get-url", "origin")  # with `insteadOf` applied
        if not url.startswith("file:") and (remote := _REMOTE.match(url)):
            path = remote["path"].strip("/").removesuffix(".git")
            return Identity(f"remote:{remote['host']}/{path}".casefold(), path.rpartition("/")[2])
        origin = Path(os.path.realpath(folder / url.removeprefix("file://")))
        name, source = origin.name.removesuffix(".git") or name, git_folder(origin)
        # A clone of a folder on this machine is that folder's project.
        found = identify(source or origin, depth + 1) if depth < _MOST_CLONES else None
        if found and found.key and (source or not found.key.startswith("commit:")):
            return found
        return Identity(f"remote:{origin}", name)
    first = _git(repository, "rev-list", "--max-parents=0", "--first-parent", "HEAD")
    return Identity(first and f"commit:{first}", name)


def allows_capture(folder: Path | None, settings: Settings) -> bool:
    """Whether the sessions in this folder may be captured.

    They may not if `merkwerk.capture` is off in its repository or, for a submodule, in the one
    around it, or if git cannot be asked.
    """
    root = folder and project_root(folder, settings)
    # Git follows a worktree's `.git` itself, and without a repository reads the global files.
    entry, key = (root or settings.home) / ".git", "merkwerk.capture"
    # Every repository has the second key, so no answer at all means that git could not be asked.
    said = _git(entry, "config", "--get-regexp", rf"^({re.escape(key)}|core\.repositoryformat.*)$")
    if not said and (common := root and git_folder(root)) and (common / "config").exists():
        return False
    if key in said and _git(entry, "config", "--bool", "--get", key) != "true":
        return False
    around = root and root_around(root, settings)
    return not around or allows_capture(around, settings)


def _git(repository: Path, *arguments: str) -> str:
    return git.ask("--git-dir", str(repository), *arguments)
