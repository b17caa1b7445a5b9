"""The parts of a record that hold a secret stay in the file. Only the rest reaches the index."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from merkwerk.guard import redact, secret_in, without_hidden
from merkwerk.stores.graph.records import Entity, Relation
from merkwerk.text import quoted

DELETED = "merkwerkDeleted"
"""Marks the line of a deleted entity that is kept for its secrets, which no undo could restore."""


def texts_in(value: Any) -> list[str]:
    """Each string in a JSON value, and each key with its value, as in `password: ...`."""
    texts, stack = [], [value]
    while stack:
        value = stack.pop()
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, list):
            stack += value
        elif isinstance(value, dict):
            for key, inner in value.items():
                nested = isinstance(inner, dict | list)
                texts.append(key if nested else f"{key}: {json.dumps(inner, ensure_ascii=False)}")
                stack.append(inner)
    return texts


def holds_secret(value: Any) -> bool:
    return any(map(secret_in, texts_in(value)))


def has_withheld_part(entity: Entity) -> bool:
    return holds_secret([entity.entity_type, *entity.observations, entity.extra])


def echoed(text: str) -> str:
    """A caller's text inside a notice."""
    return quoted(redact(text))


def visible_entities(
    entities: Iterable[Entity], withhold: Callable[[int], None]
) -> Iterator[Entity]:
    for entity in entities:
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


def visible_relations(relations: Iterable[Relation]) -> Iterator[Relation]:
    for relation in relations:
        if not any(map(secret_in, relation.triple)):
            source, target, relation_type = map(without_hidden, relation.triple)
            yield Relation(source, target, relation_type, _extra(relation.extra))


def _extra(extra: dict[str, Any]) -> dict[str, Any]:
    if not extra:
        return extra
    harmless = {key: value for key, value in extra.items() if not holds_secret({key: value})}
    cleaned: dict[str, Any] = json.loads(without_hidden(json.dumps(harmless, ensure_ascii=False)))
    return cleaned
