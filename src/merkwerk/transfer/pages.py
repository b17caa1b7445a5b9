"""Making notes of Markdown that was not written for a vault."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import PurePosixPath
from urllib.parse import unquote

from merkwerk.items import timestamp
from merkwerk.notes import frontmatter, values
from merkwerk.notes.records import Fault, Note
from merkwerk.notes.revising import draft_from
from merkwerk.transfer.parcel import Parcel, printable
from merkwerk.transfer.vaults import keep

_KINDS = {"user": "preference", "feedback": "lesson", "project": "context", "reference": "fact"}
_TYPE = re.compile(r"^\s*(?:metadata: *\{.*?)?type: *[\"']?(\w+)", re.MULTILINE)
_LINK = re.compile(r"\[\[([^\[\]|#\n]+)[^\[\]\n]*\]\]|\]\(([^()\s:]+\.md)(?:#[^()\s]*)?\)")
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_HEADING = re.compile(r"#{1,6}[ \t]+([^\r\n]+)")
_MOST_LINKS = 64


@dataclass(frozen=True)
class Page:
    name: str
    """Its path with forward slashes."""
    text: str
    modified: str
    title: str = ""


def read(parcel: Parcel, pages: list[Page], harness: str) -> None:
    made: list[tuple[str, list[Note]]] = []
    ids: dict[str, str] = {}
    for page in pages:
        note, alias = _note_of(parcel, page, harness)
        if not note.body:
            parcel.report.skip(page.name, "It is empty.")
            continue
        parts = _split(note)
        if len(parts) > 1:
            parcel.report.tell(page.name, f"It is above 64 KiB, so it makes {len(parts)} notes.")
        made.append((page.name, parts))
        for name in (page.name, PurePosixPath(page.name).name, alias, note.title):
            ids.setdefault(_link_key(name), note.id)
    for name, parts in made:
        for part in parts:
            keys = [_link_key(wiki or unquote(path)) for wiki, path in _LINK.findall(part.body)]
            found = (ids.get(key) or ids.get(key.rpartition("/")[2]) for key in keys)
            links = dict.fromkeys([*part.links, *(i for i in found if i and i != part.id)])
            keep(parcel, name, replace(part, links=tuple(links)[:_MOST_LINKS]))


def _link_key(name: str) -> str:
    return name.strip().casefold().removesuffix(".md")


def _note_of(parcel: Parcel, page: Page, harness: str) -> tuple[Note, str]:
    """Also the name by which others link to it."""
    text = _CONTROL.sub("", parcel.report.cleaned(page.name, page.text))
    path = PurePosixPath(printable(page.name))
    try:
        matter = frontmatter.read(text)
    except Fault as fault:
        parcel.report.tell(page.name, f"{fault.reason} It was kept as part of the text.")
        matter = None
    fields = {key: field.value for key, field in matter.fields.items()} if matter else {}
    words = {key: " ".join(v.split()) for key, v in fields.items() if isinstance(v, str)}
    body = values.trim(text[matter.body_start if matter else 0 :])
    if (description := words.get("description", "")) not in body:
        body = values.trim(f"{description}\n\n{body}")
    heading = _HEADING.match(text[matter.body_start if matter else 0 :].lstrip())
    title = words.get("title") or page.title or words.get("name") or (heading and heading[1])
    title = " ".join((title or path.stem).split()) or "Untitled"
    # The same text gets the same id, which is how a second import knows it.
    digest = hashlib.sha256("\0".join([parcel.scope, path.name, body]).encode()).hexdigest()
    found = _TYPE.search(text[: matter.end]) if matter else None
    kind = words.get("kind") or _KINDS.get(found[1] if found else "", "")
    tags = fields.get("tags") or []
    tags = re.split(r"[,\s]+", tags) if isinstance(tags, str) else tags
    created = _date(words, ("created_at", "created", "date", "modified")) or page.modified
    note = Note(
        id=f"mem_import_{digest[:20]}",
        title=title,
        kind=kind if kind in values.KINDS else "note",
        scope=parcel.scope,
        status=values.ACTIVE,
        source_harness=harness,
        target_harnesses=(values.EVERYONE,),
        tags=tuple(tag.lstrip("#") for tag in tags if isinstance(tag, str)),
        links=(),
        created_at=created,
        updated_at=_date(words, ("updated_at", "updated", "modified")) or created,
        body=body,
    )
    fitted = draft_from(note)
    return replace(note, title=fitted.title, tags=tuple(fitted.tags)), words.get("name", "")


def _date(words: dict[str, str], keys: tuple[str, ...]) -> str | None:
    return next(filter(None, (moment(words.get(key)) for key in keys)), None)


def moment(text: object) -> str | None:
    """As a note's timestamp, if it is a date."""
    try:
        parsed = datetime.fromisoformat(str(text))
        return timestamp(parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        return None


def _split(note: Note) -> list[Note]:
    """Each later part links to the first."""
    bodies = [body for piece in _pieces(note.body) if (body := values.trim(piece))]
    if len(bodies) == 1:
        return [note]
    return [
        replace(
            note,
            id=f"{note.id}-{number}" if number > 1 else note.id,
            title=f"{note.title[:90]} ({number}/{len(bodies)})",
            links=(note.id,) if number > 1 else (),
            body=body,
        )
        for number, body in enumerate(bodies, 1)
    ]


def _pieces(text: str) -> Iterator[str]:
    start, most = 0, values.MOST_BODY_BYTES
    while start < len(text):
        piece = text[start : start + most].encode()[:most].decode(errors="ignore")
        if start + len(piece) < len(text):
            cuts = (piece.rfind(mark, len(piece) // 2) for mark in ("\n#", "\n\n", "\n", " "))
            piece = piece[: next((cut for cut in cuts if cut > 0), len(piece))]
        yield piece
        start += len(piece)
