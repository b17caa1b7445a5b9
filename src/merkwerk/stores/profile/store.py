"""The profile's one way in: catch up with the disk, edit, write the file, record the change."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from merkwerk.guard import redact, secret_in, secret_line, takeover_in, without_hidden
from merkwerk.items import Item, Shelf
from merkwerk.journal.changes import BY_FILE, Change
from merkwerk.journal.log import History
from merkwerk.problems import Problem
from merkwerk.search.index import Index
from merkwerk.stores.profile.disk import Reading
from merkwerk.stores.profile.document import Document, Target
from merkwerk.stores.profile.draft import Draft
from merkwerk.stores.profile.editor import Editor
from merkwerk.stores.profile.mirror import PLACES, Mirror

__all__ = ["PLACES", "Editor", "ProfileStore", "Target"]

_WITHHELD = "[withheld: this block holds a secret]"


class ProfileStore:
    """Call its methods inside a database operation."""

    def __init__(self, home: Path, index: Index, history: History) -> None:
        self.database = index.database
        self._home, self._history = home, history
        self._mirrors = {target: Mirror(index, target) for target in PLACES}

    def path(self, target: Target) -> Path:
        return self._home / PLACES[target]

    def refresh(self) -> None:
        """Catch up with hand edits."""
        for target in PLACES:
            # An unreadable file must not stop every call, nor count as emptied.
            with contextlib.suppress(OSError):
                if Reading.of(self.path(target)).digest != self._known_digest(target):
                    with self.database.writing():
                        self._catch_up(target)

    def shelves(self, targets: Iterable[Target]) -> list[Shelf]:
        return [shelf for target in targets for shelf in self._mirrors[target].shelves()]

    def blocks(self, target: Target) -> list[Item]:
        return self._mirrors[target].items()

    def withheld(self, target: Target) -> int:
        """How many blocks are kept out of the index for a secret."""
        text = Reading.of(self.path(target)).text
        blocks = Document.parse(target, text).blocks if secret_in(text) else []
        return sum(bool(block.secret) for block in blocks)

    def text(self, target: Target) -> tuple[str, str]:
        """The file without its secrets and hidden text, and the digest of its bytes."""
        reading = Reading.of(self.path(target))
        document, text = Document.parse(target, reading.text), reading.text
        for number, block in reversed(list(enumerate(document.blocks))):
            if block.secret:
                text = text[: document.starts[number]] + _WITHHELD + text[document.end(number) :]
        if secret_in(reading.text):  # it may also sit in a heading or a comment
            text = redact(text)
        return without_hidden(text), reading.digest

    @contextlib.contextmanager
    def editing(
        self, change: Change, rollback: contextlib.ExitStack | None = None
    ) -> Iterator[Editor]:
        """All that the block does is durable when it ends. If it raises, nothing has changed.

        An error that leaves `rollback` restores the files: the caller's transaction may yet fail.
        """
        with contextlib.ExitStack() as restore:
            with self.database.writing():
                self.refresh()
                with self._savepoint():
                    editor = Editor(change, self._mirrors, self._open_draft)
                    yield editor
                    for target, draft in editor.drafts.items():
                        self._save(target, draft, change, restore)
            if rollback is not None:
                rollback.push(restore.pop_all())

    def problems(self) -> list[Problem]:
        return [problem for target in PLACES for problem in self._problems(target)]

    def _problems(self, target: Target) -> Iterator[Problem]:
        path = self.path(target)
        try:
            document = Document.parse(target, Reading.of(path).text)
        except OSError as error:
            remedy = "Make it a file that you may read."
            yield Problem(path, None, f"Cannot be read: {error.strerror}.", remedy)
            return
        # What lies between the blocks reaches a snapshot too.
        for line, part in document.parts():
            secret, takeover = secret_in(part), takeover_in(part)
            if secret:
                message = f"Holds a secret ({secret}), so this part is withheld."
                remedy = "Remove the secret from the file, and replace it where it is used."
                yield Problem(path, line + (secret_line(part.lstrip()) or 1) - 1, message, remedy)
            if takeover:
                message = f"Holds text that may take over an assistant ({takeover})."
                yield Problem(path, line, message, "Read it, and remove it unless you meant it.")

    def _open_draft(self, target: Target) -> Draft:
        return Draft(target, self._catch_up(target))

    def _catch_up(self, target: Target) -> Reading:
        reading, known = Reading.of(self.path(target)), self._known_digest(target)
        if reading.digest != known:
            # First sight is no change: nobody knows when these blocks were written.
            change = Change(BY_FILE, "edit") if known else None
            edits = self._mirrors[target].follow(Document.parse(target, reading.text), change)
            if change and edits:
                self._history.record(change, target, PLACES[target], edits)
            self._remember(target, reading)
        return reading

    def _save(
        self, target: Target, draft: Draft, change: Change, restore: contextlib.ExitStack
    ) -> None:
        if (data := draft.data()) != draft.reading.data:
            draft.reading.write(data, restore)
            self._remember(target, Reading(draft.reading.path, data))
        if draft.edits:
            self._history.record(change, target, PLACES[target], draft.edits)

    def _known_digest(self, target: Target) -> str | None:
        known: str | None = self.database.value(
            "SELECT digest FROM profiles WHERE source = ?", target
        )
        return known

    def _remember(self, target: Target, reading: Reading) -> None:
        self.database.execute("REPLACE INTO profiles VALUES (?, ?)", target, reading.digest)

    @contextlib.contextmanager
    def _savepoint(self) -> Iterator[None]:
        """Takes the index back even if an outer transaction goes on after the error."""
        self.database.execute("SAVEPOINT profile")
        try:
            yield
        except BaseException:
            # After a full disk, SQLite has already rolled back all of it.
            with contextlib.suppress(sqlite3.OperationalError):
                self.database.execute("ROLLBACK TO profile")
                self.database.execute("RELEASE profile")
            raise
        self.database.execute("RELEASE profile")
