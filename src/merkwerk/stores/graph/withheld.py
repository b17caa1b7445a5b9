"""The parts of a record that hold a secret. They stay in the file and go nowhere else."""

import json
from typing import Any

from merkwerk.guard import redact, secret_in
from merkwerk.stores.graph.records import Entity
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
