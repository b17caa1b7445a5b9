"""Importing notes: reading another vault, and adding to ours."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from merkwerk.stores.notes import format as note_format
from merkwerk.stores.notes import frontmatter, values
from merkwerk.stores.notes.editor import VaultEditor
from merkwerk.stores.notes.mirror import Mirror
from merkwerk.stores.notes.records import Fault, Note
from merkwerk.stores.notes.vaults import MOST_FILE_BYTES
from merkwerk.transfer import properties
from merkwerk.transfer.folders import Page, pages_below
from merkwerk.transfer.incoming import Incoming, IncomingNote, printable
from merkwerk.transfer.properties import words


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


def read(incoming: Incoming, roots: list[tuple[Path, str | None]]) -> None:
    for root, scope in roots:
        inner = [other for other, _ in roots if other.parent == root]
        for page in pages_below(root, incoming.report, inner):
            read_note(incoming, page, scope)


def read_note(incoming: Incoming, page: Page, scope: str | None) -> None:
    name, where = page.name, f"{scope}:{page.name}" if scope else page.name
    text = incoming.report.cleaned(where, page.text)
    try:
        matter = frontmatter.read(text)
        own = field.value if matter and (field := matter.fields.get("scope")) else None
        scope = scope or (own if own in values.SCOPES else None) or incoming.scope
        path = PurePosixPath(printable(name))
        if not (note := note_format.parse(text.encode(), path, scope, page.modified)):
            raise Fault("It is empty or a README.")
    except Fault as fault:
        incoming.report.skip(where, fault.reason)
        return
    keep(incoming, IncomingNote(where, note))
    if lost := _left_out(note, name, text):
        incoming.report.tell(where, f"A vault's note has no place for all of: {lost}.")


def _left_out(note: Note, name: str, text: str) -> str:
    kept = words(note_format.dump(note).decode(errors="replace"), f"{note.kind}s", note.scope)
    found = (p for p in properties.split(text)[0] if p.name not in ("createdat", "updatedat"))
    parts = {p.key or "comments": p.text for p in found} | {"its path": name.rpartition(".")[0]}
    return ", ".join(key for key, value in parts.items() if words(value) - kept)


def keep(incoming: Incoming, entry: IncomingNote) -> None:
    """Take the note, if the vault could read its file back."""
    where, note = entry.where, entry.note
    try:
        data = note_format.dump(note)
        if len(data) > MOST_FILE_BYTES:
            raise Fault("It is too large for a note.")
        note_format.parse(data, PurePosixPath(f"{note.id}.md"), note.scope, note.created_at)
    except Fault as fault:
        incoming.report.skip(where, fault.reason)
    except UnicodeError:
        incoming.report.skip(where, "It is not valid Unicode.")
    else:
        incoming.notes.append(entry)
        if not note.active:
            incoming.report.tell(where, f"It is {note.status} and stays so: recall leaves it out.")


def merge(incoming: Incoming, editors: dict[str, VaultEditor], mirror: Mirror) -> None:
    """Add the notes that the vaults lack. `editors` has one for each scope."""
    report, earlier = incoming.report, incoming.earlier
    for entry in _not_from_release(incoming, editors, mirror):
        where, note = entry.where, entry.note
        vault, found = editors[note.scope].store, mirror.with_id(note.id)
        stored = next((s for s in found if s.note.scope == note.scope), next(iter(found), None))
        if stored is None and not earlier.brought(vault.place, note.id):
            if (vault.root / f"{note.kind}s" / f"{note.id}.md").exists():
                report.skip(where, "Another file in the vault has its name.")
                continue
            editors[note.scope].create(note)
        elif stored and stored.note.body != note.body:
            report.skip(where, f"It is here already as {note.id}, with another text.")
            continue
        elif (
            stored
            and (note.status, stored.note.status) == (values.ACTIVE, values.REJECTED)
            and stored.location.vault is vault
            and earlier.took_back(vault.place, note.id)
        ):
            editors[note.scope].set_status(stored, values.ACTIVE)
        else:
            report.known += 1
            continue
        report.add(f"{note.scope} notes", f"{note.title}: {note.body}")


def _not_from_release(
    incoming: Incoming, editors: dict[str, VaultEditor], mirror: Mirror
) -> Iterator[IncomingNote]:
    """Yield the notes that the first release has not imported already, under other ids."""
    fresh, ids = [], {}
    for entry in _distinct(incoming):
        note, old_id = entry.note, entry.released_id
        change = incoming.earlier.brought(editors[note.scope].store.place, old_id)
        olds = [stored.note for stored in mirror.with_id(old_id)] if old_id else []
        if not change and not any(old.active for old in olds):
            fresh.append(entry)
            continue
        ids[note.id] = old_id
        incoming.report.known += 1
        lacking = any(o.active and (not note.active or _words(note) - _words(o)) for o in olds)
        if lacking and "-" not in note.id:  # a long page is named once, by its first part
            incoming.report.skip(
                entry.where,
                f"An older Merkwerk imported it as {old_id}, perhaps without some words or its "
                f"status. To get it whole, undo {change or 'that import'} and import again.",
            )
    for entry in fresh:
        links = tuple(dict.fromkeys(ids.get(link, link) for link in entry.note.links))
        yield replace(entry, note=replace(entry.note, links=links))


def _words(note: Note) -> set[str]:
    return words(note.title, note.body, *note.tags)


def _distinct(incoming: Incoming) -> Iterator[IncomingNote]:
    seen: dict[tuple[str, str], IncomingNote] = {}
    for entry in incoming.notes:
        note = entry.note
        if (first := seen.setdefault((note.scope, note.id), entry)) is entry:
            yield entry
        else:
            same = "text" if first.note.body == note.body else "id"
            incoming.report.skip(entry.where, f"{printable(first.where)} has the same {same}.")
