"""The graph a page at a time, for a person to look through. Call these inside an operation."""

import json
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from merkwerk.memory import Memory
from merkwerk.memory.results import Fact
from merkwerk.stores.graph.mirror import Mirror
from merkwerk.stores.graph.names import close_names
from merkwerk.stores.graph.records import Relation

PAGE_SIZE = 30
MOST_NEIGHBOURS = 36
_MOST_TYPES = 100
_TOUCHING = (
    "(SELECT position, source, target, type, target AS other FROM relations"
    " INDEXED BY relations_by_source WHERE graph = ?1 AND source = ?2"
    " UNION ALL SELECT position, source, target, type, source FROM relations"
    " INDEXED BY relations_by_target WHERE graph = ?1 AND target = ?2 AND source != ?2)"
)
# SQLite's own lower() knows ASCII only, but is many times quicker than a call into Python.
_LOWER_NAME = "iif(length(about) = length(CAST(about AS BLOB)), lower(about), lowercase(about))"

T = TypeVar("T")


@dataclass
class Paged(Generic[T]):
    total: int
    number: int
    """Counted from 1. One that is out of range becomes the nearest that exists."""
    rows: list[T] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.last = max(1, -(-self.total // PAGE_SIZE))
        self.number = min(max(self.number, 1), self.last)
        self.offset = (self.number - 1) * PAGE_SIZE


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
    """The commonest, with the number of entities of each."""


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
    observations: Paged[Fact]
    relations: Paged[Relation]
    neighbours: list[Neighbour]
    neighbour_count: int
    close_names: list[str]


def listing(memory: Memory, entity_type: str, part_of_name: str, page: int) -> Listing:
    """Entities by name. An empty filter lets all through."""
    with memory.home.graph.reading() as mirror:
        database, shelf = mirror.database, mirror.entity_shelf.id
        types = database.execute(
            "SELECT text, count(*) FROM items WHERE shelf = ? GROUP BY text"
            " ORDER BY 2 DESC, 1 LIMIT ?",
            *(shelf, _MOST_TYPES),
        ).fetchall()
        wanted = (
            "FROM items WHERE shelf = ?1 AND (?2 = '' OR text = ?2)"
            f" AND (?3 = '' OR instr({_LOWER_NAME}, ?3))"
        )
        values = shelf, entity_type, part_of_name.lower()
        found = Paged[Summary](database.value(f"SELECT count(*) {wanted}", *values), page)
        rows = database.execute(
            f"SELECT id, about, text {wanted} ORDER BY about COLLATE NOCASE, id LIMIT ?4 OFFSET ?5",
            *(*values, PAGE_SIZE, found.offset),
        ).fetchall()
        found.rows = [_summary(mirror, *row) for row in rows]
    return Listing(found, dict(types))


def name_of(memory: Memory, ref: str) -> str | None:
    with memory.home.graph.reading() as mirror:
        return next((h.about for h in mirror.index.with_ref(ref, [mirror.entity_shelf])), None)


def details(memory: Memory, name: str, observations_page: int, relations_page: int) -> Details:
    with memory.home.graph.reading() as mirror:
        head, database = mirror.head(name), mirror.database
        facts = _observations(mirror, head.id, observations_page) if head else Paged[Fact](0, 1)
        total, others = database.execute(
            f"SELECT count(*), count(DISTINCT other) FROM {_TOUCHING}", mirror.graph, name
        ).fetchall()[0]
        relations = Paged[Relation](total, relations_page)
        rows = database.execute(
            f"SELECT source, target, type FROM {_TOUCHING} ORDER BY position LIMIT ?3 OFFSET ?4",
            *(mirror.graph, name, PAGE_SIZE, relations.offset),
        )
        relations.rows = [Relation(*row) for row in rows]
        neighbours, close = _neighbours(mirror, name), close_names(mirror, name)
    return Details(name, head.text if head else None, facts, relations, neighbours, others, close)


def _summary(mirror: Mirror, key: int, name: str, entity_type: str) -> Summary:
    under = "FROM items WHERE shelf = ?3 AND parent = ?4"
    counts = mirror.database.execute(
        f"SELECT (SELECT count(*) {under}), (SELECT count(*) FROM {_TOUCHING}),"
        f" (SELECT substr(text, 1, 300) {under} ORDER BY position LIMIT 1)",
        *(mirror.graph, name, mirror.observation_shelf.id, key),
    ).fetchall()[0]
    return Summary(name, entity_type, *counts)


def _observations(mirror: Mirror, parent: int, page: int) -> Paged[Fact]:
    under, values = (
        "FROM items WHERE shelf = ? AND parent = ?",
        (mirror.observation_shelf.id, parent),
    )
    found = Paged[Fact](mirror.database.value(f"SELECT count(*) {under}", *values), page)
    rows = mirror.database.execute(
        f"SELECT ref, text, about, date, author {under} ORDER BY position LIMIT ? OFFSET ?",
        *(*values, PAGE_SIZE, found.offset),
    )
    found.rows = [
        Fact(ref, "graph", text, about, False, date, by) for ref, text, about, date, by in rows
    ]
    return found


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
