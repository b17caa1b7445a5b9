"""The projects that a home knows: `projects.json`, and which of them a caller reaches."""

import contextlib
import json
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from merkwerk.caller import Caller
from merkwerk.errors import MerkwerkError, NotFound, StorageError
from merkwerk.guard import redact, require_text
from merkwerk.projects import Identity, git_folder, identify, project_root, root_around
from merkwerk.settings import Settings
from merkwerk.storage import files, locks
from merkwerk.storage.files import Signature
from merkwerk.text import caseless, composed, fingerprint, quoted

EVERY = "*"
FACTS = "MEMORY.md"
_LONGEST_NAME = 60
# `--projects all` needs the first, and Windows has no folders of the other names.
_RESERVED = re.compile(r"(?i)all|(con|prn|aux|nul|com\d|lpt\d)(\..*)?")
_MOST_LISTED = 50


@dataclass
class Known:
    id: str
    """Made from its first key, so that two homes agree on it."""
    name: str
    keys: list[str] = field(default_factory=list)
    """All that it has been known by. A folder of facts that nothing has claimed has none."""
    folders: list[Path] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)
    """The ids of the projects that have become part of it."""


def short_name(text: str) -> str:
    """A name that is safe as a folder's, in a list and in a prompt."""
    name = re.sub(r"[^\w.-]+", "-", composed(redact(text)))[:_LONGEST_NAME].strip(".-") or "project"
    return f"project-{name}" if _RESERVED.fullmatch(name) else name


def dump(projects: Iterable[Known]) -> bytes:
    rows = [vars(k) | {"folders": [*map(str, k.folders)]} for k in projects if k.keys]
    return json.dumps(rows, indent=2).encode() + b"\n"


def parse(data: bytes) -> list[Known]:
    """Raises ValueError, LookupError or TypeError for anything but what `dump` gives."""
    known = []
    for row in json.loads(data or b"[]"):
        lists = [*map(str, row["keys"])], [*map(Path, row["folders"])], [*map(str, row["merged"])]
        known.append(Known(str(row["id"]), short_name(row["name"]), *lists))
    return known


def _counterpart(other: Known, everything: list[Known]) -> Known | None:
    names = {other.id, *other.keys}
    return next((k for k in everything if names & {k.id, *k.merged, *k.keys}), None)


def _free_name(name: str, taken: set[str]) -> str:
    names = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(name for name in names if caseless(name) not in taken)


