"""Changing the mirror, and noting exactly what changed.

A rename, a merge and a hand edit are spelt in the same few edits, so that an undo needs no more.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from merkwerk.caller import Caller
from merkwerk.errors import Conflict
from merkwerk.items import Item
from merkwerk.journal.changes import Change, Edit
from merkwerk.search.index import free_position
from merkwerk.storage.writes import Append, Write
from merkwerk.stores.graph import records
from merkwerk.stores.graph.file import PendingChange
from merkwerk.stores.graph.mirror import Mirror, read_extra, stored_extra
from merkwerk.stores.graph.names import close_names, long_form
from merkwerk.stores.graph.records import ENTITY, OBSERVATION, RELATION, Entity, Relation, Triple
from merkwerk.stores.graph.withheld import echoed
from merkwerk.stores.protocol import Editor, changed_since
from merkwerk.text import caseless, listed, quoted

if TYPE_CHECKING:
    from merkwerk.stores.graph.store import GraphStore


class GraphEditor(Editor):
    store: "GraphStore"

    def __init__(
        self, store: "GraphStore", change: Change | None, caller: Caller | None = None
    ) -> None:
        super().__init__(store, change, caller)
        self.mirror, self._database = store.mirror(), store.database

    def add(self, text: str, about: str, entity_type: str | None = None) -> tuple[str, bool]:
        """Store an observation, on a new entity if need be. Returns its ref and if it is new."""
        name = self.guard.admit_line("about", about)
        head = self.mirror.head(about) or self.mirror.head_like(name)
        entity_type = entity_type and self.guard.admit_line("type", entity_type)
        if head and entity_type and caseless(entity_type) != caseless(head.text):
            self.notices.append(f"{quoted(head.about)} exists and stays a {quoted(head.text)}.")
        if not head and (whole := long_form(self.mirror, name)):
            self.notices.append(
                f"Made the new entity {quoted(name)}. If you meant {quoted(whole)}, undo this "
                "change and send that name as about."
            )
        elif not head and (close := close_names(self.mirror, name)):
            self.notices.append(
                f"Made the new entity {quoted(name)}, beside {listed([*map(quoted, close)])}."
            )
        new = Entity(name, entity_type or records.NEW_ENTITY_TYPE)
        entity = Entity(head.about, head.text) if head else new
        return records.observation_ref(entity.name, text), self.change_text(entity, None, text)

    def change_text(self, entity: Entity, before: str | None, after: str | None) -> bool:
        """Add, replace or remove an observation. Returns whether that changed anything."""
        return self.apply(records.change_observation(entity, before, after))

    def revise(self, item: Item, text: str | None) -> str:
        text = None if text is None else self.guard.admit_line("new_text", text)
        entity = Entity(item.about, self.head(item.about).text)
        self.apply_all([records.change_observation(entity, item.text, text)], checked=True)
        return records.observation_ref(item.about, text or "")

    def head(self, name: str) -> Item:
        """The entity's own item. The caller has seen it, so its absence is a conflict."""
        if not (head := self.mirror.head(name)):
            raise changed_since(f"The entity {echoed(name)}")
        return head

    def check(self, edit: Edit) -> None:
        mirror, name = self.mirror, edit.about
        if edit.kind == OBSERVATION:
            self.head(name)
            super().check(edit)
        elif edit.kind == RELATION:
            position = mirror.relation_position(records.relation_of(edit).triple)
            if edit.before is not None and position is None:
                raise changed_since(f"The relation {quoted(edit.before)} of {quoted(name)}")
        elif edit.before is None:
            if "moved" in edit.detail and mirror.head(name):
                message = f"Another entity is now named {quoted(name)}. Rename it first."
                raise Conflict(message, "name-taken")
        elif self.head(name).text != edit.before:
            raise changed_since(f"The entity {quoted(name)}")
        elif edit.after is None and "moved" in edit.detail:
            # What it has gained under this name would stay behind as a second entity.
            texts = mirror.entity(self.head(name)).observations
            if texts or len(mirror.relations_touching([name])) > edit.detail["moved"]:
                raise changed_since(f"The entity {quoted(name)}")

    def writes(self) -> Iterator[Write]:
        if self.change and self.edits:
            self.store.file.require_writable()
            line = PendingChange(self.change, self.edits).as_line()
            yield Append(self.store.file.pending, line, like=self.store.path)

    def finish(self) -> None:
        if self.change_id:
            self.store.state.last_change = self.change_id
            self.store.save(changed=True)

    def apply(self, edit: Edit) -> bool:
        """Whether the edit changed anything."""
        count = len(self.edits)
        if edit.kind == ENTITY:
            self._edit_entity(edit)
        elif edit.kind == OBSERVATION:
            self._edit_observation(edit)
        else:
            self._edit_relation(edit)
        return len(self.edits) > count

    def set_relations(self, relations: Iterable[Relation]) -> None:
        self._database.execute("DELETE FROM relations WHERE graph = ?", self.mirror.graph)
        self._insert_relations(enumerate(relations))

    def _edit_entity(self, edit: Edit) -> None:
        head = self.mirror.head(edit.about)
        if head is None:
            if edit.after is not None:
                self._add_entity(replace(edit, before=None), edit.after)
        elif edit.after is None:
            if not self.mirror.entity(head).observations:
                previous = self.mirror.index.previous(head)
                detail = {k: v for k, v in edit.detail.items() if k == "moved"}
                detail |= {"follows": previous and previous.about, "was": head.origin}
                detail |= records.with_extra(read_extra(head.detail))
                self.writer.remove(head)
                self.edits.append(Edit(edit.kind, edit.about, head.text, None, detail))
        elif edit.before is not None and head.text != edit.after:
            self.writer.rewrite(head, edit.after, head.detail)
            self.edits.append(replace(edit, before=head.text))

    def _add_entity(self, edit: Edit, entity_type: str) -> Item:
        follows = edit.detail.get("follows")
        previous = None if follows is None else self.mirror.head(follows)
        shelf = self.mirror.entity_shelf.id
        after = _previous(edit, previous.position if previous else None)
        position = self.mirror.index.free_position(shelf, 0, after)
        head = Item(shelf, 0, position, records.entity_ref(edit.about), edit.about, entity_type)
        head.detail = stored_extra(edit.detail.get("extra", {}))
        self.edits.append(edit)
        return self.writer.add(self.stamped(head, edit.now))

    def _edit_observation(self, edit: Edit) -> None:
        name, mirror = edit.about, self.mirror
        old = None if edit.before is None else mirror.observation(name, edit.before)
        text = edit.after
        if text is not None and mirror.observation(name, text):
            if text == edit.before:
                return
            text = None
        detail = edit.detail
        if old:
            previous = mirror.index.previous(old)
            detail = detail | {"follows": previous and previous.ref, "was": old.origin}
            self.writer.remove(old)
        if text is not None:
            parent, position = (old.parent, old.position) if old else self._place_observation(edit)
            shelf = mirror.observation_shelf.id
            item = Item(shelf, parent, position, records.observation_ref(name, text), name, text)
            self.writer.add(self.stamped(item, edit.now))
        if old or text is not None:
            self.edits.append(Edit(edit.kind, name, old.text if old else None, text, detail))

    def _place_observation(self, edit: Edit) -> tuple[int, int]:
        entity_type, shelf = edit.detail["type"], self.mirror.observation_shelf
        creation = Edit(ENTITY, edit.about, None, entity_type)
        head = self.mirror.head(edit.about) or self._add_entity(creation, entity_type)
        follows = edit.detail.get("follows")
        found = self.mirror.index.with_ref(follows, [shelf]) if follows else []
        previous = next((item.position for item in found if item.parent == head.id), None)
        position = self.mirror.index.free_position(shelf.id, head.id, _previous(edit, previous))
        return head.id, position

    def _edit_relation(self, edit: Edit) -> None:
        relation, mirror = records.relation_of(edit), self.mirror
        position = mirror.relation_position(relation.triple)
        if position is None and edit.after is not None:
            follows = edit.detail.get("follows")
            previous = mirror.relation_position(follows) if follows else None
            rows, key = "relations WHERE graph = ?", (mirror.graph,)
            position = free_position(self._database, rows, key, _previous(edit, previous))
            self._insert_relations([(position, relation)])
            self.edits.append(edit)
        elif position is not None and edit.after is None:
            stored, before = mirror.relation_up_to(position), mirror.relation_up_to(position - 1)
            detail = {"to": relation.target, "follows": before and before.triple}
            detail |= records.with_extra(stored.extra if stored else {})
            self._database.execute(
                "DELETE FROM relations WHERE graph = ? AND position = ?", mirror.graph, position
            )
            self.edits.append(replace(edit, detail=detail))

    def _insert_relations(self, placed: Iterable[tuple[int, Relation]]) -> None:
        self._database.execute_many(
            "INSERT INTO relations (graph, position, source, target, type, extra)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            ((self.mirror.graph, n, *r.triple, stored_extra(r.extra)) for n, r in placed),
        )


