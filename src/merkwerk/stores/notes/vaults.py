"""Where the vaults are, and reading inside one, never through a symlink."""

import contextlib
import functools
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from merkwerk.errors import NotAllowed, StorageError
from merkwerk.projects import git_folder, project_root
from merkwerk.settings import Settings
from merkwerk.storage import files
from merkwerk.storage.decoding import decode
from merkwerk.storage.files import Signature
from merkwerk.stores.notes.records import SYMLINK, Fault

_INSIDE = Path(".ecc", "memory")
WAITING = "waiting"
NO_PROJECT = "all"
MOST_FILE_BYTES = 256 * 1024
_IGNORE_ALL = b"*\n!.gitignore\n"
_EXCLUDED = "/.ecc/memory/project/"
_SAFE_READ = os.O_RDONLY | sum(getattr(os, f"O_{n}", 0) for n in ("NOFOLLOW", "NONBLOCK", "BINARY"))


@dataclass(frozen=True)
class Vault:
    scope: str
    root: Path
    boundary: Path
    """The root must not lead out of this."""

    def real_root(self) -> Path:
        if (resolved := os.path.realpath(self.root)) == str(self.root):  # no link on the way
            return self.root
        real = Path(resolved)
        if self.root.is_symlink() or not real.is_relative_to(os.path.realpath(self.boundary)):
            raise NotAllowed(
                f"The {self.scope} vault is a symlink, or lies behind one that leads elsewhere. "
                "Make it a real folder."
            )
        return real

    def exists(self) -> bool:
        """A symlink does not count: in another folder, it must not fail this one's calls."""
        with contextlib.suppress(NotAllowed):
            return os.path.isdir(self.real_root())  # noqa: PTH112
        return False


def vaults_of(project: Path | None, settings: Settings) -> list[Vault]:
    """The vaults seen from a project's folder. A save goes to the first one of its scope."""
    vaults = []
    if project and settings.is_space:  # whatever a caller brings, a space ends at its folder
        project = settings.home
    if base := settings.notes_project_root:
        vaults += [Vault(scope, base / scope, base) for scope in ("project", "team")]
    elif root := project and project_root(project, settings):
        for folder in dict.fromkeys(_project_folders(root)):
            vaults.append(_vault_in(folder, "project"))
        vaults.append(_vault_in(root, "team"))
    if base := settings.notes_user_root:
        return [*vaults, Vault("user", base, base)]
    return [*vaults, _vault_in(settings.user_folder, "user")]


@functools.lru_cache(maxsize=256)  # joining paths is slow, and every call asks
def _vault_in(folder: Path, scope: str) -> Vault:
    return Vault(scope, folder / _INSIDE / ("" if scope == "user" else scope), folder)


def waiting_vault(settings: Settings, project: str) -> Vault:
    """Where synced notes are kept while their project, by its id, has no clone on this machine."""
    root = settings.home / WAITING / project
    return Vault("project", root, root)


def _project_folders(root: Path) -> list[Path]:
    """Project notes are not in git, so all worktrees share those of a folder that outlasts them."""
    common = git_folder(root)
    if not common:
        return [root]
    if common.name == ".git":
        return [common.parent, root]
    # There is no main worktree to rely on, and each linked one may hold notes of its own.
    linked = _linked_worktrees(common)
    if git_folder(common.parent) == common:  # a folder with the repository and its worktrees in it
        shared = common.parent
    else:
        shared = common if root in linked else root
    return [shared, root, *filter(_has_project_notes, [common, *linked])]


def _linked_worktrees(common: Path) -> list[Path]:
    found = []
    for link in sorted(common.glob("worktrees/*/gitdir")):
        with contextlib.suppress(OSError, ValueError):
            folder = (link.parent / link.read_text("utf-8").strip()).resolve().parent
            if git_folder(folder) == common:
                found.append(folder)
    return found


def _has_project_notes(folder: Path) -> bool:
    """A symlink does not count: in another worktree, it must not fail this one's calls."""
    root = folder / _INSIDE / "project"
    return os.path.isdir(root) and Path(os.path.realpath(root)) == root  # noqa: PTH112


