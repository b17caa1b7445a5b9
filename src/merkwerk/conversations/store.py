"""The folder of conversations, and the index that follows it."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from merkwerk.conversations import mirror
from merkwerk.conversations.forgotten import Forgotten
from merkwerk.conversations.mirror import Followed, Mirror
from merkwerk.conversations.passages import NO_PROJECT, PLACE, PassageVectors
from merkwerk.conversations.ranking import best_passages
from merkwerk.conversations.records import Conversation, Message, Passage, as_lines, source_of
from merkwerk.conversations.titles import title_from
from merkwerk.erasing import Finding, Needle, Step
from merkwerk.items import local_day
from merkwerk.search.index import Index
from merkwerk.search.vectors import Vectors
from merkwerk.storage import files
from merkwerk.storage.database import operation

Progress = Callable[[str, int], contextlib.AbstractContextManager[Callable[[int], None]]]
"""Takes a label and a total, and yields a function that takes the amount done."""

_SUFFIX = ".jsonl"
_BATCH_BYTES = 4_000_000
# Raised when the readers find more in a file, so that unchanged files are read once again.
_READER = 3
_SCHEMA = f"""{mirror.SCHEMA}
CREATE TABLE IF NOT EXISTS imported (path_digest TEXT PRIMARY KEY, signature TEXT NOT NULL);
"""


def silent(label: str, total: int) -> contextlib.AbstractContextManager[Callable[[int], None]]:
    return contextlib.nullcontext(lambda _: None)


class ConversationStore:
    """The stored conversations. Their database is their own, so they never slow `recall`."""

    def __init__(self, home: Path, lender: Vectors | None = None) -> None:
        """`lender` has the model. Without one, search goes by words."""
        self.folder = home / "conversations"
        self.index = Index(self.folder / "index.db", schema=_SCHEMA)
        self.database, self._mirror = self.index.database, Mirror(self.index)
        if lender:
            self.index.vectors = PassageVectors(self.database, lender)
        self._forgotten = Forgotten(self.folder / "forgotten.txt")

    def path(self, key: str) -> Path:
        return self.folder / f"{key}{_SUFFIX}"

    def ids(self) -> list[str]:
        with contextlib.suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            names = (e.name for e in entries if e.name.endswith(_SUFFIX) and e.is_file())
            return sorted(n.removesuffix(_SUFFIX) for n in names if n.isascii() and n[0] != ".")
        return []

    def was_forgotten(self, key: str) -> bool:
        return self._forgotten.has(key)

    def read(self, key: str) -> Conversation:
        return Conversation.parse(key, files.read_bytes(self.path(key)))

    @operation
    def keep(self, conversation: Conversation) -> str:
        """Store a whole conversation. Returns "added", "updated", "unchanged" or "forgotten"."""
        key, conversation = conversation.id, conversation.redacted()
        with self.database.writing():  # so that no other process forgets it meanwhile
            conversation.messages = self._forgotten.without_repeats(conversation)
            if self._is_forgotten(conversation) or not conversation.messages:
                return "forgotten"
            old = self.read(key)
            if conversation.folder is not None:
                conversation = _joined(old, conversation)
            if old == conversation or conversation.is_behind(old):
                return "unchanged"
            files.replace(self.path(key), conversation.as_bytes())
        return "updated" if old.messages else "added"

    def extend(self, part: Conversation) -> bool:
        """Append and index those of a log's messages that are new. False if it is forgotten."""
        if self._is_forgotten(part):
            return False
        batch, size = list[Message](), 0
        for message in self._missing(part):
            batch.append(message)
            if (size := size + len(message.text)) >= mirror.STEP_BYTES:
                self._append(replace(part, messages=batch).redacted())
                batch, size = [], 0
        self._append(replace(part, messages=batch).redacted())
        return True

    @operation
    def bookmark(self, transcript: Path) -> str | None:
        """Where reading it has stopped. None if what was read from it is no longer stored."""
        select = "SELECT id, bookmark FROM bookmarks WHERE path_digest = ?"
        rows = self.database.rows(select, _digest(transcript))
        return next((bookmark for key, bookmark in rows if self.path(key).exists()), None)

    @operation
    def set_bookmark(self, transcript: Path, key: str, bookmark: str) -> None:
        insert = "INSERT OR REPLACE INTO bookmarks VALUES (?, ?, ?)"
        self.database.execute(insert, _digest(transcript), key, bookmark)

    @operation
    def projects(self) -> dict[str, str | None]:
        """Each conversation's project."""
        self.catch_up()
        return dict(self.database.execute("SELECT id, project FROM followed"))

    @operation
    def starts(self) -> dict[str, str | None]:
        """The start of each conversation, by its id."""
        return dict(self.database.execute("SELECT id, started FROM followed"))

    @operation
    def title(self, key: str) -> str:
        """The title to show. A log whose title is missing or not unique gets its start added."""
        found = self._mirror.get(key)
        if found.folder is None or (found.title and not self._mirror.shares_title(found)):
            return found.title
        title = found.title or found.folder or source_of(key)
        with contextlib.suppress(ValueError, OverflowError, OSError):
            title += f" ({datetime.fromisoformat(found.started or '').astimezone():%Y-%m-%d %H:%M})"
        return title

    @operation
    def forget(self, keys: Collection[str]) -> None:
        with self.database.writing():
            # Noted first: after a crash a file may be left, but none can come back.
            self._forgotten.add(map(self.read, keys))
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
    def search(
        self, query: str, limit: int, projects: Mapping[str | None, str | None]
    ) -> list[Passage]:
        """Search these projects, given with their names. Call `projects` first, to catch up."""
        by_meaning = self.index.vectors.get_ready()
        names = {project or NO_PROJECT: name for project, name in projects.items()}
        with self.database.reading():
            shelves = {s.id: s for s in self.index.shelves(*PLACE) if s.readers in names}
            items = best_passages(self.index, [*shelves.values()], query, limit, by_meaning)
            return [
                Passage(
                    *(i.ref, source_of(i.ref), i.text, self.title(i.ref.partition(":")[0])),
                    *(i.date and local_day(i.date), i.by, names[shelves[i.shelf].readers]),
                )
                for i in items
            ]

    @operation
    def catch_up(self, progress: Progress = silent) -> None:
        """Index the changed files, in batches that bound the memory and let other processes in."""
        known = {followed.id: followed for followed in self._mirror.all()}
        stale = sorted(
            key
            for key in {*self.ids(), *known}
            if not (key in known and self._is_current(known[key]))
        )
        with progress("Indexing", len(stale)) as advance_to:
            done = 0
            while done < len(stale):
                with self.database.writing(), self._mirror.writer() as writer:
                    room = _BATCH_BYTES
                    while done < len(stale) and room > 0:
                        key = stale[done]
                        work, is_whole = self._mirror.step(key, self.path(key), writer)
                        room, done = room - work, done + is_whole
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
        """The steps of a purge.

        A conversation that holds the text is forgotten whole, so that no import brings it back.
        """

        def holding() -> Iterator[tuple[str, str]]:
            for found in map(self.read, self.ids()):
                texts = [found.title, found.folder or "", *(m.text for m in found.messages)]
                texts += [*found.unreadable, *found.earlier_titles]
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

    def _is_current(self, followed: Followed) -> bool:
        signature = files.Signature.of(self.path(followed.id))
        return followed.is_current(signature) if followed.key else not signature.exists

    @contextlib.contextmanager
    def _caught_up(self, key: str) -> Iterator[Followed]:
        """A writing transaction, in which the index has all of this file."""
        while True:
            with self.database.writing():
                if self._is_current(followed := self._mirror.get(key)):
                    yield followed
                    return
                with self._mirror.writer() as writer:
                    self._mirror.step(key, self.path(key), writer)

    @operation
    def _missing(self, part: Conversation) -> list[Message]:
        """The messages that are not stored yet. This is asked before the far slower redaction."""
        with self._caught_up(part.id) as followed:
            return [m for m in part.messages if not self._mirror.holds(followed, m)]

    @operation
    def _append(self, part: Conversation) -> None:
        path = self.path(part.id)
        with self._caught_up(part.id) as followed:
            if self._is_forgotten(part):
                return
            said = dict.fromkeys(self._forgotten.without_repeats(part))
            new = [m for m in said if not self._mirror.holds(followed, m)]
            if followed.folder is None or (part.project and not followed.project):
                if not (new or followed.key):
                    return
                old = self.read(part.id)  # its first line is missing, or must change
                whole = _joined(old, replace(part, messages=[*old.messages, *new]))
                files.replace(path, whole.as_bytes())
            else:
                title = part.title or followed.title or title_from(new)
                if rows := [{"title": title}] * (title != followed.title) + [*map(vars, new)]:
                    files.append_lines(path, as_lines(rows), path)
                    self._mirror.note_appended(followed, files.Signature.of(path))
        with self._caught_up(part.id):
            pass

    def _is_forgotten(self, conversation: Conversation) -> bool:
        is_new_copy = conversation.copy_of and not self.path(conversation.id).exists()
        return self._forgotten.has(conversation.id) or bool(
            is_new_copy and self._forgotten.has(conversation.copy_of)
        )


def _joined(old: Conversation, log: Conversation) -> Conversation:
    """Join a stored conversation with a new reading of its log, which may have lost some turns.

    Messages that the first release stored are replaced.
    """
    messages, title = dict.fromkeys(log.messages), log.title
    if old.folder is not None:
        title = title or old.title
        # Redacted anew, since the guard may know more secrets by now.
        if not messages.keys() >= {*old.messages}:
            kept = dict.fromkeys(m if m in messages else m.redacted() for m in old.messages)
            messages = messages if messages.keys() >= kept.keys() else kept | messages
    joined = replace(log, title=title or title_from(messages), messages=[*messages])
    joined.folder, joined.project = old.folder or log.folder, old.project or log.project
    return joined


def _digest(path: Path) -> str:
    """The key of a path in the database. The path itself may hold text that is purged later."""
    return files.digest(os.fsencode(path.resolve()))
