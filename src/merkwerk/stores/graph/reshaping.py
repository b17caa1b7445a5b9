"""Renaming and merging, spelt in the edits that a graph takes, so that an undo needs no more.

Withheld text never reaches the mirror, so it cannot move: it stays on the old name's line.
"""

from dataclasses import replace

from merkwerk.journal.changes import Edit
from merkwerk.stores.graph.editor import GraphEditor
from merkwerk.stores.graph.records import (
    Entity,
    Relation,
    Triple,
    add_entity,
    add_relation,
    change_observation,
    remove_entity,
    remove_relation,
)
from merkwerk.text import quoted


def rename(editor: GraphEditor, entity: Entity, name: str) -> None:
    """The name must be free."""
    _replace_entity(editor, entity, replace(entity, name=name))
    _repoint(editor, entity.name, name, drop_between=False)


def merge(editor: GraphEditor, duplicate: Entity, kept: Entity) -> None:
    """Where the two differ in type or in an extra key, the one that is kept wins."""
    if gained := {key: value for key, value in duplicate.extra.items() if key not in kept.extra}:
        # No edit changes the keys of a record that exists.
        _replace_entity(editor, kept, replace(kept, extra=kept.extra | gained))
    removed = _remove(editor, duplicate)
    editor.apply_all(
        _moved(change_observation(kept, None, t), removed) for t in duplicate.observations
    )
    _repoint(editor, duplicate.name, kept.name, drop_between=True)


def replace_relations(editor: GraphEditor, pairs: list[tuple[Relation, Relation | None]]) -> None:
    """Put each new relation in the place of the old one. The old ones must exist, in file order."""
    # All removals first: additions then find their places free, and nothing has to move.
    before: dict[Triple, Triple | None] = {}
    for old, _ in reversed(pairs):
        editor.apply(remove_relation(old))
        before[old.triple] = editor.edits[-1].detail["follows"]
    stands_in: dict[Triple | None, Triple | None] = {}
    for old, new in pairs:
        previous = stands_in.get(before[old.triple], before[old.triple])
        added = new and editor.apply(_placed(add_relation(new), previous))
        stands_in[old.triple] = new.triple if new and added else previous


def _remove(editor: GraphEditor, entity: Entity) -> dict[tuple[str, str | None], Edit]:
    """Returns the edits by their kind and text."""
    count = len(editor.edits)
    *observations, head = remove_entity(entity)
    head.detail["moved"] = len(editor.mirror.relations_touching([entity.name]))
    editor.apply_all([*observations, head])
    return {(edit.kind, edit.before): edit for edit in editor.edits[count:]}


def _moved(edit: Edit, removed: dict[tuple[str, str | None], Edit]) -> Edit:
    """The addition with the author and date that its text had before."""
    return replace(edit, detail=edit.detail | {"now": removed[edit.kind, edit.after].was})


def _replace_entity(editor: GraphEditor, old: Entity, new: Entity) -> None:
    removed = _remove(editor, old)
    head, *observations = (_moved(edit, removed) for edit in add_entity(new))
    head.detail["moved"] = len(editor.mirror.relations_touching([new.name]))
    editor.apply_all([_placed(head, editor.edits[-1].detail["follows"]), *observations])


def _repoint(editor: GraphEditor, old: str, new: str, drop_between: bool) -> None:
    def moved(relation: Relation) -> Relation | None:
        ends = relation.source, relation.target
        if drop_between and new in ends:
            dropped = " ".join(map(quoted, (ends[0], relation.relation_type, ends[1])))
            editor.notices.append(f"Dropped the relation {dropped}, since both are one now.")
            return None
        source, target = (new if end == old else end for end in ends)
        return replace(relation, source=source, target=target)

    replace_relations(editor, [(r, moved(r)) for r in editor.mirror.relations_touching([old])])


def _placed(edit: Edit, follows: str | Triple | None) -> Edit:
    return replace(edit, detail=edit.detail | {"follows": follows})
