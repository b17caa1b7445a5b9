"""Where the vaults are."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from merkwerk.errors import NotAllowed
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
        # Project notes are not in git, so all worktrees share those of the main one.
        for folder in dict.fromkeys([_main_worktree(root), root]):
            vaults.append(Vault("project", folder / _INSIDE / "project", folder))
        vaults.append(Vault("team", root / _INSIDE / "team", root))
    if base := settings.notes_user_root:
        return [*vaults, Vault("user", base, base)]
    return [*vaults, Vault("user", settings.user_folder / _INSIDE, settings.user_folder)]


def distinct(vaults: list[Vault]) -> list[Vault]:
    """Each folder once, by whichever path it was reached first."""
    first: dict[tuple[str, str], Vault] = {}
    for vault in vaults:
        first.setdefault((vault.scope, os.path.realpath(vault.root)), vault)
    return list(first.values())


def project_root(folder: Path, settings: Settings) -> Path | None:
    """The git root, else the folder itself. The user's home folder and `/` are no project."""
    folder, user_folder = folder.resolve(), settings.user_folder.resolve()
    if folder in (user_folder, folder.parent):
        return None
    if folder == settings.home.resolve():  # a server's own notes, wherever its home lies
        return folder
    candidates = (c for c in (folder, *folder.parents) if c not in (user_folder, c.parent))
    return next((c for c in candidates if os.path.lexists(c / ".git")), folder)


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


def _main_worktree(root: Path) -> Path:
    common = git_folder(root)
    return common.parent if common and common.name == ".git" else root
