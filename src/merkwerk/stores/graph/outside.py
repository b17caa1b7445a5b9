"""Bringing the mirror in line with a file that something else has changed."""

from collections.abc import Iterable, Iterator

from merkwerk.journal.changes import Edit
from merkwerk.stores.graph import edits
from merkwerk.stores.graph.editor import Editor
from merkwerk.stores.graph.mirror import read_extra
from merkwerk.stores.graph.records import Entity, Relation


def follow(editor: Editor, entities: Iterable[Entity], relations: list[Relation]) -> None:
    """Make the mirror hold these records in this order. The editor collects the difference."""
    mirror = editor.mirror
    unseen = {head.about: head for head in mirror.heads()}
    names = []
    for entity in entities:
        names.append(entity.name)
        if head := unseen.pop(entity.name, None):
            known = mirror.entity(head)
            if read_extra(head.detail) != entity.extra:
                editor.set_extra(head, entity.extra)
            if known != entity:
                editor.apply_all(_difference(known, entity))
                _order_observations(editor, head.id, entity)
        else:
            editor.apply_all(edits.add_entity(entity))
    for head in reversed(unseen.values()):
        editor.apply_all(edits.remove_entity(mirror.entity(head)))
    heads = {head.about: head for head in mirror.heads()}
    if list(heads) != names:
        editor.set_order(heads[name] for name in names)
    _follow_relations(editor, relations)


def _difference(known: Entity, entity: Entity) -> Iterator[Edit]:
    if known.entity_type != entity.entity_type:
        yield Edit(edits.ENTITY, entity.name, known.entity_type, entity.entity_type)
    old, new = set(known.observations), set(entity.observations)
    removed = [text for text in known.observations if text not in new]
    added = [text for text in entity.observations if text not in old]
    if len(removed) == len(added) == 1:  # a correction reads better as one edit
        yield edits.change_observation(entity, removed[0], added[0])
        return
    yield from (edits.change_observation(entity, text, None) for text in reversed(removed))
    yield from (edits.change_observation(entity, None, text) for text in added)


def _order_observations(editor: Editor, parent: int, entity: Entity) -> None:
    mirror = editor.mirror
    items = {item.text: item for item in mirror.index.under(mirror.observation_shelf.id, parent)}
    if list(items) != entity.observations:
        editor.set_order(items[text] for text in entity.observations)


def _follow_relations(editor: Editor, relations: list[Relation]) -> None:
    known = editor.mirror.relations()
    if known == relations and all(
        a.extra == b.extra for a, b in zip(known, relations, strict=True)
    ):
        return
    old, new = {r.triple for r in known}, {r.triple for r in relations}
    editor.apply_all(edits.remove_relation(r) for r in reversed(known) if r.triple not in new)
    editor.apply_all(edits.add_relation(r) for r in relations if r.triple not in old)
    editor.set_relations(relations)
