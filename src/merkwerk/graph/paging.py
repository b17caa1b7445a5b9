"""Pages of entities. A page ends at `limit` entities, or inside one that would make it large."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from merkwerk.errors import BadInput
from merkwerk.graph import sizes
from merkwerk.graph.mirror import Mirror
from merkwerk.graph.records import Entity, Relation, Subgraph
from merkwerk.wording import quoted

DEFAULT_LIMIT = 100
_AFTER_ALL_ENTITIES = 1 << 60


@dataclass
class _Section:
    """An entity with the relations that are listed on its page, so that each comes once."""

    position: int
    entity: Entity | None
    relations: list[Relation]


def page(mirror: Mirror, names: set[str] | None, limit: int | None, cursor: str | None) -> Subgraph:
    """A page of the named entities, or of the whole graph."""
    if limit is not None and limit < 1:
        raise BadInput("limit must be 1 or more.")
    start, skipped = _parse_cursor(cursor)
    result, room = Subgraph(), sizes.ROOM
    for section in _sections(mirror, names, start):
        entity = section.entity
        offset = skipped if section.position == start else 0
        rows: list[str | Relation] = [*(entity.observations if entity else ()), *section.relations]
        needs = [_size(row) for row in rows[offset:]]
        room -= sizes.of_head(entity) if entity else 0
        full = entity is not None and len(result.entities) == (limit or DEFAULT_LIMIT)
        if result.entities and (full or sum(needs) > room):
            return _continued(result, section.position, offset)
        texts: list[str] = []
        if entity:
            result.entities.append(Entity(entity.name, entity.entity_type, texts))
        for number, (row, need) in enumerate(zip(rows[offset:], needs, strict=True)):
            if number and need > room:
                return _continued(result, section.position, offset + number)
            room -= need
            if isinstance(row, str):
                texts.append(row)
            else:
                result.relations.append(row)
    return result


def _sections(mirror: Mirror, names: set[str] | None, start: int) -> Iterator[_Section]:
    named = None if names is None else mirror.named(names)
    included: Callable[[str], object] = (
        mirror.head if named is None else {head.about for head in named}.__contains__
    )
    for head in mirror.heads(start) if named is None else named:
        if head.position >= start:
            touching = mirror.relations_touching([head.about])
            own = [r for r in touching if r.source == head.about or not included(r.source)]
            yield _Section(head.position, mirror.entity(head), own)
    if named is None:
        known = {head.about for head in mirror.heads()}
        if loose := [r for r in mirror.relations() if known.isdisjoint((r.source, r.target))]:
            yield _Section(_AFTER_ALL_ENTITIES, None, loose)


def _size(row: str | Relation) -> int:
    return sizes.of_observation(row) if isinstance(row, str) else sizes.of_relation(row)


def _parse_cursor(cursor: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"p([0-9a-f]{1,16})-([0-9]{1,9})", cursor or "p0-0")
    if not found or int(found[1], 16) > _AFTER_ALL_ENTITIES:
        raise BadInput(f"cursor {quoted(cursor or '')} is not a nextCursor from an earlier reply.")
    return int(found[1], 16), int(found[2])


def _continued(result: Subgraph, position: int, offset: int) -> Subgraph:
    result.next_cursor = f"p{position:x}-{offset}"
    result.notices.append(f'There is more. Repeat the call with cursor "{result.next_cursor}".')
    return result
