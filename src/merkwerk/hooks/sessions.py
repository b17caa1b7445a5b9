"""What the hooks know of a client's session: a small file without any of the memory's text.

Losing one only means that a fact comes twice, so it is neither locked nor synced.
"""

import contextlib
import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from merkwerk.hooks import runs
from merkwerk.storage import files
from merkwerk.text import fingerprint

MOST_SESSIONS = 200
MOST_MARKS = 1000
_SUFFIX = ".session"


@dataclass
class Session:
    given: list[str] = field(default_factory=list)
    """The marks of what it was shown since its last compaction."""
    prompts: int = 0
    """How many prompts have come since the last reminder."""
    compacted: bool = False
    """Whether the session was compacted since its last hook."""
    read: int = -1
    """How much of the transcript was searched for a compaction. -1 before the first look."""
    began: float = 0.0
    """When the session's last hook began."""

    @property
    def is_sound(self) -> bool:
        kinds = [type(value) for value in vars(self).values()]
        return kinds == [list, int, bool, int, float] and all(type(m) is str for m in self.given)


class SessionFile:
    def __init__(self, home: Path, client: str, session: str) -> None:
        """A session without an id is always new."""
        name = fingerprint(session) + _SUFFIX
        self._path = Path(runs.path_of(home, client, name)) if session else None
        self._late = runs.path_of(home, client, f"UserPromptSubmit.{runs.LATE}")
        self._began = time.time()

    def load(self) -> Session:
        with contextlib.suppress(OSError, ValueError, TypeError):
            session = Session(**json.loads(self._path.read_bytes())) if self._path else Session()
            if session.is_sound:
                # The client may have stopped waiting for what the last hook took as given.
                if files.Signature.of(self._late).modified_ns / 1e9 > session.began:
                    session.given = []
                return session
        return Session()

    def save(self, session: Session) -> None:
        if not self._path:
            return
        state = vars(session) | {"given": session.given[-MOST_MARKS:], "began": self._began}
        with contextlib.suppress(OSError):
            if not self._path.exists():
                runs.make_folder(self._path.parent)
                _make_room(self._path.parent)
            # In place: ext4 syncs a file that replaces another. Half a file reads as a new session.
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, files.PRIVATE_FILE)
            with os.fdopen(descriptor, "wb") as file:
                file.write(json.dumps(state).encode())
                file.truncate()


def _make_room(folder: Path) -> None:
    """A full folder loses its oldest quarter at once, so that few new sessions pay for it."""
    entries = [entry for entry in os.scandir(folder) if entry.name.endswith(_SUFFIX)]
    if len(entries) >= MOST_SESSIONS:
        entries.sort(key=lambda entry: entry.stat().st_mtime_ns)
        for entry in entries[: len(entries) - MOST_SESSIONS * 3 // 4]:
            files.discard(Path(entry))
