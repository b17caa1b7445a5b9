"""Importing notes: reading another vault, and adding to ours."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from merkwerk.notes import disk, frontmatter, values
from merkwerk.notes import format as note_format
from merkwerk.notes.mirror import Mirror, OpenVault
from merkwerk.notes.records import Fault, Note
from merkwerk.notes.store import Editor
from merkwerk.transfer.folders import texts_below
from merkwerk.transfer.ledger import Ledger
from merkwerk.transfer.parcel import Parcel, printable


def roots_in(folder: Path) -> list[tuple[Path, str | None]]:
    """The vaults in a project, its `.ecc/memory` or one scope's folder, each with its scope."""
    for base in (folder / ".ecc" / "memory", folder / "memory", folder):
        own = base.name if base.name in values.SCOPES else None
        if base.parts[-2:] == (".ecc", "memory"):
            own = "user"
        places = [(base, own), *((base / scope, scope) for scope in values.SCOPES)]
        if roots := [(root, scope) for root, scope in places if _is_vault(root)]:
            return roots
    return []


def _is_vault(root: Path) -> bool:
    files = (file for kind in values.KINDS for file in (root / f"{kind}s").rglob("*.md"))
    return any(".ecc" in root.parts[-3:] or _is_note(file) for file in files)


def _is_note(file: Path) -> bool:
    try:
        return file.is_file() and values.SCHEMA.encode() in file.read_bytes()[:2000]
    except OSError:
        return False


def read(parcel: Parcel, roots: list[tuple[Path, str | None]]) -> None:
    for root, scope in roots:
        inner = [other for other, _ in roots if other.parent == root]
        for name, text, modified in texts_below(root, parcel.report, inner):
            read_note(parcel, name, text, modified, scope)


def read_note(parcel: Parcel, name: str, text: str, modified: str, scope: str | None) -> None:
    where = f"{scope}:{name}" if scope else name
    text = parcel.report.cleaned(where, text)
    try:
        matter = frontmatter.read(text)
        own = field.value if matter and (field := matter.fields.get("scope")) else None
        scope = scope or (own if own in values.SCOPES else None) or parcel.scope
        note = note_format.parse(text.encode(), PurePosixPath(printable(name)), scope, modified)
    except Fault as fault:
        parcel.report.skip(where, fault.reason)
        return
    if note:
        keep(parcel, where, note)
    else:
        parcel.report.skip(where, "It is empty or a README.")


def keep(parcel: Parcel, where: str, note: Note) -> None:
    """Take the note, if the vault could read its file back."""
    try:
        data = note_format.dump(note)
        if len(data) > disk.MOST_FILE_BYTES:
            raise Fault("It is too large for a note.")
        note_format.parse(data, PurePosixPath(f"{note.id}.md"), note.scope, note.created_at)
    except Fault as fault:
        parcel.report.skip(where, fault.reason)
    except UnicodeError:
        parcel.report.skip(where, "It is not valid Unicode.")
    else:
        parcel.notes.append(note)


def merge(
    parcel: Parcel,
    vaults: dict[str, OpenVault],
    mirror: Mirror,
    ledger: Ledger,
    editor: Editor | None,
) -> None:
    """Add the notes that the vaults lack. Without an editor, only count them."""
    report = parcel.report
    for note in _distinct(parcel):
        vault, found = vaults[note.scope], mirror.with_id(note.id)
        stored = next((s for s in found if s.note.scope == note.scope), next(iter(found), None))
        if stored is None and not ledger.brought_note(vault.place, note.id):
            if (vault.root / f"{note.kind}s" / f"{note.id}.md").exists():
                report.skip(note.id, "Another file in the vault has its name.")
                continue
            if editor:
                editor.create(vault, note)
        elif stored and stored.note.body != note.body:
            report.skip(note.id, "A note with this id and another text is here already.")
            continue
        elif (
            stored
            and (note.status, stored.note.status) == (values.ACTIVE, values.REJECTED)
            and ledger.took_back(stored.location.vault.place, note.id)
        ):
            if editor:
                editor.set_status(stored, values.ACTIVE)
        else:
            report.known += 1
            continue
        report.added[f"{note.scope} notes"] += 1


def _distinct(parcel: Parcel) -> Iterator[Note]:
    seen: dict[tuple[str, str], Note] = {}
    for note in parcel.notes:
        if (first := seen.setdefault((note.scope, note.id), note)) is note:
            yield note
        else:
            same = first.body == note.body
            parcel.report.skip(note.id, f"An earlier file has the same {'text' if same else 'id'}.")
