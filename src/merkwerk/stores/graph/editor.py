"""Changing the mirror, and noting exactly what changed."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from merkwerk.items import Item
from merkwerk.journal.changes import Change, Edit
from merkwerk.search import loading
from merkwerk.search.index import Writer
from merkwerk.stores.graph import edits
from merkwerk.stores.graph.mirror import Mirror, read_extra
from merkwerk.stores.graph.records import Entity, Relation, entity_ref, observation_ref

# An insertion moves what follows this far away, so that a run of insertions moves it once.
_GAP = 1 << 20
_ITEMS = "items", "shelf = ? AND parent = ?"
_RELATIONS = "relations", "graph = ?"


def stored_extra(extra: dict[str, Any]) -> str | None:
    return json.dumps(extra, ensure_ascii=False) if extra else None


class Editor:
    def __init__(self, mirror: Mirror, writer: Writer, change: Change) -> None:
        self.mirror = mirror
        self.change = change
        self.edits: list[Edit] = []
        """Those that had an effect, with all that an undo needs."""
        self._writer = writer
        self._database = mirror.database

    def apply(self, edit: Edit) -> bool:
        """Whether the edit changed anything."""
        count = len(self.edits)
        if edit.kind == edits.ENTITY:
            self._edit_entity(edit)
        elif edit.kind == edits.OBSERVATION:
            self._edit_observation(edit)
        else:
            self._edit_relation(edit)
        return len(self.edits) > count

    def apply_all(self, wanted: Iterable[Edit]) -> None:
        for edit in wanted:
            self.apply(edit)

    def load(self, entities: Iterable[Entity], relations: Iterable[Relation]) -> None:
        """Fill an empty mirror. That is no change: nobody knows when these were written."""
        heads, observations = self.mirror.entity_shelf.id, self.mirror.observation_shelf.id
        ids = loading.free_ids(self._database)

        def items() -> Iterator[Item]:
            for position, entity in enumerate(entities):
                name, parent = entity.name, next(ids)
                head = Item(heads, 0, position, entity_ref(name), name, entity.entity_type)
                head.id, head.detail = parent, stored_extra(entity.extra)
                yield head
                for number, text in enumerate(entity.observations):
                    ref = observation_ref(name, text)
                    yield Item(observations, parent, number, ref, name, text, id=next(ids))

        loading.load(self._database, items())
        self.set_relations(relations)

    def set_relations(self, relations: Iterable[Relation]) -> None:
        self._database.execute("DELETE FROM relations WHERE graph = ?", self.mirror.graph)
        self._insert_relations(enumerate(relations))

    def set_extra(self, head: Item, extra: dict[str, Any]) -> None:
        self._writer.rewrite(head, head.text, stored_extra(extra))

    def set_order(self, items: Iterable[Item]) -> None:
        self._database.execute_many(
            "UPDATE items SET position = ? WHERE id = ?",
            [(position, item.id) for position, item in enumerate(items)],
        )

    def _edit_entity(self, edit: Edit) -> None:
        head = self.mirror.head(edit.about)
        if head is None:
            if edit.after is not None:
                self._add_entity(replace(edit, before=None), edit.after)
        elif edit.after is None:
            if not self.mirror.entity(head).observations:
                previous = self.mirror.index.previous(head)
                detail = {"follows": previous and previous.about}
                detail |= edits.with_extra(read_extra(head.detail))
                self._writer.remove(head)
                self.edits.append(Edit(edit.kind, edit.about, head.text, None, detail))
        elif edit.before is not None and head.text != edit.after:
            self._writer.rewrite(head, edit.after, head.detail)
            self.edits.append(replace(edit, before=head.text))

    def _add_entity(self, edit: Edit, entity_type: str) -> Item:
        follows = edit.detail.get("follows")
        previous = None if follows is None else self.mirror.head(follows)
        shelf = self.mirror.entity_shelf.id
        position = self._make_room(
            _ITEMS, (shelf, 0), edit, previous.position if previous else None
        )
        head = Item(shelf, 0, position, entity_ref(edit.about), edit.about, entity_type)
        head.detail = stored_extra(edit.detail.get("extra", {}))
        self.edits.append(edit)
        return self._add_item(head)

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
            detail = detail | {"follows": previous and previous.ref}
            self._writer.remove(old)
        if text is not None:
            parent, position = (old.parent, old.position) if old else self._place_observation(edit)
            shelf = mirror.observation_shelf.id
            self._add_item(Item(shelf, parent, position, observation_ref(name, text), name, text))
        if old or text is not None:
            self.edits.append(Edit(edit.kind, name, old.text if old else None, text, detail))

    def _place_observation(self, edit: Edit) -> tuple[int, int]:
        entity_type, shelf = edit.detail["type"], self.mirror.observation_shelf
        head = self.mirror.head(edit.about) or self._add_entity(
            Edit(edits.ENTITY, edit.about, None, entity_type), entity_type
        )
        follows = edit.detail.get("follows")
        found = self.mirror.index.with_ref(follows, [shelf]) if follows else []
        previous = next((item.position for item in found if item.parent == head.id), None)
        return head.id, self._make_room(_ITEMS, (shelf.id, head.id), edit, previous)

    def _edit_relation(self, edit: Edit) -> None:
        relation, mirror = edits.relation_of(edit), self.mirror
        position = mirror.relation_position(relation.triple)
        if position is None and edit.after is not None:
            follows = edit.detail.get("follows")
            previous = mirror.relation_position(follows) if follows else None
            position = self._make_room(_RELATIONS, (mirror.graph,), edit, previous)
            self._insert_relations([(position, relation)])
            self.edits.append(edit)
        elif position is not None and edit.after is None:
            stored, before = mirror.relation_up_to(position), mirror.relation_up_to(position - 1)
            detail = {"to": relation.target, "follows": before and before.triple}
            detail |= edits.with_extra(stored.extra if stored else {})
            self._database.execute(
                "DELETE FROM relations WHERE graph = ? AND position = ?", mirror.graph, position
            )
            self.edits.append(replace(edit, detail=detail))

    def _add_item(self, item: Item) -> Item:
        item.date, item.by = self.change.at, self.change.by
        return self._writer.add(item)

    def _insert_relations(self, placed: Iterable[tuple[int, Relation]]) -> None:
        self._database.execute_many(
            "INSERT INTO relations (graph, position, source, target, type, extra)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            ((self.mirror.graph, n, *r.triple, stored_extra(r.extra)) for n, r in placed),
        )

    def _make_room(
        self, rows: tuple[str, str], key: tuple[int, ...], edit: Edit, previous: int | None
    ) -> int:
        """A free position for an addition, given the position of the record that it follows."""
        table, where = rows
        if edit.detail.get("follows", "") is None:
            previous = -1
        if previous is None:
            last = self._database.value(f"SELECT max(position) FROM {table} WHERE {where}", *key)
            return 0 if last is None else int(last) + 1
        taken = f"SELECT 1 FROM {table} WHERE {where} AND position = ?"
        if self._database.value(taken, *key, previous + 1):
            self._database.execute(
                f"UPDATE {table} SET position = position + {_GAP} WHERE {where} AND position > ?",
                *(*key, previous),
            )
        return previous + 1
