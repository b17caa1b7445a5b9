"""What an import has read, and what it reports."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from merkwerk.guard import redact, secret_in, takeover_in, without_hidden
from merkwerk.stores.graph.records import Entity, Relation
from merkwerk.stores.notes.records import Note
from merkwerk.stores.profile.document import Target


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
class Incoming:
    """All that it holds has passed the guard."""

    report: Report
    scope: str
    """For notes that bring none."""
    entities: list[Entity] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    profile: dict[Target, str] = field(default_factory=dict)
    notes: list[IncomingNote] = field(default_factory=list)
    keeps_twins: bool = False
    """Whether its own entities stay apart when their names differ only in Unicode form."""


def printable(name: str) -> str:
    """A file's name need not be valid text, and may hold a secret too."""
    return without_hidden(redact(name.encode(errors="replace").decode()))
