"""OAuth clients and their grants. A grant's rights and access token are a row of `Tokens`."""

import secrets
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from merkwerk.access.tokens import RESERVED_NAMES, Token, Tokens, hashed, key_of
from merkwerk.caller import OWNER, slugified
from merkwerk.errors import Conflict
from merkwerk.items import timestamp
from merkwerk.storage.database import operation

CODE_SECONDS = 120
ACCESS_SECONDS = 3600
REFRESH_SECONDS = 90 * 86400
MOST_UNUSED_CLIENTS = 1000
# A client with several workers may send one refresh token twice. That is no theft.
RETRY_SECONDS = 60


@dataclass(frozen=True)
class Grant:
    name: str
    client: str
    request: str
    """The authorization request that the owner agreed to, as JSON."""
    ends: float


@dataclass(frozen=True)
class Issued:
    access: str
    refresh: str


class Grants:
    def __init__(self, tokens: Tokens) -> None:
        self.database = tokens.database
        self._tokens = tokens

    @operation
    def register(self, client: str, secret: str | None, metadata: str) -> None:
        """Anyone may register, so the oldest clients without a grant make room."""
        with self.database.writing():
            self._drop_ended()
            insert = "INSERT INTO oauth_clients (id, secret, metadata) VALUES (?, ?, ?)"
            self.database.execute(insert, client, secret and hashed(secret), metadata)
            self.database.execute(
                "DELETE FROM oauth_clients WHERE serial IN (SELECT serial FROM oauth_clients"
                " WHERE id NOT IN (SELECT client FROM oauth_grants)"
                " ORDER BY serial DESC LIMIT 1000000000 OFFSET ?)",
                MOST_UNUSED_CLIENTS,
            )

    @operation
    def metadata(self, client: str) -> str | None:
        select = "SELECT metadata FROM oauth_clients WHERE id = ?"
        found: str | None = self.database.value(select, client)
        return found

    @operation
    def authenticates(self, client: str, secret: str) -> bool:
        """A public client has no secret to get wrong."""
        select = "SELECT 1 FROM oauth_clients WHERE id = ? AND (secret IS NULL OR secret = ?)"
        return bool(self.database.value(select, client, hashed(secret)))

    @operation
    def free_name(self, wanted: str, person: str | None = OWNER) -> str:
        """Returns a name that none of this person's tokens has.

        For None, it only avoids the reserved names.
        """
        self._drop_ended()
        name = stem = slugified(wanted)[:48].rstrip("._-")
        number = 1
        while name in RESERVED_NAMES or (person and self._tokens.named(key_of(person, name))):
            number += 1
            name = f"{stem}-{number}"
        return name

    @operation
    def approve(self, token: Token, client: str, request: str, code: str = "") -> str:
        """Returns the code. The name is taken at once, so that redeeming cannot fail on it.

        A `code` that is given again, as by a double click, makes no second grant.
        """
        code, ends = code or secrets.token_urlsafe(32), time.time() + CODE_SECONDS
        with self.database.writing():
            self._drop_ended()
            if grant := self.of_code(code):
                if self._is_redeemed(grant):
                    raise Conflict("This is connected already.")
                return code
            self._tokens.add(replace(token, expires=_timestamp(ends)))
            self.database.execute(
                "INSERT INTO oauth_grants (name, client, request, ends, code) "
                "VALUES (?, ?, ?, ?, ?)",
                *(token.key, client, request, ends, hashed(code)),
            )
        return code

    @operation
    def of_code(self, code: str) -> Grant | None:
        """Finds the grant even if the code was used, so that a replay is noticed."""
        return self._find("code = ?", code)

    @operation
    def of_refresh_token(self, token: str) -> Grant | None:
        """Finds the grant even by a replaced token, since all of its refresh tokens begin alike."""
        return self._find("family = ?", _family(token))

    @operation
    def of_access_token(self, token: str) -> Grant | None:
        return self._find("name = (SELECT name FROM tokens WHERE hash = ?)", token)

    @operation
    def redeem(self, code: str) -> Issued | None:
        """A code works once. A second use shows that it has leaked, and ends the grant."""
        with self.database.writing():
            if not (grant := self.of_code(code)):
                return None
            if self._is_redeemed(grant):
                self._tokens.revoke(grant.name)
                return None
            return self._issue(grant.name, secrets.token_hex(16))

    @operation
    def rotate(self, token: str) -> Issued | None:
        """A refresh token works once.

        A replaced one ends the grant, unless it looks like a retry.
        """
        with self.database.writing():
            if not (grant := self.of_refresh_token(token)):
                return None
            select = "SELECT refresh, previous, issued FROM oauth_grants WHERE name = ?"
            [(current, previous, issued)] = self.database.execute(select, grant.name)
            if hashed(token) == current:
                return self._issue(grant.name, _family(token))
            if hashed(token) != previous or time.time() > issued + RETRY_SECONDS:
                self._tokens.revoke(grant.name)
            return None

    @operation
    def revoke(self, secret: str) -> None:
        """End the grant of this access or refresh token."""
        with self.database.writing():
            if grant := self.of_access_token(secret) or self.of_refresh_token(secret):
                self._tokens.revoke(grant.name)

    def _is_redeemed(self, grant: Grant) -> bool:
        return bool(
            self.database.value("SELECT family FROM oauth_grants WHERE name = ?", grant.name)
        )

    def _issue(self, name: str, family: str) -> Issued:
        now, refresh = time.time(), f"{family}.{secrets.token_hex(24)}"
        self.database.execute(
            "UPDATE oauth_grants SET family = ?, previous = refresh, refresh = ?, issued = ?, "
            "ends = ? WHERE name = ?",
            *(hashed(family), hashed(refresh), now, now + REFRESH_SECONDS, name),
        )
        return Issued(self._tokens.renew(name, _timestamp(now + ACCESS_SECONDS)), refresh)

    def _find(self, condition: str, secret: str) -> Grant | None:
        valid = f"{condition} AND ends > ?"
        select = f"SELECT name, client, request, ends FROM oauth_grants WHERE {valid}"
        rows = self.database.rows(select, hashed(secret), time.time())
        return Grant(*rows[0]) if rows else None

    def _drop_ended(self) -> None:
        """A trigger on `tokens` removes the grants themselves."""
        ended = "SELECT name FROM oauth_grants WHERE ends <= ?"
        self.database.execute(f"DELETE FROM tokens WHERE name IN ({ended})", time.time())


def _family(refresh_token: str) -> str:
    return refresh_token.partition(".")[0]


def _timestamp(seconds: float) -> str:
    return timestamp(datetime.fromtimestamp(seconds, UTC))