def _previous(edit: Edit, position: int | None) -> int | None:
    """The position that an addition follows: -1 for the start, None for the end."""
    return -1 if edit.detail.get("follows", "") is None else position


def follow(editor: GraphEditor, entities: Iterable[Entity], relations: list[Relation]) -> None:
    """Make the mirror hold these records in this order. The editor collects the difference."""
    mirror = editor.mirror
    unseen = {head.about: head for head in mirror.heads()}
    names = []
    for entity in entities:
        names.append(entity.name)
        if head := unseen.pop(entity.name, None):
            known = mirror.entity(head)
            if read_extra(head.detail) != entity.extra:
                editor.writer.rewrite(head, head.text, stored_extra(entity.extra))
            if known != entity:
                editor.apply_all(_difference(known, entity))
                items = mirror.index.under(mirror.observation_shelf.id, head.id)
                _order(mirror, {item.text: item for item in items}, entity.observations)
        else:
            editor.apply_all(records.add_entity(entity))
    for head in reversed(unseen.values()):
        editor.apply_all(records.remove_entity(mirror.entity(head)))
    _order(mirror, {head.about: head for head in mirror.heads()}, names)
    _follow_relations(editor, relations)


def _order(mirror: Mirror, items: dict[str, Item], wanted: Sequence[str]) -> None:
    if list(items) != wanted:
        mirror.index.set_positions(enumerate(items[key] for key in wanted))


