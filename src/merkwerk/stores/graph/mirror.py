"""The graph as the database holds it: always equal to the file plus the pending changes.

Entities and observations are items in the search index. Relations have a table of their own.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from merkwerk.items import Item
from merkwerk.search.index import Index
from merkwerk.stores.graph.edits import ENTITY, OBSERVATION
from merkwerk.stores.graph.records import Entity, Relation, Triple, entity_ref, observation_ref
from merkwerk.text import spellings

_AMONG = "IN (SELECT value FROM json_each(?2))"


def read_extra(stored: str | None) -> dict[str, Any]:
    return json.loads(stored) if stored else {}


class Mirror:
    """Valid for one transaction."""

    def __init__(self, index: Index, graph: int, place: str) -> None:
        self.index = index
        self.database = index.database
        self.graph = graph
        shelves = {shelf.kind: shelf for shelf in index.shelves("graph", place)}
        self.entity_shelf = shelves[ENTITY]
        self.observation_shelf = shelves[OBSERVATION]

    def head(self, name: str) -> Item | None:
        """The entity's own item: `about` is its name and `text` its type."""
        found = self.index.with_ref(entity_ref(name), [self.entity_shelf])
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
        found = self.index.with_ref(observation_ref(name, text), [self.observation_shelf])
        return next((item for item in found if (item.about, item.text) == (name, text)), None)

    def entity(self, head: Item) -> Entity:
        rows = self.database.execute(
            "SELECT text FROM items WHERE shelf = ? AND parent = ? ORDER BY position",
            *(self.observation_shelf.id, head.id),
        )
        return Entity(head.about, head.text, [text for (text,) in rows], read_extra(head.detail))

    def entities(self, heads: list[Item]) -> list[Entity]:
        texts: dict[int, list[str]] = {head.id: [] for head in heads}
        for parent, text in self.database.execute(
            f"SELECT parent, text FROM items WHERE shelf = ?1 AND parent {_AMONG}"
            " ORDER BY parent, position",
            *(self.observation_shelf.id, json.dumps(list(texts))),
        ):
            texts[parent].append(text)
        return [Entity(h.about, h.text, texts[h.id], read_extra(h.detail)) for h in heads]

    def relations(self) -> list[Relation]:
        return self._relations("graph = ?1")

    def relations_touching(self, names: Iterable[str]) -> list[Relation]:
        return self._relations(
            f"rowid IN (SELECT rowid FROM relations WHERE graph = ?1 AND source {_AMONG}"
            f" UNION SELECT rowid FROM relations WHERE graph = ?1 AND target {_AMONG})",
            json.dumps(list(names)),
        )

    def relation_position(self, triple: Triple) -> int | None:
        position: int | None = self.database.value(
            "SELECT position FROM relations WHERE graph = ? AND source = ? AND target = ?"
            " AND type = ?",
            *(self.graph, *triple),
        )
        return position

    def relation_up_to(self, position: int) -> Relation | None:
        """The relation at this position, else the last one before it."""
        rows = self.database.execute(
            "SELECT source, target, type, extra FROM relations WHERE graph = ? AND position <= ?"
            " ORDER BY position DESC LIMIT 1",
            *(self.graph, position),
        ).fetchall()
        return _relation(rows[0]) if rows else None

    def _relations(self, where: str, *values: object) -> list[Relation]:
        rows = self.database.execute(
            f"SELECT source, target, type, extra FROM relations WHERE {where} ORDER BY position",
            *(self.graph, *values),
        )
        return [_relation(row) for row in rows]


def _relation(row: tuple[str, str, str, str | None]) -> Relation:
    return Relation(row[0], row[1], row[2], read_extra(row[3]))
