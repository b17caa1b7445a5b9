"""The tables of `access.db` in PostgreSQL, behind the methods that tokens and grants use."""

import contextlib
import functools
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from merkwerk.access.tokens import SCHEMA as SQLITE_SCHEMA
from merkwerk.access.tokens import Token, Tokens, hashed, token_of
from merkwerk.items import timestamp
from merkwerk.storage.database import Database
from merkwerk.storage.postgres import Postgres, Transaction

T = TypeVar("T")

# With the collation C, names and times sort as they do in SQLite.
SCHEMA = """
CREATE TABLE tokens (
    name TEXT COLLATE "C" PRIMARY KEY, hash TEXT NOT NULL UNIQUE, toolsets TEXT NOT NULL,
    read_only INTEGER NOT NULL, audience TEXT NOT NULL, expires TEXT COLLATE "C", client TEXT,
    created TEXT NOT NULL, last_used TEXT COLLATE "C", stores TEXT NOT NULL,
    projects TEXT NOT NULL, person TEXT NOT NULL, spaces TEXT NOT NULL
);
CREATE INDEX tokens_by_person ON tokens (person);
CREATE TABLE spaces (
    name TEXT COLLATE "C" PRIMARY KEY, is_shared INTEGER NOT NULL, created TEXT NOT NULL
);
CREATE TABLE shares (
    person TEXT COLLATE "C", space TEXT COLLATE "C", read_only INTEGER NOT NULL,
    PRIMARY KEY (person, space)
);
CREATE TABLE oauth_clients (
    serial BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id TEXT NOT NULL UNIQUE, secret TEXT,
    metadata TEXT NOT NULL
);
CREATE TABLE oauth_grants (
    name TEXT COLLATE "C" PRIMARY KEY REFERENCES tokens ON DELETE CASCADE, client TEXT NOT NULL,
    request TEXT NOT NULL, ends DOUBLE PRECISION NOT NULL, code TEXT NOT NULL UNIQUE,
    family TEXT UNIQUE, refresh TEXT, previous TEXT, issued DOUBLE PRECISION
);
CREATE FUNCTION token_with(wanted TEXT, moment TEXT) RETURNS SETOF TEXT
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN RETURN QUERY SELECT json_build_array(
    name, toolsets, read_only, audience, expires, client, created, last_used, stores, projects,
    person, spaces, coalesce(own.shares, '{}'), stamps_of(own.names || tokens.person)
)::text FROM tokens, LATERAL (
    SELECT json_object_agg(space, read_only)::text AS shares, array_agg(space) AS names
    FROM shares WHERE person = tokens.person
) own WHERE hash = wanted AND coalesce(expires, '~') > moment; END $$;
CREATE TABLE access_lock (one BOOLEAN PRIMARY KEY);
INSERT INTO access_lock VALUES (TRUE);
"""
_COLUMNS = dict.fromkeys(("tokens", "spaces", "shares", "oauth_grants"), "*")
_COLUMNS["oauth_clients"] = "id, secret, metadata"
TABLES = (*_COLUMNS, "access_lock")
_SHARES = "json_group_object(space, read_only)"


class SharedAccess(Database):
    """The access tables in PostgreSQL. Many threads may read at once, but writers take turns."""

    def __init__(self, postgres: Postgres) -> None:
        super().__init__(Path("the database"), "")
        self.postgres, self._own = postgres, threading.local()

    def run(self, work: Callable[[], T]) -> T:
        return work()

    def rows(self, sql: str, *values: object) -> list[Any]:
        sql = sql.replace(_SHARES, "coalesce(json_object_agg(space, read_only)::text, '{}')")
        source = getattr(self._own, "transaction", None) or self.postgres
        return source.rows(sql.replace("?", "%s"), *map(_storable, values))

    def execute(self, sql: str, *values: object) -> Any:
        return self.rows(sql, *values)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        if getattr(self._own, "transaction", None):
            yield
            return
        with self._in_transaction("SELECT 1 FROM access_lock FOR UPDATE"):
            yield

    @contextlib.contextmanager
    def _in_transaction(self, first: str) -> Iterator[None]:
        with self.postgres.transaction(first) as (self._own.transaction, _):
            try:
                yield
            finally:
                self._own.transaction = None

    @contextlib.contextmanager
    def writing_if_free(self) -> Iterator[bool]:
        yield True

    @property
    def transaction(self) -> Transaction:
        """The transaction that `writing` has opened, for what must commit together with it."""
        transaction: Transaction = self._own.transaction
        return transaction

    def check(self) -> None:
        self.rows("SELECT 1")

    def was_made(self) -> bool:
        return True

    def is_empty(self) -> bool:
        return not any(self.value(f"SELECT 1 FROM {t} LIMIT 1") for t in ("tokens", "spaces"))

    def take_from(self, source: Database) -> None:
        """Copy all access tables from `source`. The caller must be inside `writing`."""
        self.rows("DELETE FROM oauth_clients")
        _copy(source, self)

    def copy_to(self, target: Path) -> None:
        at_one_moment = self._in_transaction("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        with closing(Database(target, SQLITE_SCHEMA)) as copy, at_one_moment:
            _copy(self, copy)


class SharedTokens(Tokens):
    """A token comes with the heads of its spaces. Behind a pooler, only a function keeps a plan."""

    database: SharedAccess

    async def verify_in_loop(self, secret: str) -> Token | None:
        now = datetime.now(UTC)
        values = hashed(secret).encode(), timestamp(now).encode()
        found = await self.database.postgres.glance(b"SELECT token_with($1, $2)", *values)
        return token if found and (token := _token_in(found)).was_used_lately(now) else None

    def _valid(self, digest: str, moment: str) -> list[Token]:
        rows = self.database.rows("SELECT token_with(?, ?)", digest, moment)
        return [_token_in(text) for (text,) in rows]


@functools.lru_cache(1024)  # between two writes, each request of a token gets the same
def _token_in(text: str | bytes) -> Token:
    *row, heads = json.loads(text)
    return replace(token_of(tuple(row)), heads=heads)


def _copy(source: Database, target: Database) -> None:
    def copy() -> None:
        with target.writing():
            for table, columns in _COLUMNS.items():
                into = table if columns == "*" else f"{table} ({columns})"
                order = "" if columns == "*" else "ORDER BY serial"
                for row in source.rows(f"SELECT {columns} FROM {table} {order}"):
                    target.execute(f"INSERT INTO {into} VALUES ({','.join('?' * len(row))})", *row)

    source.run(lambda: target.run(copy))


def _storable(value: object) -> object:
    """PostgreSQL's text has no NUL, and our flags are numbers."""
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")
    return int(value) if isinstance(value, bool) else value
