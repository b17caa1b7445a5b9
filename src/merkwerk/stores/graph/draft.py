"""An entity of a graph file while it is being changed."""

from typing import Any

from merkwerk.guard import secret_in, without_hidden
from merkwerk.journal.changes import Edit
from merkwerk.stores.graph import dialects
from merkwerk.stores.graph.records import Entity, observation_ref


def follows(edit: Edit) -> list[Any]:
    return [edit.detail["follows"]] if "follows" in edit.detail else []


class Draft:
    """An entity that is being changed. It stays parsed, so many edits cost no more than one."""

    def __init__(self, entity: Entity) -> None:
        self.entity = entity
        self._stored: list[str] = []
        self.texts: dict[str, list[str]] = {}
        """Each text as it is shown, with the forms in which it is stored."""
        self._extend(entity)

    def merge(self, other: Entity) -> None:
        if self.entity.entity_type == dialects.UNKNOWN_TYPE:
            self.entity.entity_type = other.entity_type
        self.entity.extra = other.extra | self.entity.extra
        self._extend(other)

    def apply(self, edit: Edit) -> None:
        place = None
        for form in self.texts.pop(edit.before, ()) if edit.before is not None else ():
            last = len(self._stored) - 1
            place = last if self._stored[last] == form else self._stored.index(form)
            del self._stored[place]
        if edit.after is not None and edit.after not in self.texts:
            self._stored.insert(self._place_for(edit) if place is None else place, edit.after)
            self.texts[edit.after] = [edit.after]

    def shows_text(self) -> bool:
        """Whether it has an observation that is not withheld."""
        return not all(map(secret_in, self._stored))

    def finish(self) -> Entity:
        self.entity.observations = self._stored
        return self.entity

    def _extend(self, entity: Entity) -> None:
        for text in entity.observations:
            forms = self.texts.setdefault(without_hidden(text), [])
            if text not in forms:
                forms.append(text)
                self._stored.append(text)

    def _place_for(self, edit: Edit) -> int:
        for ref in follows(edit):
            if ref is None:
                return 0
            for text in reversed(self.texts):  # an undo restores in order: mostly the newest
                if observation_ref(edit.about, text) == ref:
                    return self._stored.index(self.texts[text][-1]) + 1
        return len(self._stored)
