"""The database's tables, made or upgraded by whichever process starts first."""

from merkwerk.access import postgres as access
from merkwerk.errors import BadSetting, StorageError
from merkwerk.storage.postgres import SLOW_SECONDS, Away, Postgres

_FIRST = """
CREATE TABLE space_heads (
    name TEXT COLLATE "C" PRIMARY KEY, id TEXT NOT NULL UNIQUE, label TEXT NOT NULL,
    position BIGINT NOT NULL DEFAULT 0, stamp TEXT NOT NULL, era TEXT NOT NULL, snapshot TEXT,
    snapshot_position BIGINT NOT NULL DEFAULT 0, snapshot_stamp TEXT NOT NULL,
    snapshot_bytes BIGINT NOT NULL DEFAULT 0, weight BIGINT NOT NULL DEFAULT 0
) WITH (fillfactor = 50);
CREATE FUNCTION stamps_of(names TEXT[]) RETURNS TEXT LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN (SELECT json_object_agg(name, stamp) FROM space_heads WHERE name = ANY(names));
END $$;
CREATE TABLE space_events (
    space TEXT REFERENCES space_heads (id) ON DELETE CASCADE, position BIGINT,
    previous TEXT NOT NULL, stamp TEXT NOT NULL, weight BIGINT NOT NULL, body BYTEA NOT NULL,
    PRIMARY KEY (space, position)
);
CREATE TABLE space_snapshots (
    space TEXT, snapshot TEXT, part INTEGER, data BYTEA NOT NULL,
    PRIMARY KEY (space, snapshot, part)
);
ALTER TABLE space_snapshots ALTER data SET STORAGE EXTERNAL;
CREATE TABLE space_vectors (
    space TEXT, model TEXT, key BYTEA, vector BYTEA NOT NULL, PRIMARY KEY (space, model, key)
);
CREATE TABLE sign_ins (
    key TEXT PRIMARY KEY, person TEXT NOT NULL, ends DOUBLE PRECISION NOT NULL, state TEXT NOT NULL
);
CREATE INDEX sign_ins_by_person ON sign_ins (person, ends);
"""
MIGRATIONS = [access.SCHEMA + _FIRST]
"""Each leads to the next version. A released one never changes."""
_TABLES = [*access.TABLES, "space_heads", "space_events", "space_snapshots", "space_vectors"]
_TABLES += ["sign_ins"]
_RIGHTS = ["SELECT", "INSERT", "UPDATE", "DELETE"]
VERSION = "SELECT max(version) FROM merkwerk_version"
NEWER = "The database was upgraded by a newer Merkwerk. Upgrade this one."


def prepare(postgres: Postgres) -> None:
    """A user who may not make tables can start as long as they are up to date."""
    try:
        if _version(postgres) < len(MIGRATIONS):
            _migrate(postgres)
        if _version(postgres) > len(MIGRATIONS):
            raise BadSetting(NEWER)
        lacking = postgres.rows(
            "SELECT what, name FROM unnest(%s::text[]) name, unnest(%s::text[]) what"
            " WHERE NOT has_table_privilege(name, what) LIMIT 1",
            *(_TABLES, _RIGHTS),
        )
        is_read_only = postgres.rows("SHOW transaction_read_only")[0][0] == "on"
    except Away as error:
        raise BadSetting(str(error)) from None
    except StorageError as error:
        advice = "Merkwerk needs a database of its own, in which its user may make tables."
        raise BadSetting(f"{error} {advice}") from None
    for right, table in lacking:
        raise BadSetting(f"The database's user lacks the right {right} on the table {table}.")
    if is_read_only:
        raise BadSetting("The database is read-only. Name the primary in MERKWERK_DATABASE_URL.")


def _version(postgres: Postgres) -> int:
    is_made = postgres.rows("SELECT to_regclass('merkwerk_version') IS NOT NULL")[0][0]
    return int(postgres.rows(VERSION)[0][0]) if is_made else 0


def _migrate(postgres: Postgres) -> None:
    """In one transaction, under a lock that ends with it."""
    lock = "SELECT pg_advisory_xact_lock(hashtext('merkwerk'))"
    with postgres.transaction(lock, wait=SLOW_SECONDS) as (transaction, _):
        transaction.rows(
            "CREATE TABLE IF NOT EXISTS merkwerk_version (version INTEGER PRIMARY KEY)"
        )
        done = transaction.rows(VERSION)[0][0] or 0
        for version, statements in enumerate(MIGRATIONS[done:], done + 1):
            transaction.rows(statements, seconds=10 * SLOW_SECONDS)
            transaction.rows("INSERT INTO merkwerk_version VALUES (%s)", version)
