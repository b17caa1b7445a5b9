"""How many characters records take in a reply, which is JSON indented by two."""

from json.encoder import encode_basestring

from merkwerk.stores.graph.records import Entity, Relation

REPLY_CHARACTERS = 30_000
ROOM = REPLY_CHARACTERS - 1_500
"""For records. The rest is for the notice."""


def of_observation(text: str) -> int:
    return len(encode_basestring(text)) + 10


def of_head(entity: Entity) -> int:
    return len(encode_basestring(entity.name)) + len(encode_basestring(entity.entity_type)) + 85


def of_relation(relation: Relation) -> int:
    return sum(len(encode_basestring(part)) for part in relation.triple) + 70
