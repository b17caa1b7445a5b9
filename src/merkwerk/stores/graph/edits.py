"""The edits that a graph takes. Applying one twice does no more than applying it once.

| kind        | about         | before, after   | detail                     |
|-------------|---------------|-----------------|----------------------------|
| entity      | its name      | its type        | extra, follows             |
| observation | its entity    | its text        | type (the entity's), follows |
| relation    | where it starts | its type      | to, extra, follows         |

`follows` names the record before it, so that an undo puts it back in its place: an entity's name,
an observation's ref or a relation's triple, and null for the first. Without it, or if that record
is gone, an addition goes to the end.
"""

from collections.abc import Iterator
from typing import Any

from merkwerk.journal.changes import Edit
from merkwerk.stores.graph.records import Entity, Relation

ENTITY, OBSERVATION, RELATION = "entity", "observation", "relation"


def with_extra(extra: dict[str, Any]) -> dict[str, Any]:
    return {"extra": extra} if extra else {}


def add_entity(entity: Entity) -> Iterator[Edit]:
    yield Edit(ENTITY, entity.name, None, entity.entity_type, with_extra(entity.extra))
    for text in entity.observations:
        yield change_observation(entity, None, text)


def remove_entity(entity: Entity) -> Iterator[Edit]:
    # Last first: the undo then restores each observation after one that is already back.
    for text in reversed(entity.observations):
        yield change_observation(entity, text, None)
    yield Edit(ENTITY, entity.name, entity.entity_type, None)


def change_observation(entity: Entity, before: str | None, after: str | None) -> Edit:
    return Edit(OBSERVATION, entity.name, before, after, {"type": entity.entity_type})


def add_relation(relation: Relation) -> Edit:
    detail = {"to": relation.target, **with_extra(relation.extra)}
    return Edit(RELATION, relation.source, None, relation.relation_type, detail)


def remove_relation(relation: Relation) -> Edit:
    return Edit(RELATION, relation.source, relation.relation_type, None, {"to": relation.target})


def relation_of(edit: Edit) -> Relation:
    relation_type = edit.before if edit.after is None else edit.after
    return Relation(
        edit.about, edit.detail["to"], relation_type or "", edit.detail.get("extra", {})
    )
