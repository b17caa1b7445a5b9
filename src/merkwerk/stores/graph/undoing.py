"""Reversing the edits of one change."""

from collections.abc import Sequence
from dataclasses import replace

from merkwerk.errors import Conflict
from merkwerk.journal.changes import Edit
from merkwerk.stores.graph.editor import Editor
from merkwerk.stores.graph.edits import ENTITY, OBSERVATION, relation_of
from merkwerk.stores.graph.mirror import Mirror
from merkwerk.text import quoted


def reverse(editor: Editor, edits: Sequence[Edit]) -> None:
    for edit in reversed(edits):
        if problem := _conflict(editor.mirror, edit):
            raise Conflict(f"{problem} has been changed or removed since, so nothing was undone.")
        editor.apply(replace(edit, before=edit.after, after=edit.before))


def _conflict(mirror: Mirror, edit: Edit) -> str | None:
    """What the edit left behind must still be there."""
    head, entity = mirror.head(edit.about), f"The entity {quoted(edit.about)}"
    if edit.kind == ENTITY:
        return entity if edit.after is not None and not (head and head.text == edit.after) else None
    if edit.kind == OBSERVATION:
        if not head:
            return entity
        if edit.after is not None and not mirror.observation(edit.about, edit.after):
            return f"The observation {quoted(edit.after)}"
    elif edit.after is not None and mirror.relation_position(relation_of(edit).triple) is None:
        return f"The relation {quoted(edit.after)} of {quoted(edit.about)}"
    return None
