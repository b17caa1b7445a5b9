"""A signed-in browser, and what its next page has to show."""

import hashlib
import json
import secrets
import time
from dataclasses import asdict, dataclass, field

from merkwerk.access.sign_ins import SignIns
from merkwerk.web.credentials import Person

SESSION_SECONDS = 7 * 24 * 3600
_LINK_SECONDS = 600
_MOST_SESSIONS = 200


@dataclass
class Outcome:
    message: str
    notices: list[str]
    change: str | None


@dataclass
class Session:
    person: Person
    space: str | None = None
    """The shared space that the person has switched to."""
    id: str = field(default_factory=secrets.token_urlsafe)
    csrf: str = field(default_factory=secrets.token_urlsafe)
    outcome: Outcome | None = None
    """The outcome of the last form, kept until the next page has shown it."""
    saved: str = ""

    def state(self) -> str:
        return json.dumps({k: v for k, v in asdict(self).items() if k not in ("id", "saved")})


class Sessions:
    """The sessions of all browsers.

    A method may wait for a database, so call it off the event loop.
    """

    def __init__(self, sign_ins: SignIns, owner_token: bytes) -> None:
        self._sign_ins, self._owner_token = sign_ins, owner_token

    def start(self, person: Person) -> Session:
        session, ends = Session(person), time.time() + SESSION_SECONDS
        key = self._key("session", session.id)
        self._sign_ins.add(key, person.name, ends, session.state(), _MOST_SESSIONS)
        return session

    def find(self, secret: str) -> Session | None:
        if not (state := secret and self._sign_ins.get(self._key("session", secret))):
            return None
        kept = json.loads(state)
        person, outcome = Person(**kept["person"]), kept["outcome"] and Outcome(**kept["outcome"])
        return Session(person, kept["space"], secret, kept["csrf"], outcome, state)

    def save(self, session: Session) -> None:
        if (state := session.state()) != session.saved:
            self._sign_ins.update(self._key("session", session.id), state)

    def end(self, session: Session) -> None:
        self._sign_ins.remove(self._key("session", session.id))

    def one_time_code(self) -> str:
        code, ends = secrets.token_urlsafe(), time.time() + _LINK_SECONDS
        self._sign_ins.add(self._key("code", code), "", ends, "", _MOST_SESSIONS)
        return code

    def redeem(self, code: str) -> bool:
        return self._sign_ins.remove(self._key("code", code))

    def _key(self, kind: str, secret: str) -> str:
        """Nothing stored can sign anyone in, and a new owner's token signs everyone out."""
        named = f"\0{kind}\0{secret}".encode(errors="replace")
        return hashlib.sha256(self._owner_token + named).hexdigest()
