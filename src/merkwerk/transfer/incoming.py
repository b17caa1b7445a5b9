"""What an import has read, what earlier ones have brought, and what it reports."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from merkwerk.guard import redact, secret_in, takeover_in, without_hidden
from merkwerk.journal.journal import Journal
from merkwerk.stores.graph.records import Entity, Relation
from merkwerk.stores.notes.records import Note
from merkwerk.stores.profile.document import Target
from merkwerk.stores.sighting import Known
from merkwerk.text import composed

_MOST_PREVIEWED = 50


@dataclass(frozen=True)
class Remark:
    where: str
    reason: str


@dataclass
class Report:
    format: str = ""
    dry_run: bool = False
    change: str | None = None
    added: Counter[str] = field(default_factory=Counter)
    known: int = 0
    """Items that are here already, or that an earlier import brought and were removed since."""
    skipped: list[Remark] = field(default_factory=list)
    notices: list[Remark] = field(default_factory=list)
    first_texts: list[str] = field(default_factory=list)
    """Of what was added, for a preview."""

    def add(self, kind: str, text: str | None) -> None:
        self.added[kind] += 1
        if text and len(self.first_texts) < _MOST_PREVIEWED:
            self.first_texts.append(text)

    def skip(self, where: str, reason: str) -> None:
        self.skipped.append(Remark(printable(where), reason))

    def tell(self, where: str, reason: str) -> None:
        self.notices.append(Remark(printable(where), reason))

    def cleaned(self, where: str, text: str, flag: bool = True) -> str:
        """The text as the guard lets it in."""
        if kind := secret_in(text):
            self.tell(where, f"A secret ({kind}) was redacted.")
            text = redact(text)
        if (clean := without_hidden(text)) != text:
            self.tell(where, "Hidden text was removed.")
        if flag and takeover_in(clean):
            self.tell(where, "Flagged for review: it reads like an attempt to take over.")
        return clean

    def as_json(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "dryRun": self.dry_run,
            "change": self.change,
            "added": dict(self.added),
            "known": self.known,
            "skipped": [asdict(remark) for remark in self.skipped],
            "notices": [asdict(remark) for remark in self.notices],
        }


@dataclass(frozen=True)
class IncomingNote:
    where: str
    note: Note
    released_id: str = ""
    """The id under which the first release would have imported it."""


@dataclass
class EarlierImports:
    """What imports have brought, so that what the user removed since does not come back."""

    _standing: dict[tuple[str, ...], str] = field(default_factory=dict)
    _undone: dict[tuple[str, ...], str] = field(default_factory=dict)

    def read(self, journal: Journal) -> None:
        entries, undone = journal.of_action("import"), journal.undone()
        for entry in entries:
            change = entry.change.id
            own = self._undone if change in undone else self._standing
            for place, edit in ((p.place, p.edit) for p in entry.edits if p.edit.before is None):
                own[_key(place, edit.about)] = change
                own[_key(place, edit.about, edit.after, edit.detail.get("to"))] = change

    def brought(
        self, place: str, about: str, text: str | None = None, to: str | None = None
    ) -> str | None:
        """The change that brought it. Without a text, anything about that will do."""
        rest = () if text is None else (text, to)
        return self._standing.get(_key(place, about, *rest))

    def took_back(self, place: str, about: str) -> bool:
        """Whether every import of it was undone, which leaves a note's file as rejected."""
        return _key(place, about) in self._undone and not self.brought(place, about)


def _key(*texts: str | None) -> tuple[str, ...]:
    return tuple(composed(text or "") for text in texts)


@dataclass
class Incoming:
    """What an import has read from its source. All of it has passed the guard."""

    report: Report
    scope: str
    """For notes that bring none."""
    entities: list[Entity] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    profile: dict[Target, str] = field(default_factory=dict)
    projects: list[tuple[Known, str]] = field(default_factory=list)
    """The projects of another home, each with the text of its facts."""
    notes: list[IncomingNote] = field(default_factory=list)
    earlier: EarlierImports = field(default_factory=EarlierImports)
    keeps_twins: bool = False
    """Whether its own entities stay apart when their names differ only in Unicode form."""


def printable(name: str) -> str:
    """A file's name need not be valid text, and may hold a secret too."""
    return without_hidden(redact(name.encode(errors="replace").decode()))