class Projects:
    def __init__(self, settings: Settings, opened: Callable[[], Iterable[Path]] = tuple) -> None:
        """`opened` gives the folders whose notes the home has seen."""
        self._opened, self._is_begun = opened, False
        self._settings, self.path = settings, settings.home / "projects.json"
        self.folder = settings.home / "projects"
        self._lock = locks.ProcessLock(settings.home / "projects.lock")
        self._seen: object = None
        self._known: list[Known] = []
        self._by_root: dict[Path, tuple[Signature, Known]] = {}
        self.fault: str | None = None
        """Why the file cannot be read."""

    def all(self) -> list[Known]:
        if not self._is_begun:
            self._is_begun = True
            self._register_opened()
        seen = Signature.of(self.path), Signature.of(self.folder)
        if seen != self._seen:
            self._seen, self._known, self._by_root = seen, self._load(), {}
        return self._known

    def get(self, project: str | None) -> Known | None:
        known = self.all() if project else ()
        return next((k for k in known if project == k.id or project in k.merged), None)

    def resolve(self, project: str) -> str:
        return known.id if (known := self.get(project)) else project

    def current(self, caller: Caller, create: bool = False) -> Known | None:
        """A repository is registered at its first use, a plain folder only with `create`."""
        if caller.entered:
            return self.get(caller.entered)
        root = self._root(caller)
        return self._at(root, not caller.read_only, create) if root else None

    def at(self, root: Path) -> Known:
        """The project that a folder belongs to now. Nothing is written."""
        return self._at(root, may_write=False, create=False)

    def find(self, other: Known) -> Known | None:
        """This home's counterpart of a project of another home."""
        return _counterpart(other, self.all())

    def adopt(self, other: Known) -> Known:
        """Take in a project of another home. Only folders that say so themselves come with it."""
        folders = [
            folder
            for folder in other.folders
            if project_root(folder, self._settings) == folder
            and os.path.isdir(folder)  # noqa: PTH112
            and _Sighting(folder).among([other])
        ]
        with self.changing() as everything:
            if not (known := _counterpart(other, everything)):
                name = _free_name(other.name, {caseless(k.name) for k in everything})
                merged = [old for old in other.merged if not self.get(old)]
                everything.append(known := Known(other.id, name, merged=merged))
            used = {part for k in everything for part in (*k.keys, *k.folders)}
            known.keys += [key for key in other.keys if key not in used]
            known.folders += [folder for folder in folders if folder not in used]
        return known

    def around(self, caller: Caller) -> list[Known]:
        """The projects around a submodule, nearest first."""
        found, root = [], None if caller.entered else self._root(caller)
        while root := root and root_around(root, self._settings):
            found.append(self._at(root, not caller.read_only, create=False))
        return found

    def in_view(self, caller: Caller) -> list[Known]:
        return self.reachable(caller) if caller.all_projects else self.near(caller)

    def reachable(self, caller: Caller) -> list[Known]:
        near = self.near(caller)
        others = (k for k in self.all() if self._may_name(caller, k))
        return list({known.id: known for known in (*near, *others)}.values())

    def name_of(self, caller: Caller, project: str | None) -> str | None:
        """None for a project that is out of the caller's reach."""
        known = self.get(project)
        is_in_reach = known and (self._may_name(caller, known) or known in self.near(caller))
        return known.name if known and is_in_reach else None

    def named(self, caller: Caller, name: str) -> Known:
        caller.require("projects")
        wanted, reachable = caseless(require_text("project", name).strip()), self.reachable(caller)
        if found := next((k for k in reachable if caseless(k.name) == wanted), None):
            return found
        names = sorted((known.name for known in reachable), key=caseless)
        more = f" and {len(names) - _MOST_LISTED} more" * (len(names) > _MOST_LISTED)
        advice = f"Choose one of: {', '.join(names[:_MOST_LISTED])}{more}."
        raise NotFound(
            f"There is no project {quoted(name)}. {advice if names else 'None is known.'}"
        )

    def enter(self, caller: Caller, name: str) -> Caller:
        """The caller as if it worked in that project, or with all in view for `*`."""
        caller.require("projects")
        if name.strip() == EVERY:
            return replace(caller, all_projects=True)
        known, own = self.named(caller, name), self.current(caller)
        if own and own.id == known.id:
            return replace(caller, all_projects=False)
        folder = next(filter(os.path.isdir, known.folders), None)
        return replace(caller, project=folder, entered=known.id, all_projects=False)

    def fix(self, caller: Caller) -> None:
        """Mark a plain folder that gets facts of its own, so that it keeps them when it moves."""
        root = None if caller.entered else self._root(caller)
        if root and not git_folder(root) and (known := self.current(caller, create=True)):
            _write_marker(_marker(root, None), [k for k in known.keys if k.startswith("folder:")])

    @contextlib.contextmanager
    def changing(self, seconds: float = locks.LOCK_TIMEOUT_SECONDS) -> Iterator[list[Known]]:
        """Yields the projects, and saves what the block has made of them."""
        files.make_folder(self.path.parent)
        with self._lock.held(seconds):
            known = self._load()
            if self.fault:
                raise StorageError(self.fault)
            yield known
            files.replace(self.path, dump(known))
            self._seen = None

    def _register_opened(self) -> None:
        """The first release kept no list of projects, but their notes must stay in reach."""
        for folder in () if self.path.exists() else dict.fromkeys(self._opened()):
            has_notes = os.path.isdir(folder / ".ecc/memory")  # noqa: PTH112
            if has_notes and self._root(Caller.owner("", folder)) == folder:
                self._at(folder, may_write=True, create=False)

    def _root(self, caller: Caller) -> Path | None:
        root = caller.project and project_root(caller.project, self._settings)
        # A server without a project keeps its notes in the home.
        return None if root == self._settings.home.resolve() else root

    def near(self, caller: Caller) -> list[Known]:
        return [known for known in (self.current(caller), *self.around(caller)) if known]

    def _may_name(self, caller: Caller, known: Known) -> bool:
        is_granted = caller.reach is None or not caller.reach.isdisjoint([known.id, *known.merged])
        return is_granted and caller.may("projects")

    def _at(self, root: Path, may_write: bool, create: bool) -> Known:
        """The project of a folder. One that is not registered yet has no keys."""
        everything, stamp = self.all(), Signature.of(root / ".git")
        cached = self._by_root.get(root)
        if cached and cached[0] == stamp and (cached[1].keys or not create):
            return cached[1]
        sighting = _Sighting(root)
        known = sighting.among(everything)
        is_wanted = create or known or sighting.repository or os.path.isdir(root / ".ecc")  # noqa: PTH112
        if may_write and is_wanted and not (known and sighting.is_recorded_in(known, everything)):
            # Reading and global facts must work without the file. A project's facts check `keys`.
            with contextlib.suppress(MerkwerkError, OSError):
                patience = locks.LOCK_TIMEOUT_SECONDS if create else locks.READER_PATIENCE_SECONDS
                with self.changing(patience) as everything:
                    entered = sighting.enter(everything)
                known, everything = entered, self.all()
        if known and may_write:
            sighting.mark(known)
        known = known or replace(sighting.as_new(everything), keys=[])
        self._by_root[root] = Signature.of(root / ".git"), known
        return known

    def _load(self) -> list[Known]:
        known, self.fault = list[Known](), None
        try:
            known = parse(files.read_bytes(self.path))
        except (OSError, ValueError, LookupError, TypeError):
            advice = "Repair it, or delete it and use each project once."
            known, self.fault = (
                [],
                f"{self.path.name} cannot be read, so no project is known. {advice}",
            )
        taken = {caseless(k.name) for k in known}
        names = sorted(path.parent.name for path in self.folder.glob(f"*/{FACTS}"))
        unclaimed = (name for name in names if caseless(name) not in taken)
        return known + [Known(fingerprint("name", name), name) for name in unclaimed]


class _Sighting:
    """What a folder says about its project. A marker in it keeps what it said at first."""

    def __init__(self, root: Path) -> None:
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
            first = next(here, None)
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
        return Known(fingerprint(keys[0]), _free_name(short_name(self.identity.name), taken), keys)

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
