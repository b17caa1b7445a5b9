"""Each space's head, events, snapshot and vectors in the database."""

import contextlib
import json
import secrets
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice, starmap
from typing import NamedTuple

from merkwerk.errors import StorageError
from merkwerk.spaces.folders import SET_ASIDE, Label
from merkwerk.storage.postgres import SLOW_SECONDS, Postgres, Transaction
from merkwerk.text import quoted

_HEAD = "name, id, label, position, stamp, era, snapshot, snapshot_position, snapshot_stamp"
_HEAD += ", snapshot_bytes, weight"
_LOCK = f"SELECT {_HEAD} FROM space_heads WHERE name = %s FOR NO KEY UPDATE"
_EVENTS_AT_ONCE = 50
_BYTES_A_WEIGHT = 2000
# No name of a space has a control character.
_ASIDE = f"\x1f{SET_ASIDE}"


class Head(NamedTuple):
    name: str
    id: str
    label: str
    position: int
    stamp: str
    """Random for each position, so that a database that went back in time is noticed."""
    era: str
    """New whenever a snapshot has taken the place of all that was before."""
    snapshot: str | None
    snapshot_position: int
    snapshot_stamp: str
    snapshot_bytes: int
    weight: int
    """About how many ordinary writes it would take to replay the events since the snapshot."""

    @property
    def space(self) -> Label:
        return Label(**json.loads(self.label))

    @property
    def is_set_aside(self) -> bool:
        return self.name.startswith(_ASIDE)


class Event(NamedTuple):
    position: int
    previous: str
    stamp: str
    body: bytes


def new_stamp() -> str:
    return secrets.token_hex(8)


def _name_aside() -> str:
    return f"{_ASIDE}/{time.strftime('%Y%m%d-%H%M%S')}-{new_stamp()}"


def gone(name: str) -> StorageError:
    return StorageError(f"The space {quoted(name)} is gone.")


