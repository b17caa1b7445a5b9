"""One space's home on a replica: made from its snapshot, kept up with its events, and committed."""

import contextlib
import json
import math
import os
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from merkwerk.caller import OWNER, Caller
from merkwerk.errors import STALE, BadInput, Conflict, NotAllowed, NotFound, StorageError
from merkwerk.journal.changes import Change, Edit
from merkwerk.journal.log import DONE, DUE
from merkwerk.journal.parcels import Parcel, edit_as_json
from merkwerk.memory.home import Home
from merkwerk.memory.homes import Served
from merkwerk.replicas import snapshots
from merkwerk.replicas.logs import Event, Head, Logs, SharedVectors, gone
from merkwerk.replicas.sign_ins import forget_outcomes
from merkwerk.settings import Settings
from merkwerk.spaces.folders import LABEL
from merkwerk.storage import files
from merkwerk.storage.locks import Busy
from merkwerk.storage.postgres import Postgres, Transaction
from merkwerk.stores.keeper import Keeper
from merkwerk.sync.copy import Copy, Work
from merkwerk.text import compact_json

# Between two tries for the lock, the reads of this replica get their turn.
_LOCK_TRY_SECONDS, _LOCK_PAUSE_SECONDS, _LOCK_SECONDS = 0.1, 0.01, 30
# Every replica replays an event, so a larger change is quicker as a snapshot.
_LARGEST_PARCEL = 2_000_000

commits = threading.local()
"""`count` grows with each write of this thread that has reached, or may have reached, the log."""


class Stale(StorageError):
    """The cache must be made anew. Nothing was stored, so the call can be repeated."""

    code = STALE

    def __init__(self) -> None:
        super().__init__("The server's copy has changed just now, so nothing was done. Try again.")


