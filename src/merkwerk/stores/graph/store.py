"""The graph file as a store. A change is one line in the pending file until a checkpoint."""

import itertools
import logging
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Self

from merkwerk.caller import Caller
from merkwerk.erasing import Needle, Step
from merkwerk.errors import MerkwerkError, StorageError
from merkwerk.items import Item, Shelf
from merkwerk.journal.changes import Change, Edit
from merkwerk.storage import files
from merkwerk.storage.database import operation
from merkwerk.storage.files import Signature
from merkwerk.storage.locks import Busy, ProcessLock
from merkwerk.stores.collection import Stores
from merkwerk.stores.graph import checkup, purging, records
from merkwerk.stores.graph.checkpoint import Checkpoint, Scheduler
from merkwerk.stores.graph.document import Document
from merkwerk.stores.graph.editor import GraphEditor, follow
from merkwerk.stores.graph.file import GraphFile, Pending, PendingChange
from merkwerk.stores.graph.filling import fill
from merkwerk.stores.graph.mirror import SCHEMA, Mirror, State
from merkwerk.stores.graph.names import relations_asked
from merkwerk.stores.graph.records import OBSERVATION, Relation
from merkwerk.stores.graph.withheld import visible_entities, visible_relations
from merkwerk.stores.protocol import Export, Problem, Store
from merkwerk.stores.routes import Record, Route
from merkwerk.text import counted, listed

log = logging.getLogger(__name__)

CHECKPOINT_BEFORE_REPLY_BYTES = 256 * 1024
_MOST_REPORTED_LINES = 1000
_QUICKLY_READ_BYTES = 1 << 20
# A checkpoint can be made later, so a stopped writer must not keep a process from ending.
_PATIENCE_SECONDS = 5


