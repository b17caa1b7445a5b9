"""The size of replies, and pages: one ends at `limit` entities, or inside a large entity."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from json.encoder import encode_basestring

from merkwerk.errors import BadInput
from merkwerk.stores.graph.mirror import Mirror
from merkwerk.stores.graph.records import Entity, Relation, Subgraph
from merkwerk.text import quoted

REPLY_CHARACTERS = 30_000
ROOM = REPLY_CHARACTERS - 1_500
"""For records. The rest is for the notice."""


def size_of_observation(text: str) -> int:
    return len(encode_basestring(text)) + 10


def size_of_head(entity: Entity) -> int:
    return len(encode_basestring(entity.name)) + len(encode_basestring(entity.entity_type)) + 85


def size_of_relation(relation: Relation) -> int:
    return sum(len(encode_basestring(part)) for part in relation.triple) + 70


DEFAULT_LIMIT = 100
HOW_TO_PAGE = (
    f"To page, repeat the call with limit {DEFAULT_LIMIT}, then with each reply's nextCursor as "
    "cursor. A large entity continues over several pages."
)
_AFTER_ALL_ENTITIES = 1 << 60
# One client cuts at 2,000 lines, so a short line counts as this long.
_LEAST_LINE = 15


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
    result, room = Subgraph(), ROOM
    for section in _sections(mirror, names, start):
        entity = section.entity
        offset = skipped if section.position == start else 0
        rows: list[str | Relation] = [*(entity.observations if entity else ()), *section.relations]
        del rows[:offset]
        room -= _size(entity) if entity else 0
        full = entity is not None and len(result.entities) == (limit or DEFAULT_LIMIT)
        if result.entities and (full or _exceeds(rows, room)):
            return _continued(result, section.position, offset)
        texts: list[str] = []
        if entity:
            result.entities.append(Entity(entity.name, entity.entity_type, texts))
        for number, row in enumerate(rows):
            need = _size(row)
            if number and need > room:
                return _continued(result, section.position, offset + number)
            room -= need
            if isinstance(row, str):
                texts.append(row)
            else:
                result.relations.append(row)
    return result


def is_long(found: Subgraph) -> bool:
    """Whether it is more than a page holds, so that clients may cut it."""
    texts = (text for entity in found.entities for text in entity.observations)
    return _exceeds(itertools.chain(found.entities, texts, found.relations), ROOM)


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


def _exceeds(rows: Iterable[str | Entity | Relation], room: int) -> bool:
    return any(total > room for total in itertools.accumulate(map(_size, rows), initial=0))


def _size(row: str | Entity | Relation) -> int:
    """In bytes, since clients also count bytes and tokens. An entity counts without its texts."""
    if isinstance(row, str):
        text, size = row, max(size_of_observation(row), _LEAST_LINE)
    elif isinstance(row, Entity):
        text, size = row.name + row.entity_type, size_of_head(row)
    else:
        text, size = "".join(row.triple), size_of_relation(row)
    return size + len(text.encode(errors="replace")) - len(text)


def _parse_cursor(cursor: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"p([0-9a-f]{1,16})-([0-9]{1,9})", cursor or "p0-0")
    if not found or int(found[1], 16) > _AFTER_ALL_ENTITIES:
        raise BadInput(f"cursor {quoted(cursor or '')} is not a nextCursor from an earlier reply.")
    return int(found[1], 16), int(found[2])


def _continued(result: Subgraph, position: int, offset: int) -> Subgraph:
    result.next_cursor = f"p{position:x}-{offset}"
    result.notices.append(f'There is more. Repeat the call with cursor "{result.next_cursor}".')
    return result
