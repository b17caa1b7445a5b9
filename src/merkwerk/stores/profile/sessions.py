"""Sessions: a private one keeps USER.md as it was when it began."""

import secrets

from merkwerk.errors import NotFound
from merkwerk.items import timestamp
from merkwerk.stores.profile.store import ProfileStore


class Sessions:
    """Call its methods inside a database operation."""

    def __init__(self, store: ProfileStore) -> None:
        self.database = store.database
        self._store = store

    def start(
        self, private: bool, session: str | None = None, create: bool = False
    ) -> tuple[str, str | None]:
        """Begin or resume a session. Returns its id and, if the call is private, its snapshot."""
        if session is None:
            session = "s" + secrets.token_hex(8)
        elif not create:
            self.require(session)
        with self.database.writing():
            if not self._exists(session):
                snapshot = self._take_snapshot() if private else None
                insert = "INSERT INTO sessions (id, at, snapshot) VALUES (?, ?, ?)"
                self.database.execute(insert, session, timestamp(), snapshot)
            # A session that began as shared has no snapshot, and never gets one.
            text = self.database.value(
                "SELECT text FROM sessions JOIN snapshots ON snapshots.id = snapshot"
                " WHERE sessions.id = ?",
                session,
            )
        return session, text if private else None

    def require(self, session: str) -> None:
        if not self._exists(session):
            raise NotFound(
                "There is no such session. Send the id that an earlier reply gave, or leave "
                "`session` out to start a new one."
            )

    def _exists(self, session: str) -> bool:
        return bool(self.database.value("SELECT 1 FROM sessions WHERE id = ?", session))

    def _take_snapshot(self) -> int:
        snapshot: int = self.database.value(
            "INSERT INTO snapshots (text) VALUES (?)"
            " ON CONFLICT DO UPDATE SET text = text RETURNING id",
            self._store.text("user")[0],
        )
        return snapshot
