"""Finding the one item that a `match` names."""

from collections.abc import Sequence

from merkwerk.errors import BadInput, NotFound
from merkwerk.guard import require_text, without_hidden
from merkwerk.items import Item
from merkwerk.memory.stores import View
from merkwerk.search import selection
from merkwerk.search.ranking import rank
from merkwerk.stores.notes import values
from merkwerk.stores.notes.mirror import Stored
from merkwerk.stores.notes.operations import find
from merkwerk.text import quoted, spellings

_MOST_CANDIDATES = 5


def matching(view: View, match: str) -> Item | Stored:
    """By ref, or by a text that exactly one block or observation holds. A note by id only."""
    if not (text := without_hidden(require_text("match", match)).strip()):
        raise BadInput("match is empty. Send an item's ref, or a few words that only it holds.")
    index, shelves = view.notes.index, view.shelves()
    if values.ID.fullmatch(text) and view.notes.with_id(text):
        stored = find(view.notes, text)
        if not stored.note.active:
            raise BadInput(f"The note {text} is already {stored.note.status}.")
        return stored
    texts = [shelf for shelf in shelves if shelf.source != "notes"]
    found = index.with_ref(text, texts)
    for form in dict.fromkeys([*spellings(text), text.replace("\n", "\r\n")]):
        found = found or index.containing(form, texts)
    if len(found) == 1:
        return found[0]
    if found:
        raise BadInput(
            f"{len(found)} items hold that text, so nothing was changed. Send the ref of one:"
            + _candidates(view, found)
        )
    close = [hit.item for hit in selection.good(rank(index, shelves, text))]
    advice = f"If you mean one of these, send its ref:{_candidates(view, close)}"
    raise NotFound(
        " ".join(
            [
                "No item has that ref or holds that text, so nothing was changed.",
                *view.notices,
                advice if close else "Find it with recall.",
            ]
        )
    )


def _candidates(view: View, items: Sequence[Item]) -> str:
    return "".join(
        f"\n- {fact.ref} ({fact.source}{f', {quoted(fact.about)}' if fact.about else ''}): "
        + quoted(fact.text, 160)
        for fact in map(view.fact, items[:_MOST_CANDIDATES])
    )