class Cache(Keeper):
    """All that changes it runs inside one operation, so no read sees what is not committed."""

    def __init__(self, postgres: Postgres, name: str, settings: Settings) -> None:
        """`settings` name a folder that does not exist yet."""
        self._postgres, self._logs = postgres, Logs(postgres)
        self.settings = replace(settings, is_cache=True)
        self.users, self.used, self.is_spoilt = 0, time.monotonic(), False
        self.followed = -math.inf
        """When it last replayed another process's writes, by `time.monotonic`."""
        self.trailing = threading.Lock()
        """Held by the thread that keeps it up between calls."""
        self._served: Served | None = None
        self._holder = 0
        self._notes: list[tuple[str, Any]] = []
        self._is_whole = False
        files.make_folder(settings.user_folder)
        with self._logs.snapshot(name) as (head, parts):
            snapshots.unpack(parts, settings.home)
        self.head = head._replace(position=head.snapshot_position, stamp=head.snapshot_stamp)
        if name != OWNER:
            files.replace(settings.home / LABEL, head.label.encode())
        self.open().home.database.run(self._begin)

    @property
    def is_open(self) -> bool:
        return bool(self._served)

    def open(self) -> Served:
        if not self._served:
            self._served = Served(home := Home(self.settings))
            home.stores.keeper, home.stores.background.patience = self, None
            exchange = SharedVectors(self._postgres, lambda: self.head)
            home.index.vectors.exchange = home.conversations.index.vectors.exchange = exchange
            space = self.head.space
            self._home, self._copy = home, Copy(home, space.name if space.is_shared else None)
            self._work: Work | None = None
        return self._served

    def close(self) -> None:
        served, self._served = self._served, None
        if served:
            with contextlib.suppress(StorageError, OSError):
                served.close()

    def delete(self) -> None:
        self.is_spoilt = True
        self.close()
        shutil.rmtree(self.settings.home.parent, ignore_errors=True)

    def require_sound(self) -> None:
        """A cache may be deleted at any moment, and what is left of it must never be believed."""
        databases = self._home.database, self._home.journal.database
        is_whole = all(os.access(path, os.F_OK) for path in self._needed)
        if self.is_spoilt or not is_whole or any(own.was_remade for own in databases):
            self.is_spoilt = True
            raise Stale

    def catch_up(self, stamp: str | None) -> None:
        """To the head with this stamp, or else to the newest."""
        self.require_sound()
        if stamp != (own := self.head).stamp:
            position, found = own.position, self._logs.up_to(own, stamp) if stamp else None
            head, events = found or self._logs.since(own.name, position)
            if not head or head.stamp != self.head.stamp:
                self._home.database.run(lambda: self._follow(None, (position, head, events)))

    @contextlib.contextmanager
    def committing(self, whole: bool = False) -> Iterator[None]:
        if self._holder == threading.get_ident():
            self._is_whole |= whole
            yield
            return
        with contextlib.ExitStack() as transaction:
            within, head = self._lock(transaction)
            self.require_sound()
            if not head or head.stamp != self.head.stamp:
                self._follow(within)
            with self._changing():
                self._is_whole, before = whole, self._home.journal.last_serial()
                position, failure = self._copy.log.head().position, None
                try:
                    yield
                except (BadInput, Conflict, NotAllowed, NotFound) as error:
                    if self._is_whole:
                        raise
                    failure = error  # a refused change has left the cache as it was
                head = self._append(within, position, before)
                commits.count = getattr(commits, "count", 0) + (head != self.head)
                transaction.close()
                self.head = head
        if failure:
            raise failure

    def note(self, kind: str, value: Any) -> None:
        self._notes.append((kind, value))

    def see_outside_edit(self) -> None:
        self.is_spoilt = True

    def add_snapshot(self) -> None:
        """So that a new cache need not replay everything."""

        def freeze() -> tuple[Head, Iterable[bytes]]:
            self._freeze(scratch)
            return self.head, snapshots.pack(scratch)

        with snapshots.scratch_beside(self._home) as scratch:
            self._logs.add_snapshot(lambda: self._home.database.run(freeze), self.head.id)

    def copy_to(self, folder: Path) -> None:
        self._home.database.run(lambda: self._freeze(folder))

    def _begin(self) -> None:
        home = self._home
        for store in home.stores.everywhere(self._copy.caller):
            store.trust_copy()
        home.journal.log.keep()
        if not self.head.snapshot:
            self._copy.settle(look=True)
        self._note_what_is_needed()

    def _note_what_is_needed(self) -> None:
        home = self._home
        databases = home.database, home.journal.database
        for database in databases:
            database.run(lambda: None)
            database.was_remade = False
        self._needed = [database.path for database in databases]
        self._needed += [path for path in [home.stores.projects.path] if path.exists()]
        self._conversations = home.conversations.ids()

    def _lock(self, stack: contextlib.ExitStack) -> tuple[Transaction, Head | None]:
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                return stack.enter_context(self._logs.locked(self.head.name, _LOCK_TRY_SECONDS))
            except Busy:
                if time.monotonic() > deadline:
                    raise
            self._home.database.pause(_LOCK_PAUSE_SECONDS)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """After a failure nobody knows what the cache holds, so it is given up."""
        self._holder, self._notes = threading.get_ident(), []
        try:
            yield
        except BaseException:
            self.is_spoilt = True
            raise
        finally:
            self._holder = 0

    def _follow(
        self, within: Transaction | None, known: tuple[int, Head | None, list[Event]] | None = None
    ) -> None:
        """`known` was fetched before this operation had its turn, and may be done by now."""
        while True:
            if not known or known[0] != self.head.position:
                known = (
                    self.head.position,
                    *self._logs.since(self.head.name, self.head.position, within),
                )
            (_, head, events), known = known, None
            with self._changing():
                self.require_sound()
                if not head:
                    raise gone(self.head.name)
                reached = self.head
                for event in events:
                    if event.previous != reached.stamp:
                        raise Stale
                    reached = reached._replace(position=event.position, stamp=event.stamp)
                self._replay_all([json.loads(event.body) for event in events])
                if events:
                    self.head, self.followed = reached, time.monotonic()
                self.require_sound()
                if head.stamp == self.head.stamp:
                    return
                if not events:
                    raise Stale

    def _replay_all(self, events: list[dict[str, Any]]) -> None:
        """Ordinary writes that follow each other share one lock and one transaction."""
        for is_ordinary, run in groupby(events, lambda event: event.keys() == {"parcels"}):
            if not is_ordinary:
                self._replay_each(run)
                continue
            with self._home.stores.locked([]):
                self._copy.log.together(partial(self._replay_each, run))

    def _replay_each(self, events: Iterable[dict[str, Any]]) -> None:
        for event in events:
            self._replay(event)

    def _replay(self, event: dict[str, Any]) -> None:
        stores, journal = self._home.stores, self._home.journal
        if parcels := event.get("parcels"):
            journal.log.receive(map(Parcel.load, parcels))
            self._settle(is_from_a_device=bool(event.get("pushed")))
        for change, edits in event.get("unrouted", ()):
            places = {store.place: store for store in stores.of(self._caller())}
            placed = [(places[place], Edit(**edit)) for place, edit in edits]
            stores.apply(self._copy.caller, Change(**change), placed, checked=False)
            self._settle(is_from_a_device=False).follower.left_at_home.clear()
        for kind, value in event.get("notes", ()):
            if kind == "marks":
                stores.mark(*value)
            else:
                session, text = value
                journal.start_session(session, None if text is None else partial(str, text))

    def _caller(self) -> Caller:
        return replace(self._copy.caller, project=self.settings.home)

    def _settle(self, is_from_a_device: bool) -> Work:
        """What a device has pushed may not have known of what stands before it."""
        if is_from_a_device:
            self._copy.settle()
            self._work = None
        if not self._work:
            self._work = Work(self._home, self._copy.caller)
            self._work.packer.parcel_size = _LARGEST_PARCEL
            self._work.packer.doubts_additions = False
        self._copy.keep_up(self._work)
        return self._work

    def _append(self, within: Transaction, position: int, serial: int) -> Head:
        """`position` and `serial` are those of the log and the journal before the block."""
        log, journal = self._copy.log, self._home.journal
        is_pushed = log.head().position != position
        is_changed = is_pushed or self._notes or self._is_whole or journal.last_serial() != serial
        if not (is_changed or log.unsent()):
            return self.head
        purges = [purge.change.id for purge in log.purges()] if is_pushed or self._is_whole else []
        is_purge = any(own.stage != DONE for own in log.purges()) if purges else False

        def settle() -> Work:
            work = self._settle(is_from_a_device=is_pushed or self._is_whole)
            log.place(log.unsent())
            return work

        # A purge vacuums, which no transaction allows.
        work = settle() if is_pushed or self._is_whole else log.together(settle)
        is_purge |= any(journal.serial(key) > serial for key in purges)
        unrouted, work.follower.left_at_home = work.follower.left_at_home, []
        parcels = [*log.after(position, 1 << 62).values()]
        is_lossy, work.packer.is_lossy = work.packer.is_lossy, False
        if self._is_whole or is_purge or is_lossy or (parcels and unrouted):
            return self._replace_all(within, is_purge)
        self.require_sound()
        changes = [
            (entry.change.as_dict(), [(p.place, edit_as_json(p.edit)) for p in entry.edits])
            for entry in unrouted
        ]
        event = {"parcels": parcels, "pushed": is_pushed, "unrouted": changes, "notes": self._notes}
        body = compact_json({key: value for key, value in event.items() if value})
        return self._logs.append(within, self.head, body.encode())

    def _replace_all(self, within: Transaction, is_purge: bool) -> Head:
        home = self._home
        if is_purge:
            home.database.was_remade = False  # it may have made the index anew
            self._copy.settle(look=True)
            self._copy.log.place(self._copy.log.unsent())
            indexes = [home.index, *[home.conversations.index] * home.conversations.folder.is_dir()]
            kept = (key for index in indexes for key in index.vectors.by_text()[1])
            self._logs.drop_vectors(within, self.head, kept)
            forget_outcomes(within)
        self._copy.log.set(DUE, None)
        with snapshots.scratch_beside(home) as scratch:
            self._freeze(scratch)
            head = self._logs.replace_all(within, self.head, snapshots.pack(scratch))
        self._note_what_is_needed()
        return head

    def _freeze(self, folder: Path) -> None:
        """Whatever was deleted during the copy is still missing after it."""
        home = self._home
        try:
            snapshots.freeze(home, folder)
        except FileNotFoundError:
            self.is_spoilt = True
        for store in home.stores.everywhere(self._caller()):
            store.distrust()
            home.stores.refresh(store)
        missing = set(self._conversations) - set(home.conversations.ids())
        self.is_spoilt |= not all(map(home.conversations.was_forgotten, missing))
        self.require_sound()
