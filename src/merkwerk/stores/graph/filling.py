"""Filling an empty mirror. That is no change: nobody knows when these records were written."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from merkwerk.search import loading
from merkwerk.search.loading import ROWS_AT_ONCE, Columns, Statement
from merkwerk.stores.graph import records
from merkwerk.stores.graph.mirror import Mirror, stored_extra
from merkwerk.stores.graph.records import Entity, Relation


def fill(
    mirror: Mirror, entities: Iterable[Entity], relations: Iterator[Relation], count: int
) -> None:
    """`count` is about the number of records."""
    first_id = loading.first_free_id(database := mirror.database)
    items = loading.item_statements(_parts(mirror, entities, first_id), first_id)
    rows = _relations(mirror.graph, relations)
    if loading.is_large(database, count):
        items = loading.indexed_last(database, ["items_by_ref"], items)
        rows = loading.indexed_last(database, ["relations_by_source", "relations_by_target"], rows)
        loading.load(database, loading.as_large(mirror.index, itertools.chain(items, rows)))
    else:
        loading.load(database, itertools.chain(items, rows))


def _parts(mirror: Mirror, entities: Iterable[Entity], first_id: int) -> Iterator[Columns]:
    rest = _rows(mirror, entities, first_id)
    while rows := list(itertools.islice(rest, ROWS_AT_ONCE)):
        shelves, parents, positions, names, texts, details = zip(*rows, strict=True)
        refs = records.item_refs(parents, names, texts)
        yield Columns(shelves, parents, positions, refs, names, texts, details)


def _rows(
    mirror: Mirror, entities: Iterable[Entity], next_id: int
) -> Iterator[tuple[int, int, int, str, str, str | None]]:
    heads, observations = mirror.entity_shelf.id, mirror.observation_shelf.id
    for position, entity in enumerate(entities):
        name = entity.name
        yield heads, 0, position, name, entity.entity_type, stored_extra(entity.extra)
        for number, text in enumerate(entity.observations):
            yield observations, next_id, number, name, text, None
        next_id += 1 + len(entity.observations)


def _relations(graph: int, relations: Iterator[Relation]) -> Iterator[Statement]:
    start = 0
    while some := list(itertools.islice(relations, ROWS_AT_ONCE)):
        columns: dict[str, Sequence[object]] = {
            "graph": [graph] * len(some),
            "position": range(start, start := start + len(some)),
            "source": [relation.source for relation in some],
            "target": [relation.target for relation in some],
            "type": [relation.relation_type for relation in some],
            "extra": [stored_extra(relation.extra) for relation in some],
        }
        yield loading.insertion("relations", columns)
