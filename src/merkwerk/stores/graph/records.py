"""Entities and relations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from merkwerk.items import make_ref

Triple = tuple[str, str, str]


@dataclass(slots=True)
class Entity:
    name: str
    entity_type: str
    observations: Sequence[str] = ()
    extra: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """Keys that other programs put on the record. They are kept in the file and never shown."""

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "entityType": self.entity_type,
            "observations": list(self.observations),
        }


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