def _difference(known: Entity, entity: Entity) -> Iterator[Edit]:
    if known.entity_type != entity.entity_type:
        yield Edit(ENTITY, entity.name, known.entity_type, entity.entity_type)
    old, new = set(known.observations), set(entity.observations)
    removed = [text for text in known.observations if text not in new]
    added = [text for text in entity.observations if text not in old]
    if len(removed) == len(added) == 1:  # a correction reads better as one edit
        yield records.change_observation(entity, removed[0], added[0])
        return
    yield from (records.change_observation(entity, text, None) for text in reversed(removed))
    yield from (records.change_observation(entity, None, text) for text in added)


def _follow_relations(editor: GraphEditor, relations: list[Relation]) -> None:
    known = editor.mirror.relations()
    if known == relations and [r.extra for r in known] == [r.extra for r in relations]:
        return
    old, new = {r.triple for r in known}, {r.triple for r in relations}
    editor.apply_all(records.remove_relation(r) for r in reversed(known) if r.triple not in new)
    editor.apply_all(records.add_relation(r) for r in relations if r.triple not in old)
    editor.set_relations(relations)


def rename(editor: GraphEditor, entity: Entity, name: str) -> None:
    """The name must be free. Withheld text is not in the mirror, so it stays on the old line."""
    _replace_entity(editor, entity, replace(entity, name=name))
    _repoint(editor, entity.name, name, drop_between=False)


def merge(editor: GraphEditor, duplicate: Entity, kept: Entity) -> None:
    """Where the two differ in type or in an extra key, the one that is kept wins."""
    if gained := {key: value for key, value in duplicate.extra.items() if key not in kept.extra}:
        # No edit changes the keys of a record that exists.
        _replace_entity(editor, kept, replace(kept, extra=kept.extra | gained))
    removed = _remove(editor, duplicate)
    for text in duplicate.observations:
        editor.apply(_moved(records.change_observation(kept, None, text), removed))
    _repoint(editor, duplicate.name, kept.name, drop_between=True)


def replace_relations(editor: GraphEditor, pairs: list[tuple[Relation, Relation | None]]) -> None:
    """Put each new relation in the place of the old one. The old ones must exist, in file order."""
    # All removals first: additions then find their places free, and nothing has to move.
    before: dict[Triple, Triple | None] = {}
    for old, _ in reversed(pairs):
        editor.apply(records.remove_relation(old))
        before[old.triple] = editor.edits[-1].detail["follows"]
    stands_in: dict[Triple | None, Triple | None] = {}
    for old, new in pairs:
        previous = stands_in.get(before[old.triple], before[old.triple])
        added = new and editor.apply(_placed(records.add_relation(new), previous))
        stands_in[old.triple] = new.triple if new and added else previous


def _remove(editor: GraphEditor, entity: Entity) -> dict[tuple[str, str | None], Edit]:
    """Returns the edits by their kind and text."""
    count = len(editor.edits)
    *observations, head = records.remove_entity(entity)
    head.detail["moved"] = len(editor.mirror.relations_touching([entity.name]))
    editor.apply_all([*observations, head])
    return {(edit.kind, edit.before): edit for edit in editor.edits[count:]}


def _moved(edit: Edit, removed: dict[tuple[str, str | None], Edit]) -> Edit:
    """The addition with the author and date that its text had before."""
    return replace(edit, detail=edit.detail | {"now": removed[edit.kind, edit.after].was})


def _replace_entity(editor: GraphEditor, old: Entity, new: Entity) -> None:
    removed = _remove(editor, old)
    head, *observations = (_moved(edit, removed) for edit in records.add_entity(new))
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
