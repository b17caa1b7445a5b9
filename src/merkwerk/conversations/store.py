"""The folder of conversations, and the index that follows it."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

from merkwerk.conversations.passages import PassageVectors, Shelves, items_of
from merkwerk.conversations.ranking import best_passages
from merkwerk.conversations.records import Conversation, Passage, source_of
from merkwerk.erasing import Finding, Needle, Step
from merkwerk.search.index import Index
from merkwerk.search.vectors import Vectors
from merkwerk.search.writer import Writer
from merkwerk.storage import files
from merkwerk.storage.database import operation

Progress = Callable[[str, int], contextlib.AbstractContextManager[Callable[[int], None]]]
"""Takes a label and a total, and yields a function that takes the amount done."""

_SUFFIX = ".jsonl"
_BATCH_BYTES = 4_000_000
# Raised when the readers find more in a file, so that unchanged files are read once again.
_READER = 2
# Raised when a file gives other items, so that the index follows every file once again.
_LAYOUT = 2
_SCHEMA = """
CREATE TABLE IF NOT EXISTS conversations (
    key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, signature TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS imported (path_digest TEXT PRIMARY KEY, signature TEXT NOT NULL);
"""


def silent(label: str, total: int) -> contextlib.AbstractContextManager[Callable[[int], None]]:
    return contextlib.nullcontext(lambda _: None)


class ConversationStore:
    """Its database is its own, so nothing here can enter or slow `recall`."""

    def __init__(self, home: Path, lender: Vectors | None = None) -> None:
        """`lender` has the model. Without one, search goes by words."""
        self.folder = home / "conversations"
        self.index = Index(self.folder / "index.db", schema=_SCHEMA)
        self.database = self.index.database
        if lender:
            self.index.vectors = PassageVectors(self.database, lender)
        self._forgotten_file = self.folder / "forgotten.txt"
        self._forgotten = files.Signature(), frozenset[bytes]()

    def path(self, key: str) -> Path:
        return self.folder / f"{key}{_SUFFIX}"

    def ids(self) -> list[str]:
        with contextlib.suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            names = (e.name for e in entries if e.name.endswith(_SUFFIX) and e.is_file())
            return sorted(n.removesuffix(_SUFFIX) for n in names if n.isascii() and n[0] != ".")
        return []

    def read(self, key: str) -> Conversation:
        return Conversation.parse(key, files.read_bytes(self.path(key)))

    @operation
    def keep(self, conversation: Conversation) -> str:
        """Says what became of it: added, updated, unchanged or forgotten."""
        key, conversation = conversation.id, conversation.redacted()
        with self.database.writing():  # so that no other process forgets it meanwhile
            if self._is_forgotten(key):
                return "forgotten"
            old = self.read(key)
            if old == conversation or conversation.is_behind(old):
                return "unchanged"
            files.replace(self.path(key), conversation.as_bytes())
        return "updated" if old.messages else "added"

    @operation
    def forget(self, keys: Collection[str]) -> None:
        with self.database.writing():
            # Noted first: after a crash a file may be left, but none can come back.
            lines = "".join(f"{key}\n" for key in keys).encode()
            files.append_lines(self._forgotten_file, lines, self._forgotten_file)
            for key in keys:
                for path in (self.path(key), *files.temporaries(self.path(key))):
                    path.unlink(missing_ok=True)
            files.sync_folder(self.folder)
        self.catch_up()

    @operation
    def was_imported(self, path: Path, signature: files.Signature) -> bool:
        select = "SELECT signature FROM imported WHERE path_digest = ?"
        return bool(self.database.value(select, _digest(path)) == f"{signature} {_READER}")

    @operation
    def mark_imported(self, path: Path, signature: files.Signature) -> None:
        insert = "INSERT OR REPLACE INTO imported VALUES (?, ?)"
        self.database.execute(insert, _digest(path), f"{signature} {_READER}")

    @operation
    def search(self, query: str, limit: int) -> list[Passage]:
        self.catch_up()
        by_meaning = self.index.vectors.get_ready()
        with self.database.reading():
            items = best_passages(self.index, query, limit, by_meaning)
        return [
            Passage(i.ref, source_of(i.ref), i.text, i.about, i.date and i.date[:10], i.by)
            for i in items
        ]

    @operation
    def catch_up(self, progress: Progress = silent) -> None:
        """In batches, which bound the memory and let other processes in between."""
        known = dict(self.database.execute("SELECT id, signature FROM conversations"))
        now = {key: files.Signature.of(self.path(key)) for key in {*self.ids(), *known}}
        stale = sorted(key for key in now if f"{now[key]} {_LAYOUT}" != known.get(key))
        with progress("Indexing", len(stale)) as advance_to:
            done = 0
            while done < len(stale):
                with self.database.writing(), self.index.writer() as writer:
                    shelves, room = Shelves.make(self.index), _BATCH_BYTES
                    while done < len(stale) and room > 0:
                        room -= self._follow(stale[done], shelves, writer)
                        done += 1
                    writer.flush()
                    added = filter(None, writer.touched.values())
                    self.index.leave_without_vectors(
                        i.id for i in added if i.shelf == shelves.prose
                    )
                advance_to(done)

    def vectors_to_make(self, rebuild: bool = False) -> list[Vectors]:
        """Its vectors, with all that the files hold in their backlog. None without a store."""
        if not self.folder.is_dir():
            return []
        self.catch_up()
        if rebuild or not self.index.vectors.name:
            self.index.vectors.drop()
        return [self.index.vectors]

    @operation
    def scrub(self) -> None:
        """Leave nothing of removed text in the terms, the vectors, the free pages or the log."""
        self.catch_up()
        with self.database.writing():
            self.index.rebuild_terms()
        self.database.scrub()

    def erase(self, needle: Needle) -> Iterator[Step]:
        """One that holds the text is forgotten whole, so that no import brings it back."""

        def holding() -> Iterator[tuple[str, str]]:
            for found in map(self.read, self.ids()):
                texts = [found.title, *(m.text for m in found.messages), *found.unreadable]
                if text := next(filter(needle.in_text, texts), None):
                    yield found.id, text

        def find() -> list[Finding]:
            return [needle.finding(self.path(k), "whole conversation", t) for k, t in holding()]

        def erase() -> None:
            if keys := [key for key, _ in holding()]:
                self.forget(keys)
            self.scrub()  # always: the text of one that was forgotten earlier may lie in free pages

        if self.folder.is_dir():
            yield needle.in_temporaries(self.folder.glob(".*.tmp"))
            yield Step([self.folder], find, erase)

    def _follow(self, key: str, shelves: Shelves, writer: Writer) -> int:
        """Index what differs in one file. Returns the size of the work."""
        signature = files.Signature.of(self.path(key))
        parent = self.database.value(
            "INSERT INTO conversations (id, signature) VALUES (?1, ?2)"
            " ON CONFLICT DO UPDATE SET signature = ?2 RETURNING key",
            *(key, f"{signature} {_LAYOUT}"),
        )
        old = {
            item.position: item
            for shelf in self.index.all_shelves()
            for item in self.index.under(shelf.id, parent)
        }
        work = signature.size + sum(len(item.text) for item in old.values())
        new = []
        for item in items_of(self.read(key), shelves, parent):
            if (before := old.get(item.position)) and replace(before, id=0) == item:
                del old[item.position]
            else:
                new.append(item)
        for item in old.values():
            writer.remove(item)
        for item in new:  # last, so that they stand in `touched` for the refs that they take over
            writer.add(item)
        if not signature.exists:
            self.database.execute("DELETE FROM conversations WHERE key = ?", parent)
        return work

    def _is_forgotten(self, key: str) -> bool:
        if (signature := files.Signature.of(self._forgotten_file)) != self._forgotten[0]:
            self._forgotten = signature, frozenset(files.read_bytes(self._forgotten_file).split())
        return key.encode() in self._forgotten[1]


def _digest(path: Path) -> str:
    """A path may hold text that is purged later."""
    return files.digest(os.fsencode(path.resolve()))
