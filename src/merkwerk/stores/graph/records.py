"""Entities, relations, and the edits that change them. Twice does no more than once.

| kind        | about         | before, after   | detail                     |
|-------------|---------------|-----------------|----------------------------|
| entity      | its name      | its type        | extra, follows             |
| observation | its entity    | its text        | type (the entity's), follows |
| relation    | where it starts | its type      | to, extra, follows         |

`follows` names the record before it, so that an undo puts it back in its place: an entity's name,
an observation's ref or a relation's triple, and null for the first. Without it, or if that record
is gone, an addition goes to the end.

`was` and `now` hold an item's author and date where these are not the change's own. `moved` marks
an entity's part in a rename or merge, with the number of relations that named it then.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from merkwerk.items import make_ref, make_refs
from merkwerk.journal.changes import Edit
from merkwerk.stores.routes import Record, hashed

Triple = tuple[str, str, str]


@dataclass(slots=True)
class Entity:
    name: str
    entity_type: str
    observations: Sequence[str] = ()
    extra: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """Keys that other programs put on the record. They are kept in the file and never shown."""

    def as_json(self) -> dict[str, Any]:
        texts = list(self.observations)
        return {"name": self.name, "entityType": self.entity_type, "observations": texts}


@dataclass(slots=True)
class Relation:
    source: str
    target: str
    relation_type: str
    extra: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def triple(self) -> Triple:
        return self.source, self.target, self.relation_type

    def as_json(self) -> dict[str, Any]:
        return {"from": self.source, "to": self.target, "relationType": self.relation_type}


@dataclass
class Subgraph:
    entities: list[Entity] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    next_cursor: str | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            "entities": [entity.as_json() for entity in self.entities],
            "relations": [relation.as_json() for relation in self.relations],
            **({"nextCursor": self.next_cursor} if self.next_cursor else {}),
        }


def entity_ref(name: str) -> str:
    return make_ref("e", name)


def observation_ref(name: str, text: str) -> str:
    return make_ref("g", name, text)


def item_refs(parents: Iterable[int], names: Iterable[str], texts: Iterable[str]) -> list[str]:
    """The refs of many items at once. One without a parent is an entity's own."""
    rows = zip(parents, names, texts, strict=True)
    return make_refs(("g", f"{name}\0{text}") if own else ("e", name) for own, name, text in rows)


ENTITY, OBSERVATION, RELATION = "entity", "observation", "relation"
NEW_ENTITY_TYPE = "thing"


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
    target, extra = edit.detail["to"], edit.detail.get("extra", {})
    return Relation(edit.about, target, relation_type or "", extra)


def record_of(edit: Edit) -> Record | None:
    if edit.after is None:
        return None
    if edit.kind == ENTITY:
        rank = edit.after not in (NEW_ENTITY_TYPE, "unknown")
        return Record(hashed(ENTITY, edit.about), hashed(edit.after), rank, None, False, True)
    if edit.kind == RELATION:
        return Record(hashed(RELATION, *relation_of(edit).triple), is_fact=False)
    if edit.kind != OBSERVATION or "type" not in edit.detail:
        raise ValueError(edit.kind)
    return Record(hashed(OBSERVATION, edit.about, edit.after), parent=hashed(ENTITY, edit.about))
