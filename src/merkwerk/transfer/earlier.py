"""What earlier imports brought, so that what the user removed since does not come back."""

from merkwerk.journal.journal import Journal
from merkwerk.text import composed

ACTION = "import"


class EarlierImports:
    """Read from the journal, so a purge erases it too."""

    def __init__(self, journal: Journal) -> None:
        entries, undone = journal.standing(ACTION)
        self._edits: dict[bool, dict[tuple[str, ...], str]] = {False: {}, True: {}}
        for entry in entries:
            for placed in entry.edits:
                edit, own = placed.edit, self._edits[entry.change.id in undone]
                if edit.before is None:
                    own[_key(placed.place, edit.about)] = entry.change.id
                    own[_key(placed.place, edit.about, edit.after, edit.detail.get("to"))] = (
                        entry.change.id
                    )

    def brought(
        self, place: str, about: str, text: str | None = None, to: str | None = None
    ) -> str | None:
        """The change that brought it. Without a text, anything about that will do."""
        return self._edits[False].get(
            _key(place, about) if text is None else _key(place, about, text, to)
        )

    def took_back(self, place: str, about: str) -> bool:
        """Whether every import of it was undone, which leaves a note's file as rejected."""
        return _key(place, about) in self._edits[True] and not self.brought(place, about)


def _key(*texts: str | None) -> tuple[str, ...]:
    return tuple(composed(text or "") for text in texts)
