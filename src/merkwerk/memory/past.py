"""The memory as it stood at some moment: today's items with the later edits taken back."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from merkwerk.items import Item, make_ref
from merkwerk.journal import queries
from merkwerk.journal.queries import Placed
from merkwerk.memory.stores import PINNED, View
from merkwerk.search.index import Index, Writer
from merkwerk.stores.graph.edits import OBSERVATION
from merkwerk.stores.graph.records import observation_ref
from merkwerk.stores.notes.indexing import items_of
from merkwerk.stores.notes.records import Note


@contextlib.contextmanager
def rewound(view: View, moment: str) -> Iterator[None]:
    """Inside the block the index shows the past, so the same ranking answers. Nothing is kept."""
    index = view.notes.index
    with index.database.trial():
        edits = queries.edits_after(index.database, list(view.places), moment)
        with index.writer() as writer:
            _rewind_texts(index, writer, [placed for placed in edits if placed.source != "notes"])
            _rewind_notes(view, writer, [placed for placed in edits if placed.source == "notes"])
        with index.writer() as writer:
            # Notes carry their own date, which reaches back further than history does.
            for item in index.dated_after(moment, view.notes.shelves()):
                writer.remove(item)
        yield


def _rewind_texts(index: Index, writer: Writer, edits: list[Placed]) -> None:
    """The first edit that names a text tells whether it was there before."""
    first: dict[tuple[str, str], tuple[Placed, str | None]] = {}
    for placed in edits:
        edit = placed.edit
        if placed.source == "graph" and edit.kind != OBSERVATION:
            continue
        for text in filter(None, (edit.before, edit.after)):
            first.setdefault(
                (placed.place, _ref(placed, text)), (placed, text if text == edit.before else None)
            )
    for (place, ref), (placed, earlier) in first.items():
        source, edit = placed.source, placed.edit
        kind = (
            OBSERVATION if source == "graph" else PINNED if edit.detail["was_pinned"] else "block"
        )
        shelf = index.make_shelf(source, place, kind)
        present = index.with_ref(ref, index.shelves(source, place))
        for item in present:
            writer.remove(item)
        if earlier is not None:
            position = edit.detail.get("numbers", [0])[0] or 0
            item = present[0] if present else Item(shelf, 0, position, ref, edit.about, earlier)
            writer.add(replace(item, shelf=shelf, date=None, by=None))


def _ref(placed: Placed, text: str) -> str:
    if placed.source == "graph":
        return observation_ref(placed.edit.about, text)
    return make_ref(placed.source[0], text)


def _rewind_notes(view: View, writer: Writer, edits: list[Placed]) -> None:
    index, first = view.notes.index, {(p.place, p.edit.about): p.edit for p in reversed(edits)}
    for (place, note_id), edit in first.items():
        for item in index.with_ref(note_id, index.shelves("notes", place)):
            writer.remove(item)
        if edit.before is not None:
            note = Note.of(edit.detail["was"], edit.before)
            for item in items_of(
                note, index.make_shelf("notes", place, note.kind, note.readers), 0
            ):
                writer.add(item)
