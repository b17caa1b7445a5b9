"""Who is signed in. Kept in memory, so a restart signs everyone out."""

import secrets
import time
from dataclasses import dataclass, field

from merkwerk.web.credentials import Person
from merkwerk.web.dashboard.pages import Redirect

SESSION_SECONDS = 7 * 24 * 3600
_LINK_SECONDS = 600
_MOST_SESSIONS = 200


@dataclass
class Session:
    person: Person
    space: str | None = None
    """The shared one that they have switched to."""
    id: str = field(default_factory=secrets.token_urlsafe)
    csrf: str = field(default_factory=secrets.token_urlsafe)
    ends: float = field(default_factory=lambda: time.time() + SESSION_SECONDS)
    outcome: Redirect | None = None
    """Of the last form, until the next page has shown it."""


class Sessions:
    def __init__(self) -> None:
        self._sessions: dict[str, Session] = {}
        self._codes: dict[str, float] = {}

    def start(self, person: Person) -> Session:
        """Only a person's own older sessions make room, so nobody can sign another out."""
        session = Session(person)
        self._sessions[session.id] = session
        own = [other for other in self._sessions.values() if other.person.name == person.name]
        if len(own) > _MOST_SESSIONS:
            self.end(own[0])
        return session

    def find(self, key: str) -> Session | None:
        session = self._sessions.get(key)
        return session if session and session.ends > time.time() else None

    def end(self, session: Session) -> None:
        self._sessions.pop(session.id, None)

    def one_time_code(self) -> str:
        self._codes[code := secrets.token_urlsafe()] = time.time() + _LINK_SECONDS
        return code

    def redeem(self, code: str) -> bool:
        return self._codes.pop(code, 0) > time.time()
