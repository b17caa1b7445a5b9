"""The graph as the database holds it: always equal to the file plus the pending changes.

Entities and observations are items in the search index. Relations have a table of their own.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from merkwerk.items import Item, Shelf
from merkwerk.journal.changes import Edit
from merkwerk.search.index import Index
from merkwerk.storage.database import Database
from merkwerk.storage.files import Signature
from merkwerk.stores.graph import records
from merkwerk.stores.graph.records import ENTITY, OBSERVATION, Entity, Relation, Triple
from merkwerk.text import spellings

SCHEMA = """
CREATE TABLE IF NOT EXISTS graphs (
    id INTEGER PRIMARY KEY, place TEXT NOT NULL UNIQUE, state TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS relations (
    graph INTEGER NOT NULL, position INTEGER NOT NULL, source TEXT NOT NULL, target TEXT NOT NULL,
    type TEXT NOT NULL, extra TEXT
);
CREATE INDEX IF NOT EXISTS relations_in_order ON relations (graph, position);
CREATE INDEX IF NOT EXISTS relations_by_source ON relations (graph, source, target);
CREATE INDEX IF NOT EXISTS relations_by_target ON relations (graph, target);
"""
_NO_SHELF = Shelf(0, "graph", "", "", "", 0)
_AMONG = "IN (SELECT value FROM json_each(?2))"


def read_extra(stored: str | None) -> dict[str, Any]:
    return json.loads(stored) if stored else {}


def stored_extra(extra: dict[str, Any]) -> str | None:
    return json.dumps(extra, ensure_ascii=False) if extra else None


def _addition(head: Item, item: Item) -> Edit:
    detail = records.with_extra(read_extra(head.detail)) if item is head else {"type": head.text}
    kind = ENTITY if item is head else OBSERVATION
    return Edit(kind, head.about, None, item.text, detail | {"now": item.origin})


class Mirror:
    """The graph as one transaction sees it. One that was never indexed is empty."""

    def __init__(self, index: Index, graph: int, place: str) -> None:
        self.index = index
        self.database = index.database
        self.graph = graph
        shelves = {shelf.kind: shelf for shelf in index.shelves("graph", place)}
        self.entity_shelf = shelves.get(ENTITY, _NO_SHELF)
        self.observation_shelf = shelves.get(OBSERVATION, _NO_SHELF)

    def head(self, name: str) -> Item | None:
        """The entity's own item: `about` is its name and `text` its type."""
        found = self.index.with_ref(records.entity_ref(name), [self.entity_shelf])
        return next((item for item in found if item.about == name), None)

    def head_like(self, name: str) -> Item | None:
        """The entity of exactly this name, else of this name in another Unicode form."""
        return next(filter(None, map(self.head, spellings(name))), None)

    def heads(self, start: int = 0) -> Iterator[Item]:
        return self.index.under(self.entity_shelf.id, 0, start)

    def named(self, names: Iterable[str]) -> list[Item]:
        """The heads of those entities that exist, in file order."""
        heads = filter(None, map(self.head, set(names)))
        return sorted(heads, key=lambda head: head.position)

    def observation(self, name: str, text: str) -> Item | None:
        found = self.index.with_ref(records.observation_ref(name, text), [self.observation_shelf])
        return next((item for item in found if (item.about, item.text) == (name, text)), None)

    def entity(self, head: Item) -> Entity:
        return self.entities([head])[0]

    def entities(self, heads: list[Item]) -> list[Entity]:
        texts: dict[int, list[str]] = {head.id: [] for head in heads}
        for parent, text in self.index.texts_under(self.observation_shelf.id, texts):
            texts[parent].append(text)
        return [Entity(h.about, h.text, texts[h.id], read_extra(h.detail)) for h in heads]

    def additions(self) -> Iterator[Edit]:
        for head in list(self.heads()):
            yield _addition(head, head)
            for item in list(self.index.under(self.observation_shelf.id, head.id)):
                yield _addition(head, item)
        yield from map(records.add_relation, self.relations())

    def addition_like(self, edit: Edit) -> Edit | None:
        if edit.kind == records.RELATION:
            position = self.relation_position(records.relation_of(edit).triple)
            relation = None if position is None else self.relation_up_to(position)
            return records.add_relation(relation) if relation else None
        head = self.head(edit.about)
        item = head if edit.kind == ENTITY else self.observation(edit.about, edit.after or "")
        return _addition(head, item) if head and item else None

    def relations(self) -> list[Relation]:
        return self._relations("graph = ?1")

    def has_relations(self) -> bool:
        select = "SELECT 1 FROM relations WHERE graph = ? LIMIT 1"
        return bool(self.database.value(select, self.graph))

    def relations_touching(self, names: Iterable[str]) -> list[Relation]:
        return self._relations(
            f"rowid IN (SELECT rowid FROM relations WHERE graph = ?1 AND source {_AMONG}"
            f" UNION SELECT rowid FROM relations WHERE graph = ?1 AND target {_AMONG})",
            json.dumps(list(names)),
        )

    def relation_position(self, triple: Triple) -> int | None:
        where = "graph = ? AND source = ? AND target = ? AND type = ?"
        select = f"SELECT position FROM relations WHERE {where}"
        position: int | None = self.database.value(select, self.graph, *triple)
        return position

    def relation_up_to(self, position: int) -> Relation | None:
        """The relation at this position, else the last one before it."""
        found = self._relations("graph = ?1 AND position <= ?2", position, order="DESC LIMIT 1")
        return found[0] if found else None

    def _relations(self, where: str, *values: object, order: str = "") -> list[Relation]:
        select = f"SELECT source, target, type, extra FROM relations WHERE {where}"
        rows = self.database.execute(f"{select} ORDER BY position {order}", self.graph, *values)
        return [Relation(row[0], row[1], row[2], read_extra(row[3])) for row in rows]


@dataclass
class State:
    """What the index knows of the graph's files, to tell whether the mirror is current."""

    id: int
    digest: str | None = None
    """Of the graph file. None until it was read once."""
    signature: str = ""
    settled: bool = False
    tidy: bool = False
    pending_signature: str = ""
    last_change: str | None = None
    """The last pending change that the mirror holds."""
    revision: int = 0
    """Grows with every change to the content."""
    unreadable_lines: list[int] = field(default_factory=list)
    withheld: int = 0
    """How many of the file's texts are kept out of the index for a secret."""

    @classmethod
    def load(cls, database: Database, place: str) -> "State | None":
        rows = database.execute("SELECT id, state FROM graphs WHERE place = ?", place).fetchall()
        return cls(rows[0][0], **json.loads(rows[0][1])) if rows else None

    @classmethod
    def create(cls, index: Index, place: str) -> "State":
        for kind in (ENTITY, OBSERVATION):
            index.make_shelf("graph", place, kind)
        insert = "INSERT INTO graphs (place, state) VALUES (?, '{}') RETURNING id"
        return cls(index.database.value(insert, place))

    def save(self, database: Database) -> None:
        fields = {name: value for name, value in vars(self).items() if name != "id"}
        database.execute("UPDATE graphs SET state = ? WHERE id = ?", json.dumps(fields), self.id)

    def describes(self, graph: Signature) -> bool:
        return self.settled and self.signature == str(graph)
