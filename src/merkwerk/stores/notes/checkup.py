"""What is wrong in the vaults."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from merkwerk.guard import takeover_in
from merkwerk.stores.notes import vaults
from merkwerk.stores.notes.mirror import Location, Mirror, Stored
from merkwerk.stores.notes.records import SECRET, SYMLINK, Fault
from merkwerk.stores.protocol import Problem

_MOST_LISTED = 100
_REMEDIES = {
    SECRET: "Remove the secret and replace it where it is used. Until then the note is withheld.",
    SYMLINK: "Put the file or folder itself there.",
}


@dataclass
class Diagnostics:
    faults: list[tuple[Location, Fault]]
    size_bytes: int

    @classmethod
    def of(cls, mirror: Mirror) -> "Diagnostics":
        return cls(list(mirror.faults()), mirror.size_bytes())

    def as_json(self, **between: list[Any]) -> dict[str, Any]:
        """Each list of findings, cut, and then its exact count."""
        faults = [(str(path), fault) for path, fault in self.faults if fault.code != SYMLINK]
        invalid = [{"path": path, "code": f.code, "message": str(f)} for path, f in faults]
        symlinks = [str(location) for location, fault in self.faults if fault.code == SYMLINK]
        lists = {"invalidFile": invalid, **between, "skippedSymlink": symlinks}
        data: dict[str, Any] = {}
        for name, findings in lists.items():
            data |= {f"{name}s": findings[:_MOST_LISTED], f"{name}Count": len(findings)}
        cut = any(len(findings) > _MOST_LISTED for findings in lists.values())
        data |= {"scannedBytes": self.size_bytes, "truncated": False, "diagnosticsTruncated": cut}
        return data


@dataclass
class Checkup:
    notes: list[Stored]
    diagnostics: Diagnostics
    duplicates: dict[str, list[Stored]]
    broken_links: list[tuple[Stored, str]]

    @classmethod
    def of(cls, mirror: Mirror, all_scopes: Mirror) -> "Checkup":
        """A link may lead into any scope that the caller can open."""
        notes, diagnostics = mirror.without_copies(mirror.everything()), Diagnostics.of(mirror)
        for vault in mirror.vaults.values():
            if vault.vault.scope == "project" and (fault := vaults.gitignore_fault(vault.root)):
                diagnostics.faults.append((Location(vault, b".gitignore"), fault))
        by_id = defaultdict(list)
        for stored in notes:
            by_id[stored.note.id].append(stored)
        links = ((stored, target) for stored in notes for target in stored.note.links)
        broken = [(s, t) for s, t in links if t not in by_id and not all_scopes.with_id(t)]
        return cls(notes, diagnostics, {k: v for k, v in by_id.items() if len(v) > 1}, broken)

    def as_json(self) -> dict[str, Any]:
        return {
            "schemaVersion": "ecc.memory.doctor.v1",
            "ok": not (self.diagnostics.faults or self.duplicates or self.broken_links),
            "memoryCount": len(self.notes),
        } | self.diagnostics.as_json(
            duplicateId=[
                {"id": note_id, "paths": [str(stored.location) for stored in holders]}
                for note_id, holders in self.duplicates.items()
            ],
            brokenLink=[
                {"sourceId": stored.note.id, "targetId": target, "path": str(stored.location)}
                for stored, target in self.broken_links
            ],
        )

    def problems(self) -> Iterator[Problem]:
        for location, fault in self.diagnostics.faults:
            remedy = _REMEDIES.get(fault.code, "Mend the file; Merkwerk leaves it untouched.")
            yield Problem(location.path, fault.line, fault.reason, remedy)
        for note_id, (first, *others) in self.duplicates.items():
            for stored in others:
                message = f"{first.location} has the same id."
                yield _problem(stored, note_id, message, "Change the id, or delete the copy.")
        for stored, target in self.broken_links:
            message = f"It links to {target}, which does not exist."
            yield _problem(stored, target, message, "Correct or remove the link.")
        for stored in self.notes:
            note = stored.note
            if note.active and (kind := takeover_in(f"{note.title}\n{note.body}")):
                message = f"It seems to give orders to an assistant ({kind})."
                remedy = f"Read it. To retire it: merkwerk forget {note.id}"
                yield Problem(stored.location.path, None, message, remedy)


def _problem(stored: Stored, word: str, message: str, remedy: str) -> Problem:
    lines = stored.location.path.read_bytes().splitlines()
    line = next((n for n, text in enumerate(lines, 1) if word.encode() in text), None)
    return Problem(stored.location.path, line, message, remedy)
