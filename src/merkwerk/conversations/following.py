"""Reading a live session's transcript on from where the last turn left it."""

import contextlib
import itertools
import json
import zlib
from pathlib import Path
from typing import IO

from merkwerk.conversations import reading
from merkwerk.conversations.logs import Log, State
from merkwerk.conversations.records import id_of
from merkwerk.conversations.store import ConversationStore

_STEP_BYTES = 1_000_000
_FIRST_ROWS = 50
_CHECKED_BYTES = 1024


def follow(
    store: ConversationStore, path: Path, session: str, folder: str, project: str | None
) -> None:
    """Store what is new in a transcript. Each step is stored by itself, so a kill loses none."""
    with path.open("rb") as file:
        offset, state = _resume(file, store.bookmark(path))
        log = Log(path.stem, lambda _: None, state)
        if is_document := not offset and reading.is_document(file):
            rows = reading.document_in(file, lambda _: None)
        else:
            file.seek(offset)
            rows = reading.rows_in(file, lambda _: None)
        start = end = offset

        def keep() -> bool:
            """Whether to read on."""
            if not (found := log.take()):
                return not log.state.is_subagent
            if log.state.source == "claude-code" and session == path.stem:
                # A fork's own id may stand only in rows that are still to come.
                found.id = id_of(log.state.source, session)
            found.project, found.folder = project, found.folder or folder
            if not store.extend(found):
                return False
            if not is_document:
                position = [end, _check(file, end), vars(log.state)]
                store.set_bookmark(path, found.id, json.dumps(position))
            return True

        for row in rows:
            log.add(row)
            if (end := file.tell()) - start >= _STEP_BYTES:
                if not keep():
                    return
                start = end
        keep()


def folder_of(path: Path) -> Path | None:
    """Where the session began, if its first rows say so."""
    log = Log(path.stem, lambda _: None)
    with contextlib.suppress(OSError), path.open("rb") as file:
        for row in itertools.islice(reading.rows_in(file, lambda _: None), _FIRST_ROWS):
            log.add(row)
            if log.cwd:
                break
    return Path(log.cwd) if Path(log.cwd).is_absolute() else None


def _resume(file: IO[bytes], bookmark: str | None) -> tuple[int, State]:
    """A transcript that was written anew is read from its start."""
    if bookmark:
        offset, check, state = json.loads(bookmark)
        if _check(file, offset) == check:
            return offset, State(**state)
    return 0, State()


def _check(file: IO[bytes], offset: int) -> int:
    before = file.tell()
    file.seek(start := max(0, offset - _CHECKED_BYTES))
    data = file.read(offset - start)
    file.seek(before)
    return zlib.crc32(data)