class Logs:
    def __init__(self, postgres: Postgres) -> None:
        self._postgres = postgres

    def make(self, label: Label, within: Transaction | None = None, aside: bool = False) -> str:
        """Unless there is one of that name. Returns the name that it is kept under."""
        name = _name_aside() if aside else label.name
        (within or self._postgres).rows(
            "INSERT INTO space_heads (name, id, label, stamp, era, snapshot_stamp)"
            " VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING",
            *(name, new_stamp(), json.dumps(vars(label)), *[new_stamp()] * 3),
        )
        return name

    def set_aside(self, name: str, within: Transaction) -> None:
        within.rows("UPDATE space_heads SET name = %s WHERE name = %s", _name_aside(), name)

    def erase(self, head: Head, within: Transaction) -> None:
        within.rows("DELETE FROM space_heads WHERE id = %s", head.id, seconds=SLOW_SECONDS)
        for table in ("space_snapshots", "space_vectors"):
            within.rows(f"DELETE FROM {table} WHERE space = %s", head.id, seconds=SLOW_SECONDS)

    def heads(self, names: Collection[str] | None, within: Transaction | None = None) -> list[Head]:
        """Of these spaces, or of all."""
        where, values = ("", []) if names is None else ("WHERE name = ANY(%s)", [[*names]])
        select = f"SELECT {_HEAD} FROM space_heads {where} ORDER BY name"
        return [Head(*row) for row in (within or self._postgres).rows(select, *values)]

    def since(
        self, name: str, position: int, within: Transaction | None = None
    ) -> tuple[Head | None, list[Event]]:
        """The head, and the first events after a position, as of one moment."""
        own = ", ".join(f"head.{column}" for column in _HEAD.split(", "))
        rows = (within or self._postgres).rows(
            f"SELECT {own}, event.position, previous, event.stamp, body FROM space_heads head"
            " LEFT JOIN LATERAL (SELECT * FROM space_events WHERE space = head.id AND position > %s"
            f" ORDER BY position LIMIT {_EVENTS_AT_ONCE}) event ON TRUE WHERE name = %s"
            " ORDER BY event.position",
            *(position, name),
        )
        events = [Event(*row[-4:]) for row in rows if row[-1] is not None]
        return Head(*rows[0][:-4]) if rows else None, events

    def up_to(self, head: Head, stamp: str) -> tuple[Head, list[Event]] | None:
        """`since` at half the cost, if the first events after this head reach that stamp."""
        rows = self._postgres.rows(
            "SELECT position, previous, stamp, body FROM space_events"
            f" WHERE space = %s AND position > %s ORDER BY position LIMIT {_EVENTS_AT_ONCE}",
            *(head.id, head.position),
        )
        events = [*starmap(Event, rows)]
        if all(event.stamp != stamp for event in events):
            return None
        return head._replace(position=events[-1].position, stamp=events[-1].stamp), events

    @contextlib.contextmanager
    def locked(self, name: str, wait: float) -> Iterator[tuple[Transaction, Head | None]]:
        """Raises Busy after waiting for so long. Leaving the block commits."""
        with self._postgres.transaction(_LOCK, name, wait=wait) as (transaction, rows):
            yield transaction, Head(*rows[0]) if rows else None

    def lock(self, name: str, within: Transaction) -> Head:
        """In a transaction that has begun for something else."""
        return Head(*within.rows(_LOCK, name, seconds=SLOW_SECONDS)[0])

    def append(self, within: Transaction, head: Head, body: bytes) -> Head:
        """Under the lock. Returns the new head."""
        new = head._replace(position=head.position + 1, stamp=new_stamp())
        weight = 1 + len(body) // _BYTES_A_WEIGHT
        within.rows(
            "WITH appended AS (INSERT INTO space_events VALUES (%s, %s, %s, %s, %s, %s))"
            " UPDATE space_heads SET position = %s, stamp = %s, weight = weight + %s WHERE id = %s",
            *(head.id, new.position, head.stamp, new.stamp, weight, body),
            *(new.position, new.stamp, weight, head.id),
            seconds=SLOW_SECONDS,
        )
        return new

    def replace_all(self, within: Transaction, head: Head, parts: Iterable[bytes]) -> Head:
        """Under the lock: a snapshot takes the place of all before it. Returns the new head."""
        new = head._replace(position=head.position + 1, stamp=new_stamp(), era=new_stamp())
        within.rows(
            "UPDATE space_heads SET position = %s, stamp = %s, era = %s WHERE id = %s",
            *(new.position, new.stamp, new.era, head.id),
        )
        self._choose(within, new, *self._upload(within, head, parts), new.position)
        return new

    def add_snapshot(self, take: Callable[[], tuple[Head, Iterable[bytes]]], space: str) -> None:
        """Beside the writers. It is dropped if a purge, or another process, was faster."""
        claim = "SELECT pg_try_advisory_xact_lock(hashtext(%s))"
        with self._postgres.transaction(claim, space) as (within, [(is_claimed,)]):
            if not is_claimed:
                return
            head, parts = take()
            uploaded = self._upload(within, head, parts)
            earlier = within.rows(
                "SELECT snapshot_position FROM space_heads WHERE id = %s AND era = %s"
                " AND snapshot_position < %s FOR NO KEY UPDATE",
                *(head.id, head.era, head.position),
            )
            if not earlier:
                raise StorageError("The snapshot is no longer needed.")
            # The events since the one before stay, for the caches that are a little behind.
            self._choose(within, head, *uploaded, earlier[0][0])

    @contextlib.contextmanager
    def snapshot(self, name: str) -> Iterator[tuple[Head, Iterator[bytes]]]:
        first = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        with self._postgres.transaction(first) as (within, _):
            if not (heads := self.heads([name], within)):
                raise gone(name)

            def parts() -> Iterator[bytes]:
                select = (
                    "SELECT data FROM space_snapshots WHERE (space, snapshot, part) = (%s,%s,%s)"
                )
                key, part = (heads[0].id, heads[0].snapshot), 0
                while rows := within.rows(select, *key, part := part + 1, seconds=SLOW_SECONDS):
                    yield rows[0][0]

            yield heads[0], parts()

    def drop_vectors(self, within: Transaction, head: Head, kept: Iterable[bytes]) -> None:
        """All but those with these keys."""
        within.rows(
            "DELETE FROM space_vectors WHERE space = %s AND key IN (SELECT key FROM space_vectors"
            " WHERE space = %s EXCEPT SELECT unnest(%s::bytea[]))",
            *(head.id, head.id, [*kept]),
            seconds=SLOW_SECONDS,
        )

    def _upload(self, within: Transaction, head: Head, parts: Iterable[bytes]) -> tuple[str, int]:
        key, size = new_stamp(), 0
        for number, data in enumerate(parts, 1):
            insert = "INSERT INTO space_snapshots VALUES (%s, %s, %s, %s)"
            within.rows(insert, head.id, key, number, data, seconds=SLOW_SECONDS)
            size += len(data)
        return key, size

    def _choose(self, within: Transaction, head: Head, key: str, size: int, dropped: int) -> None:
        """`dropped` is the position up to which the events go."""
        within.rows(
            "WITH old AS (DELETE FROM space_snapshots WHERE space = %s AND snapshot != %s),"
            " replayed AS (DELETE FROM space_events WHERE space = %s AND position <= %s)"
            " UPDATE space_heads SET snapshot = %s, snapshot_position = %s, snapshot_stamp = %s,"
            " snapshot_bytes = %s, weight = (SELECT coalesce(sum(weight), 0) FROM space_events"
            " WHERE space = %s AND position > %s) WHERE id = %s",
            *(head.id, key, head.id, dropped, key, head.position, head.stamp, size),
            *(head.id, head.position, head.id),
            seconds=SLOW_SECONDS,
        )


class SharedVectors:
    """They are derived data, so a failure only means that a text is embedded twice."""

    def __init__(self, postgres: Postgres | Transaction, head: Callable[[], Head]) -> None:
        self._postgres, self._head = postgres, head

    def get(self, model: str, keys: list[bytes]) -> dict[bytes, bytes]:
        select = "SELECT key, vector FROM space_vectors WHERE space = %s AND model = %s"
        with contextlib.suppress(StorageError):
            return dict(
                self._postgres.rows(f"{select} AND key = ANY(%s)", self._head().id, model, keys)
            )
        return {}

    def put(self, model: str, vectors: dict[bytes, bytes]) -> None:
        """Not after a purge that this cache has yet to hear of."""
        pairs, head = iter(sorted(vectors.items())), self._head()
        with contextlib.suppress(StorageError):
            while some := dict(islice(pairs, 2000)):
                self._postgres.rows(
                    "INSERT INTO space_vectors SELECT id, %s,"
                    " unnest(%s::bytea[]), unnest(%s::bytea[])"
                    " FROM space_heads WHERE id = %s AND era = %s ON CONFLICT DO NOTHING",
                    *(model, [*some], [*some.values()], head.id, head.era),
                )
