"""The index's copy of the conversations' files. It follows each in steps, which outlive a kill."""

import contextlib
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path
from typing import IO

from merkwerk.conversations.passages import PLACE, Shelves, items_of
from merkwerk.conversations.records import Conversation, Message, safe
from merkwerk.items import Item
from merkwerk.search.index import Index
from merkwerk.search.writer import Writer
from merkwerk.storage.files import Signature

SCHEMA = """
CREATE TABLE IF NOT EXISTS followed (
    key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, signature TEXT NOT NULL,
    is_whole INTEGER NOT NULL, size INTEGER NOT NULL, crc INTEGER NOT NULL,
    position INTEGER NOT NULL, about TEXT NOT NULL, title TEXT NOT NULL, folder TEXT, project TEXT,
    started TEXT
);
CREATE INDEX IF NOT EXISTS followed_by_title ON followed (title);
CREATE TABLE IF NOT EXISTS marks (
    parent INTEGER NOT NULL, mark BLOB NOT NULL, PRIMARY KEY (parent, mark)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS bookmarks (
    path_digest TEXT PRIMARY KEY, id TEXT NOT NULL, bookmark TEXT NOT NULL
);
"""
STEP_BYTES = 200_000
# Raised when a file gives other items, so that the index follows every file once again.
_LAYOUT = 3


@dataclass
class Followed:
    """How far the index has got in one file."""

    key: int | None
    id: str
    signature: str = ""
    is_whole: bool = False
    size: int = 0
    crc: int = _LAYOUT
    """Of the bytes up to `size`. It tells a file that has grown from one that was changed."""
    position: int = 1
    about: str = ""
    """Words that find each of its passages. A log's title is none, since it may yet change."""
    title: str = ""
    folder: str | None = None
    project: str | None = None
    started: str | None = None

    def is_current(self, signature: Signature) -> bool:
        return bool(self.is_whole) and self.signature == _stamp(signature)


class Mirror:
    """The index's copy of the files. Use it in an operation, and write in a transaction."""

    def __init__(self, index: Index) -> None:
        self._index, self._database = index, index.database

    def all(self) -> list[Followed]:
        return [Followed(*row) for row in self._database.execute("SELECT * FROM followed")]

    def get(self, key: str) -> Followed:
        rows = self._database.rows("SELECT * FROM followed WHERE id = ?", key)
        return Followed(*rows[0]) if rows else Followed(None, key)

    def holds(self, followed: Followed, message: Message) -> bool:
        select = "SELECT 1 FROM marks WHERE parent = ? AND mark = ?"
        return bool(self._database.value(select, followed.key, message.mark))

    def shares_title(self, followed: Followed) -> bool:
        """Whether another conversation of its project has the same title."""
        select = "SELECT 1 FROM followed WHERE title = ? AND project IS ? AND key != ? LIMIT 1"
        return bool(self._database.value(select, followed.title, followed.project, followed.key))

    def note_appended(self, followed: Followed, signature: Signature) -> None:
        """Only lines were added to a file that was current, so its start needs no check."""
        self._save(replace(followed, signature=_stamp(signature), is_whole=False))

    @contextlib.contextmanager
    def writer(self) -> Iterator[Writer]:
        """For any number of steps, since FTS5 takes terms best in large batches."""
        with self._index.writer() as writer:
            yield writer
        prose = {shelf.id for shelf in self._index.shelves(*PLACE) if shelf.kind == "prose"}
        added = filter(None, writer.touched.values())
        self._index.leave_without_vectors(item.id for item in added if item.shelf in prose)

    def step(self, key: str, path: Path, writer: Writer) -> tuple[int, bool]:
        """Index the next part of a file. Returns the size of the work, and if that was all."""
        followed, signature = self.get(key), Signature.of(path)
        try:
            file = path.open("rb")
        except FileNotFoundError:
            self._database.execute("DELETE FROM followed WHERE id = ?", key)
            self._database.execute("DELETE FROM bookmarks WHERE id = ?", key)
            self._database.execute("DELETE FROM marks WHERE parent = ?", followed.key)
            return self._replace(followed.key or 0, 1, None, [], writer), True
        with file:
            if followed.signature != _stamp(signature) and not _has_grown(file, followed):
                self._database.execute("DELETE FROM marks WHERE parent = ?", followed.key)
                followed = Followed(followed.key, key)
            file.seek(followed.size)
            data = file.read(STEP_BYTES) + file.readline()
        followed.signature = _stamp(signature)
        followed.is_whole = followed.size + len(data) >= signature.size
        return self._take_in(followed, data, writer), followed.is_whole

    def _take_in(self, followed: Followed, data: bytes, writer: Writer) -> int:
        # Redacted again, since the file may have been edited by hand.
        part = Conversation.parse(followed.id, data)
        followed.title = safe(part.title) or followed.title
        if not followed.size:
            followed.folder, followed.project = part.folder and safe(part.folder), part.project
            followed.about = followed.title if followed.folder is None else followed.folder
        followed.started = followed.started or next((m.date for m in part.messages if m.date), None)
        followed.size, followed.crc = followed.size + len(data), zlib.crc32(data, followed.crc)
        parent = followed.key = followed.key or self._save(followed)
        shelves, start = Shelves.make(self._index, followed.project), followed.position
        items = list(items_of(part, followed.about, shelves, parent, start))
        followed.position += len(items)
        self._save(followed)
        marks = [(parent, message.mark) for message in part.messages]
        self._database.execute_many("INSERT OR IGNORE INTO marks VALUES (?, ?)", marks)
        end = None if followed.is_whole else followed.position
        return len(data) + self._replace(parent, start, end, items, writer)

    def _replace(
        self, parent: int, start: int, end: int | None, items: Iterable[Item], writer: Writer
    ) -> int:
        """Make these the items between two positions. Those that are there keep their vectors."""
        old = {
            item.position: item
            for shelf in self._index.shelves(*PLACE)
            for item in self._index.under(shelf.id, parent, start, end or 1 << 62)
        }
        work = sum(len(item.text) for item in old.values())
        new = []
        for item in items:
            if (before := old.get(item.position)) and replace(before, id=0) == item:
                del old[item.position]
            else:
                new.append(item)
        for item in old.values():
            writer.remove(item)
        for item in new:  # last, so that they stand in `touched` for the refs that they take over
            writer.add(item)
        return work

    def _save(self, followed: Followed) -> int:
        places = ", ".join("?" * len(fields(followed)))
        insert = f"INSERT OR REPLACE INTO followed VALUES ({places}) RETURNING key"
        return int(self._database.value(insert, *astuple(followed)))


def _stamp(signature: Signature) -> str:
    return f"{signature} {_LAYOUT}"


def _has_grown(file: IO[bytes], followed: Followed) -> bool:
    """Whether the file still begins with the whole lines that were indexed."""
    crc, left, block = _LAYOUT, followed.size, b""
    while left and (block := file.read(min(left, STEP_BYTES))):
        crc, left = zlib.crc32(block, crc), left - len(block)
    return not left and crc == followed.crc and block.endswith(b"\n")
