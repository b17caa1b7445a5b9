"""Correcting notes. A file only ever gets a new status; a new text is a new note."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from merkwerk.errors import BadInput, Conflict
from merkwerk.journal.changes import Edit
from merkwerk.stores.notes import values
from merkwerk.stores.notes.drafts import Draft
from merkwerk.stores.notes.mirror import Mirror, OpenVault, Stored
from merkwerk.stores.notes.records import Note
from merkwerk.stores.notes.store import Editor
from merkwerk.text import utf16_start


def draft_from(note: Note) -> Draft:
    """A file written by hand may hold more than a save allows."""
    title = utf16_start(note.title, values.MOST_TITLE_UNITS)
    tags = list(dict.fromkeys(_usable_tags(note.tags)))[:32]
    return Draft(title, note.body, note.kind, note.scope, note.target_harnesses, tags, note.links)


def supersede(editor: Editor, old: Stored, draft: Draft, harness: str) -> tuple[Note, list[str]]:
    """The successor, and what its author should be told."""
    links = list(dict.fromkeys([*draft.links, old.note.id]))[-64:]
    note, notices = replace(draft, links=links).admit(harness, editor.change.at)
    editor.create(old.location.vault, note)
    editor.set_status(old, values.SUPERSEDED)
    return note, notices


def reverse(editor: Editor, mirror: Mirror, vault: OpenVault, edits: Sequence[Edit]) -> None:
    for edit in reversed(edits):
        stored = next((s for s in mirror.with_id(edit.about) if s.location.vault == vault), None)
        was = edit.detail["was"] and Note.of(edit.detail["was"], edit.before or "")
        if edit.after is None:
            if not stored:
                editor.create(vault, was)
            elif not stored.note.active:
                editor.set_status(stored, values.ACTIVE)
        elif not (stored and stored.note.active and stored.note.body == edit.after):
            raise Conflict(f"The note {edit.about} has been changed since, so nothing was undone.")
        elif edit.before is None:
            editor.set_status(stored, was.status if was else values.REJECTED)
        else:
            supersede(editor, stored, draft_from(was), was.source_harness)


def _usable_tags(tags: Sequence[str]) -> Iterator[str]:
    for tag in tags:
        with contextlib.suppress(BadInput):
            yield values.tag("tag", tag.replace("/", "-").replace(" ", "-"))
