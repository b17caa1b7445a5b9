"""Renaming and merging, spelt in the edits that a graph takes, so that an undo needs no more.

Withheld text never reaches the mirror, so it cannot move: it stays on the old name's line.
"""

from dataclasses import replace

from merkwerk.journal.changes import Edit
from merkwerk.stores.graph import edits
from merkwerk.stores.graph.editor import Editor
from merkwerk.stores.graph.records import Entity, Relation, Triple


def rename(editor: Editor, entity: Entity, name: str) -> None:
    """The name must be free."""
    _replace_entity(editor, entity, replace(entity, name=name))
    _repoint(editor, entity.name, name, drop_between=False)


def merge(editor: Editor, duplicate: Entity, kept: Entity) -> None:
    """Where the two differ in type or in an extra key, the one that is kept wins."""
    if gained := {key: value for key, value in duplicate.extra.items() if key not in kept.extra}:
        # No edit changes the keys of a record that exists.
        _replace_entity(editor, kept, replace(kept, extra=kept.extra | gained))
    editor.apply_all(edits.change_observation(kept, None, t) for t in duplicate.observations)
    editor.apply_all(edits.remove_entity(duplicate))
    _repoint(editor, duplicate.name, kept.name, drop_between=True)


def replace_relations(editor: Editor, pairs: list[tuple[Relation, Relation | None]]) -> None:
    """Put each new relation in the place of the old one. The old ones must exist, in file order."""
    # All removals first: additions then find their places free, and nothing has to move.
    before: dict[Triple, Triple | None] = {}
    for old, _ in reversed(pairs):
        editor.apply(edits.remove_relation(old))
        before[old.triple] = editor.edits[-1].detail["follows"]
    stands_in: dict[Triple | None, Triple | None] = {}
    for old, new in pairs:
        previous = stands_in.get(before[old.triple], before[old.triple])
        added = new and editor.apply(_placed(edits.add_relation(new), previous))
        stands_in[old.triple] = new.triple if new and added else previous


def _replace_entity(editor: Editor, old: Entity, new: Entity) -> None:
    editor.apply_all(edits.remove_entity(old))
    head, *observations = edits.add_entity(new)
    editor.apply_all([_placed(head, editor.edits[-1].detail["follows"]), *observations])


def _repoint(editor: Editor, old: str, new: str, drop_between: bool) -> None:
    def moved(relation: Relation) -> Relation | None:
        ends = relation.source, relation.target
        if drop_between and new in ends:
            return None
        source, target = (new if end == old else end for end in ends)
        return replace(relation, source=source, target=target)

    replace_relations(editor, [(r, moved(r)) for r in editor.mirror.relations_touching([old])])


def _placed(edit: Edit, follows: str | Triple | None) -> Edit:
    return replace(edit, detail=edit.detail | {"follows": follows})