class GraphStore(Store):
    sources = ("graph",)
    schema = SCHEMA
    route_names = ("graph",)
    ref_pattern = "g[0-9a-f]{10}([0-9a-f]{6})?"

    def __init__(self, stores: Stores, path: str) -> None:
        self.file = GraphFile(Path(path))
        place = files.place_of(self.file.path, stores.settings.home)
        super().__init__(stores, "graph", place, self.file.path)
        self.label, self.lock = "graph", ProcessLock(self.file.lock)
        self.state = State(0)
        self.stuck: str | None = None
        """Why the last checkpoint failed, until one succeeds."""
        self._scheduler = Scheduler(self._checkpoint_if_pending)
        self._unreadable: tuple[str | None, list[int]] = None, []
        """The digest of the last file with unreadable lines, and those not yet told."""

    @classmethod
    def current(cls, stores: Stores) -> Self:
        """The configured file. A link may get a new target, or be replaced by an editor's copy."""
        path = stores.settings.graph_path
        return stores.get(cls, str(path) if stores.settings.is_cache else os.path.realpath(path))

    @classmethod
    def find(cls, stores: Stores, caller: Caller) -> list[Self]:
        return [cls.current(stores)]

    @classmethod
    def known(cls, stores: Stores) -> list[Self]:
        home, indexed = stores.settings.home, stores.database.rows("SELECT place FROM graphs")
        places = [*stores.journal.places("graph"), *(place for (place,) in indexed)]
        paths = [*(home / place for place in places), *sorted(home.glob("*.jsonl"))]
        return [stores.get(cls, os.path.realpath(path)) for path in paths]

    def is_current(self) -> bool:
        pending, is_first_look = Signature.of(self.file.pending), not self.state.id
        self.state = state = State.load(self.database, self.place) or State(0)
        if pending.size and is_first_look:
            self._scheduler.request()  # left by a process that may be dead
        if not state.revision and self.file.legacy_file():
            return False
        return state.pending_signature == str(pending) and state.describes(Signature.of(self.path))

    def is_far_behind(self) -> bool:
        signature = Signature.of(self.file.legacy_file() or self.path)
        return signature.size > _QUICKLY_READ_BYTES and str(signature) != self.state.signature

    def catch_up(self, change: Change | None) -> Iterator[GraphEditor]:
        self.state = state = self.state if self.state.id else State.create(self.index, self.place)
        if not state.revision:
            self.file.take_over_legacy_file()
        pending = self._pending()
        self.file.finish_rewrite_in_place(pending)
        if Signature.of(self.file.pending).size:
            self._scheduler.request()
        unseen, document = pending.after(state.last_change or ""), None
        is_lost = unseen is None and state.last_change is not None
        if is_lost or pending.marks or not state.describes(Signature.of(self.path)):
            document = self._read(again=is_lost or bool(pending.marks))
        missing = pending.missing_from(state.digest or "")
        if document is not None and not change:
            yield self._follow(document, None)
            unseen, document = missing, None
        # Each under its own author, before the rest is put down to the file.
        for entry in pending.entries if unseen is None else unseen:
            editor = GraphEditor(self, entry.change)
            editor.apply_all(entry.edits)
            state.revision += 1
            yield editor
        if document is not None:
            for edit in (edit for entry in missing for edit in entry.edits):
                document.apply(edit)
            yield self._follow(document, change)
        state.last_change = pending.entries[-1].change.id if pending.entries else None
        self.save()

    def editor(self, change: Change, caller: Caller) -> GraphEditor:
        return GraphEditor(self, change, caller)

    def mirror(self) -> Mirror:
        return Mirror(self.index, self.state.id, self.place)

    def items(self, edit: Edit) -> Iterator[Item]:
        if edit.kind == OBSERVATION and edit.after is not None:
            shelf = self.index.make_shelf(self.source, self.place, OBSERVATION)
            ref = records.observation_ref(edit.about, edit.after)
            yield Item(shelf, 0, 0, ref, edit.about, edit.after)

    def shelves(self, caller: Caller) -> list[Shelf]:
        return [shelf for shelf in super().shelves(caller) if shelf.kind == OBSERVATION]

    def kinds(self, caller: Caller) -> list[tuple[str, int, str | None]]:
        mirror = self.mirror()
        return [(head.text, mirror.observation_shelf.id, head.about) for head in mirror.heads()]

    def related(self, query: str, likely: Iterable[str]) -> tuple[list[Relation], list[str]]:
        return relations_asked(self.mirror(), query, likely)

    def takes_edits_of(self, place: str) -> bool:
        return True

    @classmethod
    def routes(cls, stores: Stores, caller: Caller) -> list[Route]:
        return [Route("graph", [cls.current(stores)])]

    @classmethod
    def record(cls, edit: Edit) -> Record | None:
        return records.record_of(edit)

    def additions(self, like: Collection[Edit] | None = None) -> Iterable[Edit]:
        mirror = self.mirror()
        return mirror.additions() if like is None else filter(None, map(mirror.addition_like, like))

    def erase(self, needle: Needle) -> Iterator[Step]:
        return purging.steps(self, needle)

    def export(self, caller: Caller) -> Export:
        export, document, mirror = Export(), Document(), self.mirror()
        with self.database.reading():
            for entity in mirror.entities(list(mirror.heads())):
                for edit in records.add_entity(entity):
                    document.apply(edit)
            for relation in mirror.relations():
                document.apply(records.add_relation(relation))
            export.written.update(self.counts(caller))
        export.files["memory.jsonl"] = document.dump()
        export.withheld = [str(p) for p in checkup.problems(self.file, False, flags=False)]
        return export

    def left_out(self, caller: Caller) -> list[str]:
        count = self.state.withheld + len(self.state.unreadable_lines)
        lines = listed([str(line) for line in self.state.unreadable_lines], 10)
        name = f"{counted(count, 'part')} of {self.name}"
        return [f"{name} (line {lines})" if self.state.unreadable_lines else name] * bool(count)

    def notices(self, caller: Caller) -> list[str]:
        self._note_unreadable()
        notices, (digest, lines) = [self.stuck] if self.stuck else [], self._unreadable
        if lines:
            self._unreadable = digest, []
            notices.append(
                f"{self.name}: could not read line {listed([str(n) for n in lines])}. "
                f"The rest was read. A write moves such lines to {self.file.rejected.name}."
            )
        return notices

    def counts(self, caller: Caller) -> dict[str, int]:
        mirror = self.mirror()
        entities, observations = mirror.entity_shelf.size, mirror.observation_shelf.size
        count = "SELECT count(*) FROM relations WHERE graph = ?"
        relations = self.database.value(count, mirror.graph)
        return {"entities": entities, "observations": observations, "relations": relations}

    def problems(self, caller: Caller) -> list[Problem]:
        """Pending changes are written first, if that is possible."""
        stuck = bool(Signature.of(self.file.pending).size) and not self.try_checkpoint()
        return checkup.problems(self.file, stuck)

    def after_change(self) -> None:
        small = Signature.of(self.path).size <= CHECKPOINT_BEFORE_REPLY_BYTES
        small &= not self.stores.settings.is_cache  # whose file nobody reads
        # Beside a bind-mounted file, the pending file would vanish with the container.
        if not ((small or self.file.in_place) and self.try_checkpoint()):
            self._scheduler.request()

    def flush(self) -> None:
        if Signature.of(self.file.pending).size:
            self.stores.background.join(self)
            self.try_checkpoint()

    def close(self) -> None:
        self._scheduler.close()
        self.flush()

    def renew(self) -> None:
        self._unreadable = None, []

    def save(self, changed: bool = False) -> None:
        self.state.revision += changed
        self.state.pending_signature = str(Signature.of(self.file.pending))
        self.state.save(self.database)

    def checkpoint(self) -> None:
        """Bring the graph file up to date with everything acknowledged so far."""
        if not self._checkpoint_once() and not self._checkpoint_holding_the_lock():
            raise StorageError(f"Another program keeps changing {self.path}.")

    def try_checkpoint(self) -> bool:
        """A failure loses nothing, since the changes stay pending, so it is only reported."""
        try:
            self.checkpoint()
        except Busy:
            return False  # whoever holds the lock finds the pending file too
        except (MerkwerkError, OSError, sqlite3.Error) as error:
            if self.stuck is None:
                log.warning("Cannot update %s: %s", self.path, error)
            self.stuck = (
                f"{self.name} cannot be updated ({error}). "
                f"The latest changes are safe in {self.file.pending.name}."
            )
            return False
        self.stuck = None
        return True

    def _checkpoint_if_pending(self) -> bool:
        """Looks first, since a checkpoint would make a home anew that was deleted meanwhile."""
        return not (self.stuck or Signature.of(self.file.pending).size) or self.try_checkpoint()

    def _pending(self) -> Pending:
        """Without what a checkpoint has taken before: a sync tool may bring an old file back."""
        pending, journal = Pending.read(self.file.pending), self.stores.journal
        if pending.entries:
            serial, noted = journal.serial, journal.places("graph").get(self.place, {})
            last = serial(noted.get("through", ""))
            # Old lines come first.
            new = itertools.dropwhile(lambda e: 0 < serial(e.change.id) <= last, pending.entries)
            pending.entries = list(new)
        return pending

    def _read(self, again: bool) -> Document | None:
        """The file's records, or None if the mirror is known to hold them."""
        state = self.state
        data, signature = files.read_when_saved(
            self.path,
            state.digest or files.digest(b""),
            lambda data: data.rstrip(b" \t\r\n\0").endswith((b"}", b"]")) or state.digest is None,
        )
        state.signature, state.settled = str(signature), signature.settled
        if (digest := files.digest(data or b"")) == state.digest and not again:
            return None
        document, findings = Document.parse(data or b"")
        if not findings.is_graph:
            raise StorageError(
                f"{self.path} holds no graph record, so it is probably the wrong file and is "
                "left alone. Check MEMORY_FILE_PATH."
            )
        state.digest, state.tidy = digest, findings.tidy
        state.unreadable_lines = sorted({n for n, _ in findings.unreadable})[:_MOST_REPORTED_LINES]
        return document

    def _follow(self, document: Document, change: Change | None) -> GraphEditor:
        editor, withheld = GraphEditor(self, change), list[int]()
        entities = visible_entities(document.entities(), withheld.append)
        if change:
            follow(editor, entities, list(visible_relations(document.relations())))
        else:
            fill(editor.mirror, entities, visible_relations(document.relations()), len(document))
        editor.is_accident = False if self.file.is_signed(self.state.digest or "") else None
        self.state.withheld = sum(withheld)
        self.state.revision += bool(editor.edits)
        return editor

    def _note_unreadable(self) -> None:
        if self.state.unreadable_lines and self._unreadable[0] != self.state.digest:
            self._unreadable = self.state.digest, self.state.unreadable_lines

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
        with self.stores.locked([self], _PATIENCE_SECONDS):
            return self._checkpoint_once()

    @operation
    def _read_pending(self) -> tuple[State, list[PendingChange]]:
        with self.stores.locked([self], _PATIENCE_SECONDS):
            pending = self._pending()
            entries = pending.missing_from(self.state.digest or "")
            if entries:
                self.file.require_writable()
            elif Signature.of(self.file.pending).size:  # a crash came just before it was emptied
                self.file.keep_unreadable(pending.unreadable)
                files.truncate(self.file.pending, 0)
                self.state.last_change = None
                self.save()
            return self.state, entries

    @operation
    def _commit(self, checkpoint: Checkpoint) -> bool:
        with self.stores.locked([self], _PATIENCE_SECONDS):
            state = self.state
            swapped = checkpoint.commit(state.digest or "", state.signature)
            if swapped is None:
                return False
            self._note_unreadable()
            signature, rest = swapped
            state.digest, state.tidy = checkpoint.digest, checkpoint.tidy
            state.signature, state.settled = str(signature), False
            state.last_change = rest[-1].change.id if rest else None
            state.unreadable_lines = []
            self.save()
            self.stores.journal.note_place("graph", self.place, {"through": checkpoint.through})
            return True
