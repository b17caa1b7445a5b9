"""A file's records as callers may see them. Only this form reaches the database."""

import json
from collections.abc import Iterator
from typing import Any

from merkwerk.graph.document import Document
from merkwerk.graph.records import Entity, Relation
from merkwerk.guard import shown


def visible_entities(document: Document) -> Iterator[Entity]:
    for entity in document.entities():
        texts = list(dict.fromkeys(map(shown, entity.observations)))
        yield Entity(shown(entity.name), shown(entity.entity_type), texts, _extra(entity.extra))


def visible_relations(document: Document) -> Iterator[Relation]:
    for relation in document.relations():
        source, target, relation_type = map(shown, relation.triple)
        yield Relation(source, target, relation_type, _extra(relation.extra))


def _extra(extra: dict[str, Any]) -> dict[str, Any]:
    return json.loads(shown(json.dumps(extra, ensure_ascii=False))) if extra else extra
