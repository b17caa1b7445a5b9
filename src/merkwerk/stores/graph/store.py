"""The graph's one way in: lock, catch up with the disk, make the change durable, then index it."""

import contextlib
import logging
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from merkwerk.errors import MerkwerkError, StorageError
from merkwerk.journal.changes import BY_FILE, Change
from merkwerk.journal.log import History
from merkwerk.problems import Problem
from merkwerk.search.index import Index
from merkwerk.storage import files
from merkwerk.storage.database import operation
from merkwerk.storage.files import Signature
from merkwerk.storage.locks import ProcessLock
from merkwerk.stores.graph import checkup, outside
from merkwerk.stores.graph.checkpoint import Checkpoint
from merkwerk.stores.graph.document import Document
from merkwerk.stores.graph.editor import Editor
from merkwerk.stores.graph.file import GraphFile
from merkwerk.stores.graph.mirror import Mirror
from merkwerk.stores.graph.notices import describe_loss, describe_unreadable
from merkwerk.stores.graph.pending import Entry, Pending
from merkwerk.stores.graph.scheduler import Scheduler
from merkwerk.stores.graph.state import State
from merkwerk.stores.graph.visible import visible_entities, visible_relations

log = logging.getLogger(__name__)

CHECKPOINT_BEFORE_REPLY_BYTES = 256 * 1024
_MOST_REPORTED_LINES = 1000


