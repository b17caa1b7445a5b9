"""The graph a page at a time, for a person to look through."""

import json
from collections import Counter
from dataclasses import dataclass, field

from merkwerk.items import Item, Paged
from merkwerk.search.analysis import holds_words, sort_key
from merkwerk.stores.graph.mirror import Mirror
from merkwerk.stores.graph.names import close_names
from merkwerk.stores.graph.records import Relation

PAGE_SIZE = 30
MOST_NEIGHBOURS = 36
_TOUCHING = (
    "(SELECT position, source, target, type, target AS other FROM relations"
    " INDEXED BY relations_by_source WHERE graph = ?1 AND source = ?2"
    " UNION ALL SELECT position, source, target, type, source FROM relations"
    " INDEXED BY relations_by_target WHERE graph = ?1 AND target = ?2 AND source != ?2)"
)


@dataclass
class Summary:
    name: str
    entity_type: str
    observations: int
    relations: int
    first: str | None
    """The start of its first observation."""


@dataclass
class Listing:
    entities: Paged[Summary]
    types: dict[str, int]
    """With the number of entities of each."""


@dataclass
class Neighbour:
    name: str
    exists: bool
    outgoing: list[str] = field(default_factory=list)
    """The types of the relations that lead to it."""
    incoming: list[str] = field(default_factory=list)


@dataclass
class Details:
    name: str
    entity_type: str | None
    """None if there is no such entity, though relations may name it."""
    observations: Paged[Item]
    relations: Paged[Relation]
    neighbours: list[Neighbour]
    neighbour_count: int
    close_names: list[str]


def listing(mirror: Mirror, entity_type: str, part_of_name: str, page: int) -> Listing:
    # SQLite cannot sort as a dictionary does, so a page needs all names.
    rows, types = mirror.index.kept("names", mirror.entity_shelf.id, lambda: _names(mirror))
    if entity_type:
        rows = [row for row in rows if row[2] == entity_type]
    if part_of_name:
        rows = [row for row in rows if holds_words(row[1], part_of_name)]
    paged = Paged[Summary](len(rows), page, PAGE_SIZE)
    heads = mirror.index.in_order([row[0] for row in rows[paged.offset : paged.offset + PAGE_SIZE]])
    return Listing(paged.of(_summary(mirror, head) for head in heads), dict(types))


def details(
    mirror: Mirror, name: str, observations_page: int, relations_page: int, text: str, around: str
) -> Details:
    head, database, shelf = mirror.head(name), mirror.database, mirror.observation_shelf.id
    parent = head.id if head else -1
    facts = mirror.index.page(shelf, parent, observations_page, PAGE_SIZE, text=text, around=around)
    count = f"SELECT count(*), count(DISTINCT other) FROM {_TOUCHING}"
    total, others = database.rows(count, mirror.graph, name)[0]
    relations = Paged[Relation](total, relations_page, PAGE_SIZE)
    rows = database.execute(
        f"SELECT source, target, type FROM {_TOUCHING} ORDER BY position LIMIT ?3 OFFSET ?4",
        *(mirror.graph, name, PAGE_SIZE, relations.offset),
    )
    relations.rows = [Relation(*row) for row in rows]
    neighbours, close = _neighbours(mirror, name), close_names(mirror, name)
    return Details(name, head.text if head else None, facts, relations, neighbours, others, close)


def _names(mirror: Mirror) -> tuple[list[tuple[int, str, str]], dict[str, int]]:
    """Each entity's id, name and type, sorted by name, and how many there are of each type."""
    rows = sorted(mirror.index.names(mirror.entity_shelf.id), key=lambda row: sort_key(row[1]))
    counts = Counter(row[2] for row in rows)
    return rows, {kind: counts[kind] for kind in sorted(counts, key=sort_key)}


def _summary(mirror: Mirror, head: Item) -> Summary:
    first = mirror.index.page(mirror.observation_shelf.id, head.id, 1, 1)
    relations = mirror.database.value(f"SELECT count(*) FROM {_TOUCHING}", mirror.graph, head.about)
    text = first.rows[0].text[:300] if first.rows else None
    return Summary(head.about, head.text, first.total, relations, text)


def _neighbours(mirror: Mirror, name: str) -> list[Neighbour]:
    """Those with the most relations to it, then in file order."""
    rows = mirror.database.execute(
        f"SELECT other FROM {_TOUCHING} GROUP BY other"
        " ORDER BY count(*) DESC, min(position) LIMIT ?3",
        *(mirror.graph, name, MOST_NEIGHBOURS),
    ).fetchall()
    found = {other: Neighbour(other, bool(mirror.head(other))) for (other,) in rows}
    for other, source, kind in mirror.database.execute(
        f"SELECT other, source, type FROM {_TOUCHING}"
        " WHERE other IN (SELECT value FROM json_each(?3)) ORDER BY position",
        *(mirror.graph, name, json.dumps(list(found))),
    ):
        (found[other].outgoing if source == name else found[other].incoming).append(kind)
    return list(found.values())
