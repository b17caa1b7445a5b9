"""Who is asking. The library filters every read and checks every write against this."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from merkwerk.errors import BadSetting, NotAllowed

Audience = Literal["private", "shared"]
TOOLSETS = ("core", "graph", "notes", "research")
DEFAULT_TOOLSETS = frozenset({"core", "graph", "notes"})
SLUG = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")
SLUG_RULE = "1 to 64 of a-z, 0-9, dot, underscore and hyphen, starting with a letter or digit"


def slugified(name: str) -> str:
    """A name as a harness may be called."""
    return re.sub(r"[^a-z0-9._-]+", "-", name.lower()).lstrip("._-")[:64] or "unknown"


def parse_audience(text: str) -> Audience:
    if text == "private":
        return "private"
    if text == "shared":
        return "shared"
    raise BadSetting(f"--audience must be 'private' or 'shared', not {text!r}.")


def parse_toolsets(text: str) -> frozenset[str]:
    names = frozenset(text.replace(",", " ").split())
    if not names or not names.issubset(TOOLSETS):
        raise BadSetting(f"--tools takes some of {','.join(TOOLSETS)}, not {text!r}.")
    return names


@dataclass(frozen=True)
class Caller:
    name: str
    """The author of this caller's changes in history."""
    audience: Audience = "private"
    read_only: bool = False
    project: Path | None = None
    toolsets: frozenset[str] = DEFAULT_TOOLSETS
    harness: str | None = None
    """Its name among the sources and targets of notes. Without one, notes stay closed."""
    all_harnesses: bool = False
    """Whether it also sees notes that are meant for others."""
    user_scope: bool = False
    all_projects: bool = False
    """Whether it also reaches the notes of every other project that the database knows."""

    @classmethod
    def owner(cls, name: str, project: Path | None) -> "Caller":
        """The user in person, at the command line or the dashboard."""
        return cls(name, project=project, harness=name, all_harnesses=True, user_scope=True)

    def __post_init__(self) -> None:
        parse_audience(self.audience)

    def require_write(self) -> None:
        if self.read_only:
            raise NotAllowed("This connection is read-only, so nothing was changed.")
