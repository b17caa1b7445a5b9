"""A person's corrections to the graph. Each is one change, and nothing is skipped in silence."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from merkwerk.errors import BadInput, Conflict
from merkwerk.guard import Guard
from merkwerk.items import Item
from merkwerk.journal.changes import Change, Edit
from merkwerk.memory import Memory
from merkwerk.memory.writing import NEW_ENTITY_TYPE
from merkwerk.storage.database import operation
from merkwerk.stores.graph import edits, reshaping
from merkwerk.stores.graph.editor import Editor
from merkwerk.stores.graph.records import Entity, Relation, Triple


class Blank(BadInput):
    """A field was left empty."""


class Taken(Conflict):
    """Another entity has the name."""


class Gone(Conflict):
    """What was to be changed is no longer there."""


class NoPartner(BadInput):
    """There is no other entity of that name to merge with."""


@dataclass
class Correction:
    """One correction. Afterwards it holds what the reply must say."""

    memory: Memory
    name: str
    """The entity's name, which a rename or a merge changes."""
    change: str | None = None
    notices: list[str] = field(default_factory=list)
    _guard: Guard = field(default_factory=Guard)

    def __post_init__(self) -> None:
        self.database = self.memory.database

    @operation
    def create(self, entity_type: str, text: str) -> None:
        with self._editing("create_entities") as editor:
            # Relations that already name it must go on doing so, to the last space.
            named = editor.mirror.relations_touching([self.name])
            name = self._guard.admit("name", self.name) if named else self._admit("name", self.name)
            self.name = self._free(editor, name)
            kind = self._admit("type", entity_type.strip() or NEW_ENTITY_TYPE)
            texts = [self._admit("text", text)] if text.strip() else []
            editor.apply_all(edits.add_entity(Entity(self.name, kind, texts)))

    @operation
    def delete(self) -> None:
        with self._editing("delete_entities") as editor:
            mirror = editor.mirror
            entity = mirror.entity(self._head(editor))
            editor.apply_all(
                map(edits.remove_relation, mirror.relations_touching([self.name])[::-1])
            )
            editor.apply_all(edits.remove_entity(entity))

    @operation
    def set_type(self, entity_type: str) -> None:
        with self._editing("retype") as editor:
            before, after = self._head(editor).text, self._admit("type", entity_type)
            editor.apply(Edit(edits.ENTITY, self.name, before, after))

    @operation
    def rename(self, new_name: str) -> None:
        with self._editing("rename") as editor:
            head = self._head(editor)
            if (name := self._admit("name", new_name)) != self.name:
                reshaping.rename(editor, editor.mirror.entity(head), self._free(editor, name))
        self.name = name

    @operation
    def merge_into(self, other: str) -> None:
        with self._editing("merge") as editor:
            mirror, head = editor.mirror, self._head(editor)
            if other == self.name or not (kept := mirror.head(other)):
                raise NoPartner("No other entity has that name. Pick one that exists.")
            reshaping.merge(editor, mirror.entity(head), mirror.entity(kept))
        self.name = other

    @operation
    def add_observation(self, text: str) -> None:
        with self._editing("add_observations") as editor:
            entity = Entity(self.name, self._head(editor).text)
            editor.apply(edits.change_observation(entity, None, self._admit("text", text)))

    @operation
    def change_observation(self, ref: str, text: str | None) -> None:
        """Without a text, delete it."""
        with self._editing("delete_observations" if text is None else "revise") as editor:
            mirror, head = editor.mirror, self._head(editor)
            found = mirror.index.with_ref(ref, [mirror.observation_shelf])
            if not (old := next((item for item in found if item.parent == head.id), None)):
                raise Gone("That observation has been changed or removed. Look at it again.")
            after = None if text is None else self._admit("text", text)
            editor.apply(edits.change_observation(Entity(self.name, head.text), old.text, after))

    @operation
    def add_relation(self, triple: Triple) -> None:
        with self._editing("create_relations") as editor:
            editor.apply(edits.add_relation(Relation(*self._admit_triple(triple, [self.name]))))

    @operation
    def change_relation(self, before: Triple, after: Triple | None) -> None:
        """Without a new form, delete it."""
        with self._editing("delete_relations" if after is None else "revise") as editor:
            position = editor.mirror.relation_position(before)
            if position is None or not (old := editor.mirror.relation_up_to(position)):
                raise Gone("That relation has been changed or removed. Look at it again.")
            if after is None:
                editor.apply(edits.remove_relation(old))
            elif (after := self._admit_triple(after, list(before))) != before:
                new = replace(old, source=after[0], target=after[1], relation_type=after[2])
                reshaping.replace_relations(editor, [(old, new)])

    @contextlib.contextmanager
    def _editing(self, action: str) -> Iterator[Editor]:
        caller, store = self.memory.caller, self.memory.home.graph
        caller.require_write()
        with store.editing(Change(caller.name, action)) as editor:
            yield editor
        self.change = editor.change.id if editor.edits else None
        self.notices = self._guard.notices + store.take_notices()

    def _head(self, editor: Editor) -> Item:
        if not (head := editor.mirror.head(self.name)):
            raise Gone("That entity has been renamed or removed. Look for it in the list.")
        return head

    def _free(self, editor: Editor, name: str) -> str:
        if editor.mirror.head(name):
            raise Taken("Another entity has that name. Pick another, or merge the two.")
        return name

    def _admit(self, label: str, text: str) -> str:
        if not (clean := self._guard.admit(label, text).strip()):
            raise Blank(f"{label} is empty. Fill it in.")
        return clean

    def _admit_triple(self, triple: Triple, stored: list[str]) -> Triple:
        """Parts that are stored already stay as they are, with any spaces around them."""
        source, target, kind = (
            self._guard.admit(label, part) if part in stored else self._admit(label, part)
            for label, part in zip(("from", "to", "relation"), triple, strict=True)
        )
        return source, target, kind
