"""Named tokens. Only their hashes are stored; they are random, so a fast hash is enough."""

import functools
import hashlib
import json
import re
import secrets
import sqlite3
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from merkwerk.caller import (
    DEFAULT_TOOLSETS,
    OWNER,
    SLUG,
    SLUG_RULE,
    STORES,
    Audience,
    Caller,
    Share,
    parse_stores,
    parse_toolsets,
)
from merkwerk.errors import BadInput, NotFound
from merkwerk.items import timestamp
from merkwerk.journal.changes import BY_FILE
from merkwerk.storage.database import Database, operation
from merkwerk.text import quoted

SCHEMA = """
CREATE TABLE tokens (
    name TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, toolsets TEXT NOT NULL,
    read_only INTEGER NOT NULL, audience TEXT NOT NULL, expires TEXT, client TEXT,
    created TEXT NOT NULL, last_used TEXT, stores TEXT NOT NULL, projects TEXT NOT NULL,
    person TEXT NOT NULL, spaces TEXT NOT NULL
);
CREATE INDEX tokens_by_person ON tokens (person);
CREATE TABLE spaces (name TEXT PRIMARY KEY, is_shared INTEGER NOT NULL, created TEXT NOT NULL);
CREATE TABLE shares (
    person TEXT NOT NULL, space TEXT NOT NULL, read_only INTEGER NOT NULL,
    PRIMARY KEY (person, space)
);
CREATE TABLE oauth_clients (
    serial INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, secret TEXT, metadata TEXT NOT NULL
);
CREATE TABLE oauth_grants (
    name TEXT PRIMARY KEY, client TEXT NOT NULL, request TEXT NOT NULL, ends REAL NOT NULL,
    code TEXT NOT NULL UNIQUE, family TEXT UNIQUE, refresh TEXT, previous TEXT, issued REAL
);
CREATE TRIGGER token_revoked AFTER DELETE ON tokens BEGIN
    DELETE FROM oauth_grants WHERE name = old.name;
END;
"""
SYNC = frozenset({"sync"})
RESERVED_NAMES = (BY_FILE, "cli", "dashboard", OWNER, "all", "unknown")
_COLUMNS = (
    "name, toolsets, read_only, audience, expires, client, created, last_used, stores, projects,"
    " person, spaces"
)
# In the same query, so that a share holds from the next request on, as a revocation does.
_SHARES = "(SELECT json_group_object(space, read_only) FROM shares WHERE person = tokens.person)"
_VALID = "WHERE hash = ? AND coalesce(expires, '~') > ?"
_MOST_KEPT = 1024
_SPELLED_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "'": ""})
_NOTE_USE_EVERY = timedelta(minutes=1)


@dataclass(frozen=True)
class Token:
    name: str
    """The author of its changes, and its harness for notes."""
    toolsets: frozenset[str] = DEFAULT_TOOLSETS
    read_only: bool = False
    audience: Audience = "private"
    expires: str | None = None
    client: str | None = None
    """For an OAuth grant, what the consent page said of its client."""
    created: str = ""
    last_used: str | None = None
    stores: frozenset[str] = frozenset(STORES)
    projects: frozenset[str] | None = frozenset()
    """The ids of the projects that it reaches besides the server's own.

    None means all, also later ones.
    """
    person: str = OWNER
    spaces: frozenset[str] | None = None
    """The names of the spaces that it reaches. A private space has its person's name.

    None is the default: all spaces for a person's token, and the private one for the owner's.
    """
    shares: tuple[Share, ...] = ()
    """The shares that its person had when the token was read."""
    heads: str | None = field(default=None, compare=False)
    """On a replica, where its person's spaces stood at that moment."""

    @property
    def key(self) -> str:
        return key_of(self.person, self.name)

    @property
    def syncs(self) -> bool:
        """Whether this is a device's token for sync, which has no tools."""
        return self.toolsets == SYNC

    def was_used_lately(self, now: datetime) -> bool:
        """Whether its last use was noted so recently that this one need not be."""
        return (self.last_used or "") >= timestamp(now - _NOTE_USE_EVERY)

    def caller(self, server: Caller) -> Caller:
        """A token can only narrow what the server was started with."""
        caller = _caller_of(self, server)
        return _with_heads(caller, self.heads) if self.heads else caller

    def as_json(self) -> dict[str, Any]:
        spaces = {} if self.spaces is None else {"spaces": sorted(self.spaces)}
        return {
            "name": self.name,
            "kind": "oauth" if self.client else "sync" if self.syncs else "token",
            "tools": sorted(self.toolsets),
            "readOnly": self.read_only,
            "audience": self.audience,
            "stores": [name for name in STORES if name in self.stores],
            "client": self.client,
            "created": self.created,
            "expires": self.expires,
            "lastUsed": self.last_used,
            **spaces,
        }


def name_from(typed: str) -> str:
    """Turn a typed name, such as "Jörg's Claude Desktop", into one that a token may have."""
    spelled = unicodedata.normalize("NFC", typed.casefold()).translate(_SPELLED_OUT)
    bare = unicodedata.normalize("NFKD", spelled).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9._-]+", "-", bare).strip("._-")[:64]


def key_of(person: str, name: str) -> str:
    """Returns a token's key in the database. Two people may give their tokens the same name."""
    return name if person == OWNER else f"{person}/{name}"


@functools.lru_cache(_MOST_KEPT)
def _caller_of(token: Token, server: Caller) -> Caller:
    narrowed = server.narrowed(token.audience, token.read_only, token.toolsets, token.stores)
    named = replace(narrowed, name=token.name, harness=token.name, credential=token.created)
    shares, spaces = token.shares, token.spaces
    if spaces is not None or token.person == OWNER:
        shares = tuple(share for share in shares if share.space in (spaces or ()))
    is_private = spaces is None or token.person in spaces
    named = replace(named, person=token.person, shares=shares, reaches_private=is_private)
    return hosted(named, token.projects)


