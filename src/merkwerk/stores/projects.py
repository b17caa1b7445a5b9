"""The projects that a home knows: `projects.json`, and which of them a caller reaches."""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from merkwerk.caller import Caller
from merkwerk.errors import MerkwerkError, NotFound, StorageError
from merkwerk.guard import require_text
from merkwerk.projects import (
    git_folder,
    look_again,
    looked_up,
    project_root,
    real_path,
    root_around,
)
from merkwerk.settings import Settings
from merkwerk.storage import files, locks
from merkwerk.storage.files import Signature
from merkwerk.stores.sighting import Known, Sighting, free_name, mark_plain, short_name
from merkwerk.text import caseless, fingerprint, quoted

EVERY = "*"
FACTS = "MEMORY.md"
LABEL = ".project"
_MOST_LISTED = 50
_UNREADABLE = (OSError, ValueError, LookupError, TypeError)


def dump(projects: Iterable[Known]) -> bytes:
    rows = [vars(k) | {"folders": [*map(str, k.folders)]} for k in projects if k.keys]
    return json.dumps(rows, indent=2).encode() + b"\n"


def parse(data: bytes) -> list[Known]:
    """Raises ValueError, LookupError or TypeError for anything but what `dump` gives."""
    known = []
    for row in json.loads(data or b"[]"):
        lists = [*map(str, row["keys"])], [*map(Path, row["folders"])], [*map(str, row["merged"])]
        if not lists[0]:
            raise ValueError("a project has no key")
        known.append(Known(str(row["id"]), short_name(row["name"]), *lists))
    return known


def _counterpart(other: Known, everything: list[Known]) -> Known | None:
    names = {other.id, *other.keys}
    return next((k for k in everything if names & {k.id, *k.merged, *k.keys}), None)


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
        seen = looked_up(self, lambda: (Signature.of(self.path), Signature.of(self.folder)))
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
            for folder in (() if self._settings.is_space else other.folders)  # which has none
            if project_root(folder, self._settings) == folder
            and os.path.isdir(folder)  # noqa: PTH112
            and Sighting(folder, self.folder).among([other])
        ]
        with self.changing() as everything:
            if not (known := _counterpart(other, everything)):
                name = free_name(other.name, {caseless(k.name) for k in everything})
                merged = [old for old in other.merged if not self.get(old)]
                everything.append(known := Known(other.id, name, merged=merged))
            used = {part for k in everything for part in (*k.keys, *k.folders)}
            known.keys += [key for key in other.keys if key not in used]
            ids = {key for k in everything for key in (k.id, *k.merged)}
            known.merged += [key for key in (other.id, *other.merged) if key not in ids]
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

    def fix(self, caller: Caller, known: Known) -> None:
        """Mark a project's folders, so that its facts outlive a move or a lost `projects.json`."""
        root = None if caller.entered else self._root(caller)
        if root and not git_folder(root):
            mark_plain(root, known)
        files.make_folder(self.folder / known.name)
        self._label(known)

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
            look_again()
            for project in known:
                self._label(project)

    def _label(self, known: Known) -> None:
        """Write into a project's folder of facts which project it belongs to."""
        path, data = self.folder / known.name / LABEL, dump([replace(known, folders=[])])
        if known.keys and path.parent.is_dir() and files.read_bytes(path) != data:
            files.replace(path, data)

    def _register_opened(self) -> None:
        """The first release kept no list of projects, but their notes must stay in reach."""
        for folder in () if self.path.exists() else dict.fromkeys(self._opened()):
            has_notes = os.path.isdir(folder / ".ecc/memory")  # noqa: PTH112
            if has_notes and self._root(Caller.owner("", folder)) == folder:
                self._at(folder, may_write=True, create=False)

    def _root(self, caller: Caller) -> Path | None:
        root = caller.project and project_root(caller.project, self._settings)
        # A server without a project keeps its notes in the home.
        return None if root == real_path(self._settings.home) else root

    def near(self, caller: Caller) -> list[Known]:
        found = looked_up((self, caller), lambda: (self.current(caller), *self.around(caller)))
        return [known for known in found if known]

    def _may_name(self, caller: Caller, known: Known) -> bool:
        is_granted = caller.reach is None or not caller.reach.isdisjoint([known.id, *known.merged])
        return is_granted and caller.may("projects")

    def _at(self, root: Path, may_write: bool, create: bool) -> Known:
        """The project of a folder. One that is not registered yet has no keys."""
        everything, stamp = self.all(), Signature.of(root / ".git")
        cached = self._by_root.get(root)
        if cached and cached[0] == stamp and (cached[1].keys or not create):
            return cached[1]
        sighting = Sighting(root, self.folder)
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
        except _UNREADABLE:
            self.fault = f"{self.path.name} cannot be read. Repair or delete it: no fact is in it."
        taken = {caseless(k.name) for k in known}
        for name in sorted(path.parent.name for path in self.folder.glob(f"*/{FACTS}")):
            if caseless(name) not in taken:
                self._take_in(name, known)
        return known

    def _take_in(self, name: str, known: list[Known]) -> None:
        """Add a folder of facts that the list lacks.

        The list was lost, or someone has renamed or made the folder by hand.
        """
        found = Known(fingerprint("name", name), name)
        with contextlib.suppress(*_UNREADABLE):
            (labelled,) = parse(files.read_bytes(self.folder / name / LABEL))
            same = _counterpart(labelled, known) if name == short_name(name) else labelled
            if not same:
                found = replace(labelled, name=name)
            elif same is not labelled and not (self.folder / same.name).exists():
                same.name = name
                return
        known.append(found)
