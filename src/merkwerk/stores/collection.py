"""The stores of a home, and the one way in: every change to any of them passes through here."""

import contextlib
import math
import os
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from merkwerk.caller import Caller
from merkwerk.errors import BadInput, MerkwerkError, NotAllowed
from merkwerk.guard import redact
from merkwerk.journal.changes import BY_FILE, Change, Edit, Loss
from merkwerk.journal.journal import Journal
from merkwerk.projects import looking_once
from merkwerk.search.index import Index
from merkwerk.settings import Settings
from merkwerk.storage import files, locks
from merkwerk.storage.writes import Intent
from merkwerk.stores.background import Background, Unready
from merkwerk.stores.keeper import Keeper
from merkwerk.stores.projects import Projects
from merkwerk.stores.protocol import Editor, Store
from merkwerk.stores.recording import origin_of, record_found, record_made
from merkwerk.text import listed, quoted

S = TypeVar("S", bound=Store)

_KEPT_WAITING = (
    "Another process keeps writing or indexing, so nothing was done. Try again in a minute."
)


class Stores:
    """All stores of a home. Call its methods inside an operation of `database`, the index."""

    def __init__(
        self, settings: Settings, kinds: Sequence[type[Store]], before_open: Callable[[], None]
    ) -> None:
        self.settings, self.kinds = settings, kinds
        self.sources = [*dict.fromkeys(source for kind in kinds for source in kind.sources)]
        self.projects = Projects(settings, self._opened_folders)
        self.journal = Journal(settings.home / "merkwerk.db", before_open)
        schema = "".join(kind.schema for kind in kinds)
        self.index = Index(settings.home / "index.db", settings.model, schema, before_open)
        self.index.vectors.home = settings.model_home or settings.home
        self.database = self.index.database
        self._lock = locks.ProcessLock(settings.home / "write.lock")
        self._intent = Intent(settings.home)
        self.keeper = Keeper()
        self._open: dict[tuple[Any, ...], Any] = {}
        self._before_open, self._was_busy, self._depth = before_open, False, 0
        self.background = Background(self.database, self._twin_of)

    def get(self, kind: Callable[..., S], *arguments: object) -> S:
        """The one store of this process that these arguments make."""
        if (key := (kind, *arguments)) not in self._open:
            self._open[key] = kind(self, *arguments)
        store: S = self._open[key]
        return store

    def of(self, caller: Caller, sources: Collection[str] | None = None) -> list[Store]:
        """The stores that the caller may open."""
        wanted = set(self.sources if sources is None else sources)
        if not wanted.issubset(self.sources):
            raise BadInput(f"sources takes some of: {', '.join(self.sources)}.")
        kinds = (kind for kind in self.kinds if wanted.intersection(kind.sources))
        found = (store for kind in kinds for store in kind.find(self, caller))
        with looking_once():
            return [s for s in found if s.source in wanted and all(map(caller.may, s.rights))]

    def everywhere(self, caller: Caller) -> list[Store]:
        """The stores at the caller's place, whatever its rights, and all that the home has had."""
        return [store for kind in self.kinds for store in kind.everywhere(self, caller)]

    def refresh(self, store: Store, needed: bool = False) -> list[str]:
        """Catch up with the disk for a reader, who gets a notice rather than wait for a writer.

        Only a `needed` store that was never indexed has nothing to answer from meanwhile.
        """
        background = self.background
        # A job that may only be waiting for a writer must not hold up what could be answered.
        has_job = background.has_job(store)
        if not (has_job and background.unfinished([store], 0 if store.is_indexed() else math.inf)):
            if self._is_readable(store):
                return []
            seconds = 0.0 if self._was_busy else locks.READER_PATIENCE_SECONDS
            if _is_unseen(store):
                seconds = locks.LOCK_TIMEOUT_SECONDS if needed else 10 * seconds
            try:
                self._catch_up_to_read(store, seconds)
                return []
            except locks.Busy:
                self._was_busy = True
                if needed and background.patience is None and _is_unseen(store):
                    raise
        if _is_unseen(store):
            if background.patience is None:
                return [f"Another process is indexing, so all of {store.name} is missing."]
            background.start([store])
            if needed:
                raise Unready(store, "this answer lacks all of it")
            return [str(Unready(store, "this answer lacks all of it"))]
        if store.is_current() or not store.is_indexed():
            return []
        if store.is_far_behind() and background.unfinished([store], 0):
            return [str(Unready(store, "its newest changes may be missing"))]
        return [f"Another process is writing, so the newest in {store.name} may be missing."]

    def notices(self, caller: Caller, stores: Sequence[Store]) -> list[str]:
        """What a reply that draws on these stores must say."""
        notices = [notice for store in stores for notice in store.notices(caller)]
        if caller.may("upkeep"):
            notices += filter(None, [self.projects.fault])
            for loss in self.losses(stores):
                notices.append(f"{loss.message} Tell the user. {self.how_to_dismiss}")
            if copies := [quoted(redact(p.name)) for s in stores for p in s.conflicted_copies()]:
                notices.append(f"A sync tool left {listed(copies)}. The user should run doctor.")
        return notices

    @property
    def how_to_dismiss(self) -> str:
        return f"This is told until `merkwerk review --seen{self.settings.space_flag}`."

    def losses(self, stores: Iterable[Store]) -> list[Loss]:
        return self.journal.losses(store.place for store in stores)

    @contextlib.contextmanager
    def locked(
        self,
        stores: Sequence[Store],
        seconds: float = locks.LOCK_TIMEOUT_SECONDS,
        catch_up: bool = True,
    ) -> Iterator[None]:
        """Keep all other writers out, with no change half done and the stores caught up.

        A server leaves long indexing to the background, and raises `Unready` if it takes too long.
        """
        while True:
            with self._turn(stores, stores if catch_up else (), seconds) as is_caught_up:
                if is_caught_up:
                    yield
                    return

    @contextlib.contextmanager
    def changing(
        self, caller: Caller, change: Change, stores: Sequence[Store], dry_run: bool = False
    ) -> Iterator[list[Any]]:
        """Yields an editor for each store. At the end all that they did is durable, or none."""
        caller.require("write", *(right for store in stores for right in store.rights))
        with contextlib.nullcontext() if dry_run else self.keeper.committing(), self.locked(stores):
            recorded = False
            try:
                with self.database.trial() if dry_run else self.database.writing():
                    editors = [store.editor(change, caller) for store in stores]
                    yield editors
                    if dry_run:
                        return
                    self._carry_out(change, editors)
                    recorded = True
            except BaseException as error:
                if not recorded:
                    with contextlib.suppress(OSError):  # the next holder of the lock tries again
                        self._intent.take_back()
                # With the files and the journal the change stands. The index will catch up.
                if not (recorded and isinstance(error, sqlite3.Error)):
                    raise
            else:
                self._intent.clear()
                for editor in (editor for editor in editors if editor.edits):
                    editor.store.after_change()

    def said_by(self, caller: Caller, action: str) -> Change:
        """A change that records the project in which the caller works."""
        caller.require("write")
        here = self.projects.current(caller, create=True)
        return replace(Change.of(caller, action), project=here.id if here and here.keys else None)

    @contextlib.contextmanager
    def editing(self, caller: Caller, action: str, store: Store) -> Iterator[Any]:
        """`changing` for one store. Afterwards the editor's `notices` hold all to be told."""
        with self.changing(caller, self.said_by(caller, action), [store]) as (editor,):
            yield editor
        editor.notices[:0] = editor.guard.notices

    def apply(
        self, caller: Caller, change: Change, edits: Sequence[tuple[Store, Edit]], checked: bool
    ) -> bool:
        """Apply edits as one change, unless it is here already. True if they did anything."""
        stores = list(dict.fromkeys(store for store, _ in edits))
        with self.changing(caller, change, stores) as editors:
            for editor in () if self.journal.serial(change.id) else editors:
                own = [edit for store, edit in edits if store is editor.store]
                editor.apply_all(own, checked) if checked else editor.take(own)
                for edit in (edit for edit in own if "by" in edit.now):
                    items = editor.store.items(edit)
                    editor.restored += (editor.stamped(item, edit.now) for item in items)
        is_done = any(editor.edits for editor in editors)
        if not (checked or is_done):  # even where it found nothing to do, it must do nothing later
            self.journal.record(change, [])
        return is_done

    def catch_up(self, store: Store, change: Change | None) -> None:
        """Under the locks, record what differs as this change. With None it is not recorded."""
        if not store.is_current():
            record_found(self, store, change)

    def mark(self, marks: Sequence[str], refs: Sequence[str] = ()) -> None:
        """Keep review marks. `refs` name the items that they may be for."""
        with self.keeper.committing(), self.locked([]), self.database.writing():
            self.journal.mark(marks)
            shelves, wanted = self.index.all_shelves(), set(marks)
            items = (item for ref in set(refs) for item in self.index.with_ref(ref, shelves))
            self.index.set_reviewed(item for item in items if item.mark in wanted)
            self.keeper.note("marks", [marks, refs])

    def start_session(
        self, session: str | None, take_snapshot: Callable[[], str] | None
    ) -> tuple[str, str | None]:
        """Begin a session unless it exists. Returns its id and the text that it began with."""
        if session and self.journal.has_session(session):
            return self.journal.start_session(session, None)
        with self.keeper.committing():
            self.keeper.note("session", begun := self.journal.start_session(session, take_snapshot))
        return begun

    def opened(self) -> list[Store]:
        return list(self._open.values())

    def close(self) -> None:
        self.background.close()
        for store in self.opened():
            store.close()
        self.index.close()
        self.journal.database.close()

    def _catch_up_to_read(self, store: Store, seconds: float) -> None:
        """After a job a reader does without the lock, which the job keeps a little longer."""
        while True:
            with self._turn([store], [store], seconds) as is_caught_up:
                pass
            if is_caught_up or self._is_readable(store):
                return

    @contextlib.contextmanager
    def _turn(
        self, stores: Sequence[Store], wanted: Sequence[Store], seconds: float
    ) -> Iterator[bool]:
        """Hold the locks, and yield whether the `wanted` are caught up. If not, jobs do it next."""
        # Under a lock that is held already, a job would never get its turn.
        if may_hand_over := self.background.patience is not None and not self._depth:
            self._await_jobs(wanted)
            self.background.let_settle()
        with self._holding(stores, seconds):
            self._recover()
            behind = [store for store in wanted if not store.is_current()]
            if far := [store for store in behind if may_hand_over and store.is_far_behind()]:
                self._index_small_stores()
            else:
                for store in behind:
                    record_found(self, store, Change(BY_FILE, "edit"))
            yield not far
        if far:
            self.background.start(far)
            self._await_jobs(wanted)

    def _await_jobs(self, stores: Sequence[Store]) -> None:
        if late := self.background.unfinished(stores, math.inf):
            if _is_unseen(late) or late.is_far_behind():
                raise Unready(late, "nothing was done")
            raise locks.Busy(_KEPT_WAITING)

    @contextlib.contextmanager
    def _holding(self, stores: Sequence[Store], seconds: float) -> Iterator[None]:
        wanted = [self._lock, *(store.lock for store in stores if store.lock)]
        wanted = [lock for lock in wanted if not lock.is_held and _can_make(lock.path)]
        left = max(self.background.seconds_left(), locks.READER_PATIENCE_SECONDS)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locks.holding(wanted, min(seconds, left), self.database.pause))
            except locks.Busy:
                if left < seconds:  # the job waits on, so that the next calls need not
                    self.background.start(stores)
                raise
            self._was_busy = False
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1
                if not self._depth:
                    self.index.settle()

    def _is_readable(self, store: Store) -> bool:
        return store.is_current() and not self._intent.exists()

    def _index_small_stores(self) -> None:
        """Index the small stores before a job takes the lock, so that reads can draw on them."""
        for store in dict.fromkeys([*self.of(Caller.owner(BY_FILE, None)), *self._open.values()]):
            with contextlib.suppress(MerkwerkError, OSError):  # its readers get the reason
                if not (store.is_indexed() or store.is_current() or store.is_far_behind()):
                    with self.locked([store], 0):
                        pass

    def _twin_of(self, store: Store) -> Store:
        """The same store with connections and locks of its own."""
        kind, *arguments = next(key for key, own in self._open.items() if own is store)
        twin: Store = Stores(self.settings, self.kinds, self._before_open).get(kind, *arguments)
        return twin

    def _opened_folders(self) -> list[Path]:
        places = (p for source in self.sources for p in self.journal.places(source).values())
        return [self.settings.home / place["boundary"] for place in places if "boundary" in place]

    def _carry_out(self, change: Change, editors: list[Editor]) -> None:
        writes = {editor: list(editor.writes()) for editor in editors}
        # A file that other homes write too must name its own changes.
        unnamed = [editor for editor in editors if writes[editor] and not editor.store.lock]
        places = {e.store.place: [*map(origin_of, e.restored)] for e in unnamed}
        label = {"change": [*change.as_dict().values()], "places": places}
        self._intent.carry_out([write for own in writes.values() for write in own], label)
        record_made(self, change, editors)

    def _recover(self) -> None:
        """Finish or take back the change of a process that was killed."""
        if not self._intent.exists():
            return
        if label := self._intent.load():
            change = Change(*label["change"])
            if not (self._intent.is_whole() or self.journal.serial(change.id)):
                self._intent.take_back()
                return
            for store in self.everywhere(Caller.owner(BY_FILE, None)):
                if (restored := label["places"].get(store.place)) is not None:
                    self.journal.keep_origins(store.place, restored)
                    self.journal.ledger.survey_again(store.place)
                    with contextlib.suppress(OSError, NotAllowed):  # its readers get the reason
                        store.distrust()
                        self.catch_up(store, change)
        self._intent.clear()


def _is_unseen(store: Store) -> bool:
    return not store.is_indexed() and store.path.exists()


def _can_make(path: Path) -> bool:
    """Nobody can write in a read-only folder, so it needs no lock."""
    if os.access(folder := path.parent, os.W_OK):
        return True
    with contextlib.suppress(OSError):
        files.make_folder(folder)
    return os.access(folder, os.W_OK)
