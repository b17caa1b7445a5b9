"""The parts of a record that hold a secret stay in the file. Only the rest reaches the index."""

import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any

from merkwerk.guard import object_without_hidden, redact, secret_in, without_hidden
from merkwerk.guard.sifting import maybe_withheld
from merkwerk.stores.graph.records import Entity, Relation
from merkwerk.text import quoted

DELETED = "merkwerkDeleted"
"""Marks the line of a deleted entity that is kept for its secrets, which no undo could restore."""
_SIFTED_AT_ONCE = 500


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
    entities: Iterator[Entity], withhold: Callable[[int], None]
) -> Iterator[Entity]:
    """The entities without secrets and hidden characters. None may come with a text twice."""
    while some := list(itertools.islice(entities, _SIFTED_AT_ONCE)):
        parts = [(entity.name, entity.entity_type, *entity.observations) for entity in some]
        doubtful = maybe_withheld(list(itertools.chain.from_iterable(parts)))
        for entity, own in zip(some, parts, strict=True):
            if not entity.extra and (not doubtful or doubtful.isdisjoint(own)):
                yield entity
            elif visible := _visible(entity, doubtful, withhold):
                yield visible


def _visible(entity: Entity, doubtful: set[str], withhold: Callable[[int], None]) -> Entity | None:
    open_texts = [t for t in entity.observations if not (t in doubtful and secret_in(t))]
    if count := len(entity.observations) - len(open_texts):
        withhold(count)
    texts = list(dict.fromkeys(map(without_hidden, open_texts)))
    if entity.extra.pop(DELETED, False) and not texts:
        return None
    if entity.name in doubtful and secret_in(entity.name):
        withhold(1)
        return None
    # Hiding it for its type would leave a name that looks free but is taken in the file.
    kind = redact(entity.entity_type) if entity.entity_type in doubtful else entity.entity_type
    return Entity(without_hidden(entity.name), without_hidden(kind), texts, _extra(entity.extra))


def visible_relations(relations: Iterator[Relation]) -> Iterator[Relation]:
    while some := list(itertools.islice(relations, _SIFTED_AT_ONCE)):
        triples = [relation.triple for relation in some]
        doubtful = maybe_withheld(list(itertools.chain.from_iterable(triples)))
        for relation, triple in zip(some, triples, strict=True):
            if not relation.extra and (not doubtful or doubtful.isdisjoint(triple)):
                yield relation
            elif not any(map(secret_in, doubtful.intersection(triple))):
                source, target, relation_type = map(without_hidden, triple)
                yield Relation(source, target, relation_type, _extra(relation.extra))


def _extra(extra: dict[str, Any]) -> dict[str, Any]:
    if not extra:
        return extra
    harmless = {key: value for key, value in extra.items() if not holds_secret({key: value})}
    return object_without_hidden(harmless)
