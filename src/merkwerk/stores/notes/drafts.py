"""From what a caller sent to a note that may be saved."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from merkwerk.caller import EVERYONE
from merkwerk.guard import Guard, require_text
from merkwerk.stores.notes import format as note_format
from merkwerk.stores.notes import values
from merkwerk.stores.notes.records import Note
from merkwerk.text import utf16_start

_MOST_LINKS = 64


@dataclass(frozen=True)
class Draft:
    title: str
    body: str
    kind: str = "note"
    scope: str = "project"
    targets: Sequence[str] = (EVERYONE,)
    tags: Sequence[str] = ()
    links: Sequence[str] = ()

    def admit(self, harness: str, now: str) -> tuple[Note, list[str]]:
        """The new note, and what its author should be told."""
        if self._is_huge():  # the guard would read all of it, only for the size to be refused
            require_text("title", self.title)
            require_text("body", self.body)
            self._note(harness, now)
        guard = Guard(refuse_hidden=True)
        lists = {"targetHarnesses": self.targets, "tags": self.tags, "links": self.links}
        texts = {
            f"{name}[{n}]": text for name, held in lists.items() for n, text in enumerate(held)
        }
        texts.update(title=values.trim(self.title), body=values.trim(self.body), source=harness)
        for field, text in texts.items():
            guard.admit(field, text)
        note = self._note(harness, now)
        # What only shows in the whole file would be withheld as soon as it is read back.
        Guard().admit("The note", note_format.dump(note).decode())
        return note, guard.notices

    def _is_huge(self) -> bool:
        lists = (self.targets, self.tags, self.links)
        texts = itertools.chain((self.title, self.body), *lists)
        return any(len(held) > _MOST_LINKS for held in lists) or any(
            len(str(text)) > values.MOST_BODY_BYTES for text in texts
        )

    def _note(self, harness: str, now: str) -> Note:
        return Note(
            id=values.new_id(now),
            title=values.title(self.title),
            kind=values.one_of("kind", self.kind, values.KINDS),
            scope=values.one_of("scope", self.scope, values.SCOPES),
            status=values.ACTIVE,
            source_harness=values.slug("The source harness", harness),
            target_harnesses=values.distinct("targetHarnesses", self.targets, values.slug, 1, 32),
            tags=values.distinct("tags", self.tags, values.tag, 0, 32),
            links=values.distinct("links", self.links, values.note_id, 0, _MOST_LINKS),
            created_at=now,
            updated_at=now,
            body=values.body(self.body),
        )


def draft_from(note: Note) -> Draft:
    """A draft of the same note. A title written by hand is cut to what a save allows."""
    title = utf16_start(note.title, values.MOST_TITLE_UNITS)
    return Draft(
        title, note.body, note.kind, note.scope, note.target_harnesses, note.tags, note.links
    )
