"""The pages of `read_graph` and `open_nodes`, and the cursors that lead through them."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from merkwerk.errors import BadInput
from merkwerk.items import Item
from merkwerk.stores.graph.mirror import Mirror
from merkwerk.stores.graph.records import Entity, Relation, Subgraph
from merkwerk.stores.graph.replies import ROOM, size_of_head, size_of_observation, size_of_relation
from merkwerk.text import quoted

DEFAULT_LIMIT = 100
HOW_TO_PAGE = (
    f"To page, repeat the call with limit {DEFAULT_LIMIT}, then with each reply's nextCursor as "
    "cursor. A large entity continues over several pages."
)
_AFTER_ALL_ENTITIES = 1 << 60
# One client cuts at 2,000 lines, so a short line counts as this long.
_LEAST_LINE = 15
_MORE_THAN_A_PAGE = ROOM // _LEAST_LINE + 1


@dataclass
class _Section:
    """An entity with the relations that are listed on its page, so that each comes once."""

    position: int
    entity: Entity | None
    rows: list[str | Relation]
    """Its observations and then its relations, from the cursor on. Enough to overfill a page."""


def page(mirror: Mirror, names: set[str] | None, limit: int | None, cursor: str | None) -> Subgraph:
    """A page of the named entities or of all. It ends at `limit`, or inside a large entity."""
    if limit is not None and limit < 1:
        raise BadInput("limit must be 1 or more.")
    start, skipped = _parse_cursor(cursor)
    result, room = Subgraph(), ROOM
    for section in _sections(mirror, names, start, skipped):
        entity, rows = section.entity, section.rows
        offset = skipped if section.position == start else 0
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


def _sections(
    mirror: Mirror, names: set[str] | None, start: int, skipped: int
) -> Iterator[_Section]:
    named = None if names is None else mirror.named(names)
    listed = None if named is None else {head.about for head in named}
    for head in mirror.heads(start) if named is None else named:
        if head.position >= start:
            rows = _rows(mirror, head, skipped if head.position == start else 0, listed)
            yield _Section(head.position, Entity(head.about, head.text, []), rows)
    if named is None:
        known = {head.about for head in mirror.heads()}
        if loose := [r for r in mirror.relations() if known.isdisjoint((r.source, r.target))]:
            offset = skipped if start == _AFTER_ALL_ENTITIES else 0
            yield _Section(_AFTER_ALL_ENTITIES, None, [*loose[offset:]])


def _rows(mirror: Mirror, head: Item, offset: int, names: set[str] | None) -> list[str | Relation]:
    """To read all of an entity for each page would cost the square of its size."""
    index, shelf = mirror.index, mirror.observation_shelf.id
    texts = index.texts_from(shelf, head.id, offset, _MORE_THAN_A_PAGE)
    if len(texts) == _MORE_THAN_A_PAGE:
        return [*texts]
    skipped = 0
    if offset and not texts:
        skipped = offset - len(index.ids_under(shelf, [head.id]).get(head.id, []))
    # A page ends in the last entity that it has looked at, so the next asks for the same.
    own = index.kept("relations", (head.id, names), lambda: _own_relations(mirror, head, names))
    return [*texts, *own[skipped : skipped + _MORE_THAN_A_PAGE]]


def _own_relations(mirror: Mirror, head: Item, names: set[str] | None) -> list[Relation]:
    """Those that start at it, and those that come from an entity which no page lists."""
    is_listed = mirror.head if names is None else names.__contains__
    touching = mirror.relations_touching([head.about])
    return [r for r in touching if r.source == head.about or not is_listed(r.source)]


def _exceeds(rows: Iterable[str | Entity | Relation], room: int) -> bool:
    return any(map(room.__lt__, itertools.accumulate(map(_size, rows), initial=0)))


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