class GraphStore:
    _state: State

    def __init__(self, path: Path, home: Path, index: Index, history: History) -> None:
        self._path, self._home = path, home
        self.database = index.database
        self.stuck: str | None = None
        """Why the last checkpoint failed, until one succeeds."""
        self._index = index
        self._history = history
        self._scheduler = Scheduler(self.try_checkpoint)
        self._reported_digest: str | None = None
        self._open()

    @operation
    def refresh(self) -> State:
        """Catch up with the disk. Takes no lock if nothing has changed."""
        self._follow_link()
        state = State.load(self.database, self.place)
        pending = Signature.of(self.file.pending)
        if state and self._is_current(state, pending):
            if pending.size and not self._state.id:
                self._scheduler.request()  # left by a process that may be dead
            self._state = state
        else:
            with self._locked():
                pass
        return self._state

    def mirror(self) -> Mirror:
        """For use after `refresh`, inside a transaction."""
        return Mirror(self._index, self._state.id, self.place)

    @contextlib.contextmanager
    def reading(self) -> Iterator[Mirror]:
        self.refresh()
        with self.database.reading():
            yield self.mirror()

    @contextlib.contextmanager
    def editing(self, change: Change) -> Iterator[Editor]:
        """All that the block does is durable when it ends. If it raises, nothing has changed."""
        self._follow_link()
        file = self.file
        file.require_writable()
        with self._locked() as state:
            size_before = Signature.of(file.pending).size
            try:
                with self.database.writing():
                    with self._editor(change) as editor:
                        yield editor
                    if not editor.edits:
                        return
                    line = Entry(change, editor.edits).as_line()
                    files.append_lines(file.pending, line, like=file.path)
                    state.last_change = change.id
                    self._save(state)
            except BaseException:
                if Signature.of(file.pending).size > size_before:
                    files.truncate(file.pending, size_before)
                raise
            small = Signature.of(file.path).size <= CHECKPOINT_BEFORE_REPLY_BYTES
            # Beside a bind-mounted file, the pending file would vanish with the container.
            if not ((small or file.in_place) and self.try_checkpoint()):
                self._scheduler.request()

    @contextlib.contextmanager
    def rewriting(self) -> Iterator[None]:
        """For changing the files themselves: locked, with nothing pending. The mirror follows."""
        self._follow_link()
        with self._locked():
            self.checkpoint()
            yield
            self.refresh()

    def checkpoint(self) -> None:
        """Bring the graph file up to date with everything acknowledged so far."""
        if not self._checkpoint_once() and not self._checkpoint_holding_the_lock():
            raise StorageError(f"Another program keeps changing {self.file.path}.")

    def try_checkpoint(self) -> bool:
        """A failure loses nothing, since the changes stay pending, so it is only reported."""
        try:
            self.checkpoint()
        except (MerkwerkError, OSError, sqlite3.Error) as error:
            if self.stuck is None:
                log.warning("Cannot update %s: %s", self.file.path, error)
            self.stuck = (
                f"{self.file.path.name} cannot be updated ({error}). "
                f"The latest changes are safe in {self.file.pending.name}."
            )
            return False
        self.stuck = None
        return True

    def take_notices(self) -> list[str]:
        """What the next reply must say about the files."""
        state, notices = self._state, [self.stuck] if self.stuck else []
        if state.unreadable_lines and self._reported_digest != state.digest:
            self._reported_digest = state.digest
            notices.append(describe_unreadable(self.file, state.unreadable_lines))
        if state.notice:
            with self.database.writing():
                state = State.load(self.database, self.place) or state
                notices += filter(None, [state.notice])
                state.notice = None
                state.save(self.database)
        return notices

    def left_out(self) -> int:
        """How many texts and lines of the file no search reaches."""
        return self._state.withheld + len(self._state.unreadable_lines)

    def problems(self) -> list[Problem]:
        """What `doctor` reports. Pending changes are written first, if that is possible."""
        self._follow_link()
        stuck = bool(Signature.of(self.file.pending).size) and not self.try_checkpoint()
        return checkup.problems(self.file, stuck)

    def close(self) -> None:
        self._scheduler.close()
        if Signature.of(self.file.pending).size:
            self.try_checkpoint()

    def _open(self) -> None:
        self.file = GraphFile(self._path)
        self._was_link = self.file.path != self._path
        self.place = files.place_of(self.file.path, self._home)
        self._lock = ProcessLock(self.file.lock)
        self._state = State(0)

    def _follow_link(self) -> None:
        """A symlink may get a new target, or be replaced by an editor's copy of the file."""
        could_move = self._was_link or self._path.is_symlink()
        if could_move and os.path.realpath(self._path) != str(self.file.path):
            if Signature.of(self.file.pending).size:
                self.try_checkpoint()
            self._open()

    def _is_current(self, state: State, pending: Signature) -> bool:
        if not state.revision and self.file.legacy_file():
            return False
        return state.pending_signature == str(pending) and state.describes(
            Signature.of(self.file.path)
        )

    @contextlib.contextmanager
    def _locked(self) -> Iterator[State]:
        """Hold the lock, with the mirror current. Nobody can write in a read-only folder."""
        writable = self.file.folder_is_writable()
        if writable:
            files.make_folder(self.file.path.parent)
        with self._lock.held() if writable else contextlib.nullcontext():
            state = State.load(self.database, self.place)
            if not (state and self._is_current(state, Signature.of(self.file.pending))):
                with self.database.writing():
                    self._state = state = state or State.create(self._index, self.place)
                    self._catch_up(state)
                    self._save(state)
            self._state = state
            yield state

    def _catch_up(self, state: State) -> None:
        file = self.file
        if not state.revision:
            file.take_over_legacy_file()
        pending = Pending.read(file.pending)
        file.finish_rewrite_in_place(pending)
        if pending.entries or pending.unreadable:
            self._scheduler.request()
        unseen = pending.after(state.last_change) if state.last_change else pending.entries
        if unseen is None or pending.marks or not state.describes(Signature.of(file.path)):
            data, signature = file.read_when_stable(
                expected=state.digest or files.digest(b""), was_there=state.digest is not None
            )
            state.signature, state.settled = str(signature), signature.settled
            if unseen is None or pending.marks or files.digest(data) != state.digest:
                self._read_file(state, data, pending)
                unseen = []
        for entry in unseen:
            with self._editor(entry.change) as editor:
                editor.apply_all(entry.edits)
        state.last_change = pending.entries[-1].change.id if pending.entries else None

    def _read_file(self, state: State, data: bytes, pending: Pending) -> None:
        """Make the mirror equal to the file plus the pending changes that it lacks."""
        document, findings = Document.parse(data)
        if not findings.is_graph:
            raise StorageError(
                f"{self.file.path} holds no graph record, so it is probably the wrong file and is "
                "left alone. Check MEMORY_FILE_PATH."
            )
        first_sight = state.digest is None
        state.digest, state.tidy = files.digest(data), findings.tidy
        state.unreadable_lines = sorted({n for n, _ in findings.unreadable})[:_MOST_REPORTED_LINES]
        if state.unreadable_lines:
            log.warning("%s", describe_unreadable(self.file, state.unreadable_lines))
        for entry in pending.missing_from(state.digest):
            for edit in entry.edits:
                document.apply(edit)
        for entry in pending.entries:
            if self._history.holds(entry.change, self.place):
                continue
            if first_sight:
                self._history.record(entry.change, "graph", self.place, entry.edits)
            else:  # under its own author, before the rest is put down to the file
                with self._editor(entry.change) as editor:
                    editor.apply_all(entry.edits)
        withheld: list[int] = []
        entities = visible_entities(document, withheld.append)
        with self.database.bulk(), self._editor(Change(BY_FILE, "edit")) as editor:
            if first_sight:
                editor.load(entities, visible_relations(document))
            else:
                outside.follow(editor, entities, [*visible_relations(document)])
        state.withheld = sum(withheld)
        if not self.file.is_signed(state.digest):
            state.notice = (
                describe_loss(self.file, editor, emptied=not len(document)) or state.notice
            )

    @contextlib.contextmanager
    def _editor(self, change: Change) -> Iterator[Editor]:
        with self._index.writer() as writer:
            editor = Editor(self.mirror(), writer, change)
            yield editor
        if editor.edits:
            self._history.record(change, "graph", self.place, editor.edits)
            self._state.revision += 1

    def _save(self, state: State) -> None:
        state.pending_signature = str(Signature.of(self.file.pending))
        state.save(self.database)

    def _checkpoint_once(self) -> bool:
        state, entries = self._read_pending()
        if not entries:
            return True
        checkpoint = Checkpoint(self.file, state.digest or "", state.tidy, entries)
        try:
            return self._commit(checkpoint)
        finally:
            checkpoint.discard()

    @operation
    def _checkpoint_holding_the_lock(self) -> bool:
        with self._locked():
            return self._checkpoint_once()

    @operation
    def _read_pending(self) -> tuple[State, list[Entry]]:
        with self._locked() as state:
            pending = Pending.read(self.file.pending)
            entries = pending.missing_from(state.digest or "")
            if entries:
                self.file.require_writable()
            elif Signature.of(self.file.pending).size:  # a crash came just before it was emptied
                self.file.keep_unreadable(pending.unreadable)
                files.truncate(self.file.pending, 0)
                with self.database.writing():
                    state.last_change = None
                    self._save(state)
            return state, entries

    @operation
    def _commit(self, checkpoint: Checkpoint) -> bool:
        with self._locked() as state:
            swapped = checkpoint.commit(state.digest or "", state.signature)
            if swapped is None:
                return False
            signature, rest = swapped
            state.digest, state.tidy = checkpoint.digest, checkpoint.tidy
            state.signature, state.settled = str(signature), False
            state.last_change = rest[-1].change.id if rest else None
            if state.unreadable_lines and self._reported_digest != checkpoint.old_digest:
                state.notice = describe_unreadable(self.file, state.unreadable_lines)
            state.unreadable_lines = []
            with self.database.writing():
                self._save(state)
            return True
