"""A checkpoint moves the pending changes into the graph file. It never asks the database."""

import contextlib
import errno
import math
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from merkwerk.storage import files
from merkwerk.storage.courtesy import politely
from merkwerk.storage.files import Signature
from merkwerk.stores.graph.document import Document, Findings
from merkwerk.stores.graph.file import GraphFile, Mark, Pending, PendingChange

QUIET_SECONDS = 0.5
LONGEST_DELAY_SECONDS = 25.0
RETRY_SECONDS = 5.0


class Checkpoint:
    """A rewrite of the graph file. Preparing it is slow and needs no lock; `commit` needs it."""

    def __init__(
        self, file: GraphFile, digest: str, tidy: bool, entries: list[PendingChange]
    ) -> None:
        """Prepare the file that holds the one with this digest plus these entries."""
        self._file = file
        self.through = entries[-1].change.id
        self._old, self._old_digest = files.read_bytes(file.path), digest
        self._temporary: Path | None = None
        if files.digest(self._old) != digest:
            return
        parsed = (Document.split(self._old), Findings()) if tidy else Document.parse(self._old)
        document, self._findings = parsed
        for entry in entries:
            for edit in politely(entry.edits):
                document.apply(edit)
        self._new = document.dump()
        self.digest = files.digest(self._new)
        self.tidy = document.splittable
        self._temporary = files.write_temporary(file.path, self._new)

    def commit(self, digest: str, signature: str) -> tuple[Signature, list[PendingChange]] | None:
        """Under the lock, given the file's last known digest and signature: swap the files.

        Returns the new signature and what is still pending, or None if someone else was faster.
        """
        file, pending = self._file, Pending.read(self._file.pending)
        rest = pending.after(self.through)
        temporary = self._temporary
        if rest is None or digest != self._old_digest or not (temporary and temporary.exists()):
            return None
        file.keep_what_a_rewrite_drops(self._old, self._findings)
        file.keep_unreadable(pending.unreadable)
        if not self._swap(temporary, signature):
            return None
        swapped = Signature.of(file.path)
        file.sign(self.digest)
        if rest:
            files.replace(file.pending, b"".join(entry.as_line() for entry in rest))
        else:
            files.truncate(file.pending, 0)
        for leftover in files.temporaries(file.path) + files.temporaries(file.pending):
            leftover.unlink(missing_ok=True)
        return swapped, rest

    def discard(self) -> None:
        if self._temporary:
            self._temporary.unlink(missing_ok=True)

    def _swap(self, temporary: Path, signature: str) -> bool:
        file = self._file
        if not file.in_place:
            self._mark(copy=None)
            try:
                return self._rename(temporary, signature)
            except OSError as error:
                if error.errno not in (errno.EBUSY, errno.EXDEV):
                    raise
                file.in_place = True
        if str(Signature.of(file.path)) != signature:
            return False
        self._mark(copy=temporary.name)
        self._temporary = None  # until the rewrite is complete, recovery needs the copy
        files.overwrite(file.path, self._new)
        temporary.unlink()
        return True

    def _mark(self, copy: str | None) -> None:
        mark = Mark(self.digest, self.through, copy)
        files.append_lines(self._file.pending, mark.as_line(), like=self._file.path)

    def _rename(self, temporary: Path, signature: str) -> bool:
        path = self._file.path
        with contextlib.ExitStack() as stack:
            # Editors take no lock. Holding the old file open shows a save that slips in between
            # the check and the rename. Windows cannot rename over an open file.
            can_hold = os.name != "nt" and path.exists()
            old = stack.enter_context(path.open("rb")) if can_hold else None
            before = Signature.of(path)
            if str(before) != signature:
                return False
            files.rename(temporary, path)
            if old and Signature.from_stat(os.fstat(old.fileno()))[:2] != before[:2]:
                files.replace(path, old.read())
                return False
        return True


class Scheduler:
    """Runs the work in a thread once writes pause, and now and then if they never do."""

    def __init__(self, work: Callable[[], bool]) -> None:
        """The work returns False if it must be tried again."""
        self._work = work
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._due = math.inf
        self._deadline = 0.0
        self._closed = False

    def request(self, delay_seconds: float = QUIET_SECONDS) -> None:
        with self._changed:
            now = time.monotonic()
            if self._due == math.inf:
                self._deadline = now + LONGEST_DELAY_SECONDS
                self._changed.notify()
            self._due = min(now + delay_seconds, self._deadline)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="checkpoint", daemon=True)
                self._thread.start()

    def close(self) -> None:
        """Wait for work that has begun, and drop what is only planned."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread:
            self._thread.join()

    def _run(self) -> None:
        while self._wait_until_due():
            if not self._work():
                self.request(RETRY_SECONDS)

    def _wait_until_due(self) -> bool:
        with self._changed:
            while not self._closed and (left := self._due - time.monotonic()) > 0:
                self._changed.wait(None if left == math.inf else min(left, QUIET_SECONDS))
            self._due = math.inf
            return not self._closed
