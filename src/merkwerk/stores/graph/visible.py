"""A file's records as callers may see them. Only this form reaches the database."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from merkwerk.guard import redact, secret_in, without_hidden
from merkwerk.stores.graph.document import Document
from merkwerk.stores.graph.records import Entity, Relation
from merkwerk.stores.graph.withheld import DELETED, holds_secret


def visible_entities(document: Document, withhold: Callable[[int], None]) -> Iterator[Entity]:
    for entity in document.entities():
        open_texts = [text for text in entity.observations if not secret_in(text)]
        if count := len(entity.observations) - len(open_texts):
            withhold(count)
        texts = list(dict.fromkeys(map(without_hidden, open_texts)))
        deleted = entity.extra.pop(DELETED, False) and not texts
        if not deleted and not secret_in(entity.name):
            # Hiding it for its type would leave a name that looks free but is taken in the file.
            entity_type = without_hidden(redact(entity.entity_type))
            yield Entity(without_hidden(entity.name), entity_type, texts, _extra(entity.extra))
        elif not deleted:
            withhold(1)


def visible_relations(document: Document) -> Iterator[Relation]:
    for relation in document.relations():
        if not any(map(secret_in, relation.triple)):
            source, target, relation_type = map(without_hidden, relation.triple)
            yield Relation(source, target, relation_type, _extra(relation.extra))


def _extra(extra: dict[str, Any]) -> dict[str, Any]:
    if not extra:
        return extra
    harmless = {key: value for key, value in extra.items() if not holds_secret({key: value})}
    cleaned: dict[str, Any] = json.loads(without_hidden(json.dumps(harmless, ensure_ascii=False)))
    return cleaned