def stamp(status: os.stat_result) -> int:
    """A number that changes when the file does."""
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def scan(root: Path) -> dict[bytes, int]:
    """The stamps of note files, symlinks and closed folders. Names need not be valid text."""
    found: dict[bytes, int] = {}
    base, folders = os.fsencode(root) + b"/", [b""]
    while folders:
        folder = folders.pop()
        try:
            entries = list(os.scandir(base + folder))
        except FileNotFoundError:
            continue
        except OSError as error:
            if not folder:
                raise StorageError(f"The vault cannot be read: {error.strerror}.") from error
            found[folder[:-1]] = 1
            continue
        for entry in entries:
            name = entry.name
            if name.startswith(b"."):
                continue
            try:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(folder + name + b"/")
                elif name.endswith(b".md") or entry.is_symlink():
                    found[folder + name] = stamp(entry.stat(follow_symlinks=False))
            except FileNotFoundError:
                continue
            except OSError:
                found[folder + name] = 1
    return found


def read(root: Path, relative: bytes) -> tuple[bytes, os.stat_result]:
    """Raises FileNotFoundError if no such file is in the vault, and Fault if it is unusable."""
    path = root / os.fsdecode(relative)
    try:
        if os.path.realpath(path.parent) != str(path.parent):
            raise FileNotFoundError
        if path.is_symlink():
            raise Fault("Symlinks are not followed.", code=SYMLINK)
        if path.is_dir() and os.access(path, os.R_OK | os.X_OK):
            raise FileNotFoundError
        with os.fdopen(os.open(path, _SAFE_READ), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise Fault("This is not a regular file.")
            if status.st_size > MOST_FILE_BYTES:
                raise Fault(f"The file is larger than {MOST_FILE_BYTES // 1024} KiB. Split it.")
            return file.read(status.st_size + 1), status
    except (FileNotFoundError, NotADirectoryError) as error:
        raise FileNotFoundError from error
    except OSError as error:
        raise Fault(f"The file cannot be read: {error.strerror}.") from error


def settled_stamp(path: Path) -> int:
    """The stamp, or 0 while another write could still leave it the same."""
    try:
        status = path.lstat()
    except OSError:
        return 1
    return stamp(status) if Signature.from_stat(status).settled else 0


def make_folder(vault: Vault, relative: str) -> Path:
    folder = vault.real_root() / relative
    if Path(os.path.realpath(folder)) != folder:  # as paths, since Windows ignores case
        raise NotAllowed(f"The folder {vault.scope}:{relative} is a symlink. Make it a real one.")
    if vault.scope == "project":
        _keep_out_of_git(vault)
    files.make_folder(folder)
    return folder


def gitignore_fault(root: Path) -> Fault | None:
    """Project notes are private, so nothing may be saved while git would pick them up."""
    try:
        lines = {line.strip() for line in decode(read(root, b".gitignore")[0]).splitlines()}
    except FileNotFoundError:
        return None
    except Fault:
        lines = set()
    if "*" in lines and not any(line.startswith("!") for line in lines - {"!.gitignore"}):
        return None
    return Fault("The project vault's .gitignore lets notes into git. Delete it to get a new one.")


def _keep_out_of_git(vault: Vault) -> None:
    root = vault.real_root()
    if fault := gitignore_fault(root):
        raise NotAllowed(fault.reason)
    files.make_folder(root)
    if not (root / ".gitignore").exists():
        files.replace(root / ".gitignore", _IGNORE_ALL)
    if git := git_folder(vault.boundary):
        exclude = git / "info" / "exclude"
        # A courtesy: the notes are ignored either way.
        with contextlib.suppress(OSError):
            if _EXCLUDED.encode() not in files.read_bytes(exclude) and exclude.resolve() == exclude:
                exclude.parent.mkdir(exist_ok=True)
                files.append_lines(exclude, f"{_EXCLUDED}\n".encode(), like=exclude)
