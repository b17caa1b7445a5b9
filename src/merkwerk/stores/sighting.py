"""Telling which known project a folder is, and keeping that so when the folder changes."""

import contextlib
import os
import re
import secrets
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from merkwerk.guard import redact
from merkwerk.projects import Identity, git_folder, identify
from merkwerk.storage import files
from merkwerk.storage.files import Signature
from merkwerk.text import caseless, composed, fingerprint

_LONGEST_NAME = 60
# `--projects all` needs the first, and Windows has no folders of the other names.
_RESERVED = re.compile(r"(?i)all|(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


@dataclass
class Known:
    id: str
    """The id is made from the first key, so that two homes agree on it."""
    name: str
    keys: list[str] = field(default_factory=list)
    """Each identity that the project has had. An unclaimed folder of facts has none."""
    folders: list[Path] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)
    """The ids of the projects that have become part of it."""


def short_name(text: str) -> str:
    """A name that is safe as a folder's, in a list and in a prompt."""
    name = re.sub(r"[^\w.-]+", "-", composed(redact(text)))[:_LONGEST_NAME].strip(".-") or "project"
    return f"project-{name}" if _RESERVED.fullmatch(name) else name


def free_name(name: str, taken: set[str]) -> str:
    names = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(name for name in names if caseless(name) not in taken)


class Sighting:
    """What a folder says about its project. A marker in it keeps what it said at first."""

    def __init__(self, root: Path, facts: Path) -> None:
        """`facts` holds a folder for each project that has facts of its own."""
        self._facts = facts
        self.root, self.repository = root, git_folder(root)
        self._marked = _read_marker(_marker(root, self.repository))
        self._config = str(Signature.of(self.repository / "config")) if self.repository else ""
        if self._marked[3:] == [self._config]:  # asking git takes longer than a recall
            self.identity = Identity(*self._marked[1:3])
        else:
            self.identity = (
                identify(self.repository) if self.repository else Identity("", root.name)
            )
        # A plain folder may have come from a stranger, so it cannot claim a repository's key.
        plain = [key for key in _read_marker(_marker(root, None))[:1] if key.startswith("folder:")]
        self._first = self._marked[:1] if self.repository and self._marked else plain

    def among(self, everything: list[Known]) -> Known | None:
        key, by_key = self.identity.key, {key: k for k in everything for key in k.keys}
        here = (k for k in everything if self.root in k.folders and k.keys[0].startswith("folder:"))
        first = by_key.get(self._first[0]) if self._first else None
        if not (first or key in by_key):
            # Had this folder got those facts, its marker would have come along into the repository.
            own = (k for k in here if not (self.repository and (self._facts / k.name).exists()))
            first = next(own, None)
        if key.startswith("config:") and first and key not in first.keys:
            # Configuring a name afterwards is how one clone is parted from the others.
            others = (git_folder(folder) for folder in first.folders)
            if key in by_key or any(other not in (None, self.repository) for other in others):
                return by_key.get(key)
        return first or by_key.get(key)

    def is_recorded_in(self, known: Known, everything: list[Known]) -> bool:
        key = self.identity.key
        return self.root in known.folders and (not key or any(key in k.keys for k in everything))

    def as_new(self, everything: list[Known]) -> Known:
        used = {key for known in everything for key in known.keys}
        keys = [key for key in (*self._first, self.identity.key) if key and key not in used]
        keys = [*dict.fromkeys(keys)] or [f"folder:{secrets.token_hex(8)}"]
        taken = {caseless(k.name) for k in everything if k.keys}
        return Known(fingerprint(keys[0]), free_name(short_name(self.identity.name), taken), keys)

    def enter(self, everything: list[Known]) -> Known:
        if not (known := self.among(everything)):
            everything.append(known := self.as_new(everything))
        # A clone of a remote that was added or changed later belongs to the project too.
        if (key := self.identity.key) and not any(key in k.keys for k in everything):
            known.keys.append(key)
        for other in everything:
            other.folders = [folder for folder in other.folders if folder != self.root]
        known.folders.append(self.root)
        return known

    def mark(self, known: Known) -> None:
        # The first commit may still come, and it does not touch the configuration.
        config = self._config if self.identity.key else ""
        marker = [known.keys[0], self.identity.key, self.identity.name, config]
        if self.repository and marker != self._marked:
            _write_marker(_marker(self.root, self.repository), marker)


def mark_plain(root: Path, known: Known) -> None:
    _write_marker(_marker(root, None), [key for key in known.keys if key.startswith("folder:")])


def _marker(root: Path, repository: Path | None) -> Path:
    return repository / "merkwerk-project" if repository else root / ".ecc/memory/.project"


def _read_marker(path: Path) -> list[str]:
    with contextlib.suppress(OSError, ValueError):
        return path.read_text("utf-8").splitlines() if path.is_file() else []
    return []


def _write_marker(path: Path, lines: list[str]) -> None:
    """A folder that cannot be written is still known by its keys and its path."""
    with contextlib.suppress(OSError, ValueError):
        if Path(os.path.realpath(path)) == path and _read_marker(path) != lines:
            files.make_folder(path.parent)
            files.replace(path, "".join(f"{line}\n" for line in lines).encode())