@functools.lru_cache(_MOST_KEPT)
def _with_heads(caller: Caller, heads: str) -> Caller:
    return replace(caller, heads=heads)


def hosted(caller: Caller, reach: frozenset[str] | None) -> Caller:
    """A caller over HTTP has no folder, so it reads in all the projects that it may reach."""
    reach = reach if caller.may("projects") else frozenset()
    return replace(caller, reach=reach, all_projects=reach != frozenset())


def new_secret() -> str:
    return f"mwk_{secrets.token_hex(24)}"


def hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, database: Database) -> None:
        self.database = database

    @operation
    def add(self, token: Token) -> str:
        """Returns the secret, which cannot be had again."""
        if not SLUG.fullmatch(token.name):
            raise BadInput(f"A token's name must be {SLUG_RULE}.")
        if token.name in RESERVED_NAMES:
            raise BadInput(f"The name {token.name} has a meaning of its own. Choose another.")
        return self._insert(token)

    @operation
    def add_own(self, person: str) -> str:
        """Make the token with which a person signs in, in place of any earlier one."""
        with self.database.writing():
            if self.named(key := key_of(person, OWNER)):
                self.revoke(key)
            return self._insert(Token(OWNER, projects=None, person=person))

    @operation
    def renew(self, key: str, expires: str | None) -> str:
        """Give a token a new secret in place of the old one."""
        update = "UPDATE tokens SET hash = ?, expires = ? WHERE name = ?"
        self.database.execute(update, hashed(secret := new_secret()), expires, key)
        return secret

    @operation
    def revoke(self, key: str) -> None:
        if not self.named(key):
            raise NotFound(f"No token is named {quoted(key)}. See: merkwerk token list")
        self.database.execute("DELETE FROM tokens WHERE name = ?", key)

    @operation
    def all(self, person: str = OWNER) -> list[Token]:
        """Returns the tokens of one person's assistants and devices, without their own."""
        own = key_of(person, OWNER)
        return self._select("WHERE person = ? AND name != ? ORDER BY name", person, own)

    @operation
    def of_everyone(self) -> list[Token]:
        return self._select("ORDER BY name")

    @operation
    def named(self, key: str) -> Token | None:
        found = self._select("WHERE name = ?", key) if key.isprintable() else []
        return next(iter(found), None)

    @operation
    def verify(self, secret: str) -> Token | None:
        """Asks the database each time, so that a revocation holds from the next request on."""
        now = datetime.now(UTC)
        for token in self._valid(hashed(secret), timestamp(now)):
            if not token.was_used_lately(now):
                # On a full disk, reading must go on.
                update = "UPDATE tokens SET last_used = ? WHERE name = ?"
                with suppress(sqlite3.OperationalError), self.database.writing_if_free() as free:
                    if free:
                        self.database.execute(update, timestamp(now), token.key)
            return token
        return None

    def verify_at_once(self, secret: str) -> Token | None:
        """Verify a token if that needs no wait and no write.

        After None, the caller must ask `verify`.
        """
        now, select = (
            datetime.now(UTC),
            f"SELECT {_COLUMNS}, {_SHARES} FROM tokens {_VALID} AND last_used >= ?",
        )
        values = hashed(secret), timestamp(now), timestamp(now - _NOTE_USE_EVERY)
        return next(map(token_of, self.database.peek(select, *values)), None)

    async def verify_in_loop(self, secret: str) -> Token | None:
        """`verify_at_once` for an event loop, which may wait for a database elsewhere."""
        return self.verify_at_once(secret)

    def _insert(self, token: Token) -> str:
        with self.database.writing():
            is_person = "SELECT 1 FROM spaces WHERE name = ? AND is_shared = 0"
            if token.person != OWNER and not self.database.value(is_person, token.person):
                raise NotFound(f"There is no person {quoted(token.person)}.")
            if self.named(token.key):
                raise BadInput(
                    f"A token named {token.name} exists. Revoke it or choose another name."
                )
            self.database.execute(
                f"INSERT INTO tokens ({_COLUMNS}, hash)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?, ?, ?)",
                *(token.key, ",".join(sorted(token.toolsets)), token.read_only, token.audience),
                *(token.expires, token.client, timestamp(), ",".join(sorted(token.stores))),
                *(_as_json(token.projects), token.person, _as_json(token.spaces)),
                hashed(secret := new_secret()),
            )
        return secret

    def _select(self, clauses: str, *values: object) -> list[Token]:
        rows = self.database.rows(f"SELECT {_COLUMNS}, {_SHARES} FROM tokens {clauses}", *values)
        return list(map(token_of, rows))

    def _valid(self, digest: str, moment: str) -> list[Token]:
        return self._select(_VALID, digest, moment)


@functools.lru_cache(_MOST_KEPT)
def token_of(row: tuple[Any, ...]) -> Token:
    key, tools, read_only, *plain, stores, projects, person, spaces, shares = row
    toolsets = SYNC if {tools} == SYNC else parse_toolsets(tools)
    return replace(
        Token(key.rpartition("/")[2], toolsets, bool(read_only), *plain),
        stores=parse_stores(stores),
        projects=_from_json(projects),
        person=person,
        spaces=_from_json(spaces),
        shares=tuple(Share(name, bool(only)) for name, only in sorted(json.loads(shares).items())),
    )


def _as_json(names: frozenset[str] | None) -> str:
    return json.dumps(None if names is None else sorted(names))


def _from_json(text: str) -> frozenset[str] | None:
    return None if (names := json.loads(text)) is None else frozenset(names)
