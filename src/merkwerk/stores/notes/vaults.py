"""Where the vaults are."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from merkwerk.errors import NotAllowed
from merkwerk.projects import project_root
from merkwerk.settings import Settings

_INSIDE = Path(".ecc", "memory")


@dataclass(frozen=True)
class Vault:
    scope: str
    root: Path
    boundary: Path
    """The root must not lead out of this."""

    def real_root(self) -> Path:
        real = Path(os.path.realpath(self.root))
        if self.root.is_symlink() or not real.is_relative_to(os.path.realpath(self.boundary)):
            raise NotAllowed(
                f"The {self.scope} vault is a symlink, or lies behind one that leads elsewhere. "
                "Make it a real folder."
            )
        return real


def vaults_of(project: Path | None, settings: Settings) -> list[Vault]:
    """For a project's folder. A save goes to the first vault of its scope."""
    vaults = []
    if base := settings.notes_project_root:
        vaults += [Vault(scope, base / scope, base) for scope in ("project", "team")]
    elif root := project and project_root(project, settings):
        for folder in dict.fromkeys(_project_folders(root)):
            vaults.append(Vault("project", folder / _INSIDE / "project", folder))
        vaults.append(Vault("team", root / _INSIDE / "team", root))
    if base := settings.notes_user_root:
        return [*vaults, Vault("user", base, base)]
    return [*vaults, Vault("user", settings.user_folder / _INSIDE, settings.user_folder)]


def git_folder(root: Path) -> Path | None:
    """What all worktrees of the repository at this root have in common."""
    entry = root / ".git"
    if entry.is_dir():
        return entry
    with contextlib.suppress(OSError, ValueError):
        own = (root / entry.read_text("utf-8").removeprefix("gitdir:").strip()).resolve()
        if not (own / "commondir").exists():  # a submodule
            return own if (own / "HEAD").is_file() else None
        # Believe the link only if the repository names this worktree in return.
        if (own / (own / "gitdir").read_text("utf-8").strip()).resolve() == entry:
            return own.parents[1]
    return None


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
