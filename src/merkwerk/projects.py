"""Finding the project that a client works in."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from merkwerk.settings import Settings

# Cursor joins its folders with commas, which a folder's name may hold too.
_BETWEEN_FOLDERS = re.compile(r",\s*(?=[/\\~]|[A-Za-z]:[/\\])")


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


def project_root(folder: Path, settings: Settings) -> Path | None:
    """The git root, else the folder itself. The user's home folder and `/` are no project."""
    folder, user_folder = folder.resolve(), settings.user_folder.resolve()
    if folder in (user_folder, folder.parent):
        return None
    if folder == settings.home.resolve():  # a server's own notes, wherever its home lies
        return folder
    candidates = (c for c in (folder, *folder.parents) if c not in (user_folder, c.parent))
    return next((c for c in candidates if os.path.lexists(c / ".git")), folder)
