"""Making notes of Markdown that was not written for a vault."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from urllib.parse import unquote

from merkwerk.caller import EVERYONE
from merkwerk.items import iso_moment
from merkwerk.storage import files
from merkwerk.stores.graph.records import Entity, Relation
from merkwerk.stores.notes import frontmatter, values
from merkwerk.stores.notes.drafts import draft_from
from merkwerk.stores.notes.records import Fault, Note
from merkwerk.transfer import basic_memory, properties
from merkwerk.transfer.folders import Page
from merkwerk.transfer.incoming import Incoming, IncomingNote, printable
from merkwerk.transfer.properties import Property, words
from merkwerk.transfer.vaults import keep

CLAUDE_CODE = "claude-code"
_KINDS = {"user": "preference", "feedback": "lesson", "project": "context", "reference": "fact"}
_REPLACED = re.compile(r"\W*(?:super[sc]eded|deprecated|obsolete|outdated|replaced)\b", re.I)
_REJECTED = re.compile(r"\W*rejected\b", re.I)
_CREATED = ("createdat", "created", "datecreated", "date")
_UPDATED = ("updatedat", "updated", "modified", "datemodified", "lastmod")
_LINK = re.compile(r"\[\[([^\[\]|#\n]+)[^\[\]\n]*\]\]|\]\(([^()\s:]+\.md)(?:#[^()\s]*)?\)")
_TITLE = re.compile(r"#[ \t]+([^\r\n]+)")  # a lower heading names only its section
_FENCE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.MULTILINE | re.DOTALL)
_TAG = re.compile(r"`[^`\n]*`|(?<!\S)#([^\W\d][\w/-]*)")
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_MOST_LINKS = 64
_PART_TITLE = 90


@dataclass(frozen=True)
class _Read:
    entry: IncomingNote
    fields: dict[str, Property]
    prose: str
    """Its text without frontmatter and fenced code."""

    def field(self, name: str) -> str:
        return self.fields[name].text if name in self.fields else ""


def read(incoming: Incoming, pages: list[Page], harness: str) -> None:
    made: dict[str, _Read] = {}
    for page in pages:
        if not (one := _read(incoming, page, harness)):
            incoming.report.skip(page.name, "It is empty.")
            continue
        if one.entry.note.id in made:  # the same file in another folder
            one = replace(one, entry=_with_id(one.entry, one.entry.note.id, page.name))
        made[one.entry.note.id] = one
    # A path names a note before a title does, and a title before an alias.
    ranked = sorted((*name, key) for key, one in made.items() for name in _names(one))
    ids = {_link_key(name): key for _, name, key in reversed(ranked)}
    for one in made.values():
        parts = _split(one.entry.note)
        if len(parts) > 1:
            reason = f"It is above 64 KiB, so it makes {len(parts)} notes."
            incoming.report.tell(one.entry.where, reason)
        for part in parts:
            found = (_linked(ids, wiki or unquote(path)) for wiki, path in _LINK.findall(part.body))
            links = dict.fromkeys([*part.links, *(i for i in found if i and i != part.id)])
            keep(incoming, replace(one.entry, note=replace(part, links=tuple(links)[:_MOST_LINKS])))
    _read_graph(incoming, made, ids)


def _names(one: _Read) -> Iterator[tuple[int, str]]:
    where, aliases = one.entry.where, one.fields.get("aliases") or one.fields.get("alias")
    own = (one.field("name"), one.field("permalink"), one.entry.note.title)
    names = (where, PurePosixPath(where).name, *own, *(aliases.texts if aliases else ()))
    return ((rank, name) for rank, name in enumerate(names) if name)


def _link_key(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold().removesuffix(".md")


def _linked(ids: dict[str, str], name: str) -> str:
    return ids.get(key := _link_key(name)) or ids.get(key.rpartition("/")[2], "")


def _read_graph(incoming: Incoming, made: dict[str, _Read], ids: dict[str, str]) -> None:
    """A note of basic-memory is an entity too, unless it is retired."""
    kept = {entry.note.id for entry in incoming.notes if entry.note.active}
    entities: dict[str, Entity] = {}
    titles: dict[str, str] = {}
    relations: list[tuple[str, str, str]] = []
    for key, one in made.items():
        title = one.entry.note.title
        if key not in kept:
            continue
        texts, targets = basic_memory.read(one.prose, title, "permalink" in one.fields)
        if titles.setdefault(_link_key(title), key) != key:  # two notes are two things
            title = f"{title} ({printable(one.entry.where)})"
        entities[key] = Entity(title, one.field("type") or "note", list(dict.fromkeys(texts)))
        relations += [(key, verb, target) for verb, target in targets]
    related = {end for key, _, target in relations for end in (key, _linked(ids, target))}
    incoming.entities += [e for key, e in entities.items() if e.observations or key in related]
    for key, verb, target in relations:
        other = entities.get(_linked(ids, target))
        name = other.name if other else target
        incoming.relations.append(Relation(entities[key].name, name, verb))


def _read(incoming: Incoming, page: Page, harness: str) -> _Read | None:
    cleaned = incoming.report.cleaned(page.name, page.text)
    path = PurePosixPath(printable(page.name))
    found, text = properties.split(_CONTROL.sub(" ", cleaned))
    fields = {p.name: p for p in reversed(found) if p.key}
    said = {name: p.text for name, p in fields.items() if p.text not in ("null", "~")}
    text, prose = values.trim(text), _FENCE.sub("", text)
    if not (text or found or page.summary):
        return None
    heading = _TITLE.match(text)
    title = said.get("title") or page.title or said.get("name") or (heading and heading[1])
    own_type = next(iter(said.get("type", "").lower().split()), "")
    kind = said.get("kind", "").lower() or _KINDS.get(own_type, "")
    tags = [tag for p in found if p.name in ("tags", "tag") for tag in _tags(p)]
    tags += [own_type] * (harness == CLAUDE_CODE) + _TAG.findall(prose)
    updated = _date(said, _UPDATED)
    created = _date(said, _CREATED) or _day_in(path.stem) or updated or page.modified
    note = Note(
        id="",
        title=" ".join((title or path.stem).split()) or "Untitled",
        kind=kind if kind in values.KINDS else "note",
        scope=incoming.scope,
        status=_status(said),
        source_harness=harness,
        target_harnesses=(EVERYONE,),
        tags=tuple(filter(None, tags)),
        links=(),
        created_at=created,
        updated_at=updated or created,
        body=text,
    )
    fitted = draft_from(note)
    note = replace(note, title=fitted.title, tags=tuple(fitted.tags))
    note = replace(note, body=_whole_body(note, page, found))
    entry = IncomingNote(page.name, note, _released_id(incoming.scope, path.name, cleaned))
    return _Read(_with_id(entry, incoming.scope, path.name, cleaned, page.summary), fields, prose)


def _whole_body(note: Note, page: Page, found: list[Property]) -> str:
    """The words that no field holds go first, where they stand under none of the headings."""
    title = note.title[:_PART_TITLE]
    held = words(title, *note.tags)
    fields = {"title": held, "name": held, "tags": held, "tag": held, "type": words(*note.tags)}
    fields |= {"kind": {note.kind}, "status": {note.status}}
    descriptions = [p.text for p in found if p.name == "description" and p.text not in note.body]
    rest = (p for p in found if p.name != "description")
    lines = [str(p) for p in rest if not (p.name in fields and words(p.text) <= fields[p.name])]
    held |= words(note.body, *descriptions, *lines)
    if words(page.summary) - held:
        descriptions.append(page.summary)
    path = PurePosixPath(printable(page.name))
    names = (*path.parent.parts, path.stem)
    if not page.title and words(*names) - held - words(page.summary):
        lines.append(f"file: {' / '.join(names)}")
    lead = _CONTROL.sub(" ", "\n\n".join(filter(None, [*descriptions, "\n".join(lines)])))
    return values.trim(f"{lead}\n\n{note.body}") or note.title


def _with_id(entry: IncomingNote, *texts: str) -> IncomingNote:
    """The same file gets the same id, which is how a second import knows it."""
    named = unicodedata.normalize("NFC", "\0".join(texts))
    return replace(entry, note=replace(entry.note, id=_id_of(named)))


def _released_id(scope: str, file_name: str, text: str) -> str:
    """The id that the first release gave to this page, so that it is not added again."""
    text = _CONTROL.sub("", text)
    try:
        matter = frontmatter.read(text)
    except Fault:
        matter = None
    body = values.trim(text[matter.body_start if matter else 0 :])
    field = matter.fields.get("description") if matter else None
    description = " ".join(field.value.split()) if field and isinstance(field.value, str) else ""
    if description not in body:
        body = values.trim(f"{description}\n\n{body}")
    return _id_of("\0".join([scope, file_name, body]))


def _id_of(text: str) -> str:
    return f"mem_import_{files.digest(text.encode(errors='replace'))[:20]}"


def _tags(written: Property) -> list[str]:
    texts = written.texts if len(written.texts) > 1 else re.split(r"[,\s]+", written.text)
    return [text.strip("#[]\"'- ") for text in texts if text != "null"]


def _status(said: dict[str, str]) -> str:
    status = said.get("status", "")
    if _REPLACED.match(status) or words(said.get("supersededby", "")) - {"none", "false"}:
        return values.SUPERSEDED
    return values.REJECTED if _REJECTED.match(status) else values.ACTIVE


def _date(said: dict[str, str], names: tuple[str, ...]) -> str | None:
    texts = (said[name].partition(" #")[0].strip("[]\"' ") for name in names if name in said)
    return next(filter(None, (iso_moment(text) or _day_in(text) for text in texts)), None)


def _day_in(text: str) -> str | None:
    return iso_moment(found[0]) if (found := re.match(r"\d{4}-\d\d-\d\d(?!\d)", text)) else None


def _split(note: Note) -> list[Note]:
    """Each later part links to the first."""
    bodies = [body for piece in _pieces(note.body) if (body := values.trim(piece))]
    if len(bodies) == 1:
        return [note]
    parts, start = list[Note](), note.title[:_PART_TITLE]
    for number, body in enumerate(bodies, 1):
        part = replace(note, title=f"{start} ({number}/{len(bodies)})", links=(), body=body)
        parts.append(replace(part, id=f"{note.id}-{number}", links=(note.id,)) if parts else part)
    return parts


def _pieces(text: str) -> Iterator[str]:
    start, most = 0, values.MOST_BODY_BYTES
    while start < len(text):
        piece = text[start : start + most].encode()[:most].decode(errors="ignore")
        if start + len(piece) < len(text):
            cuts = (piece.rfind(mark, len(piece) // 2) for mark in ("\n#", "\n\n", "\n", " "))
            piece = piece[: next((cut for cut in cuts if cut > 0), len(piece))]
        yield piece
        start += len(piece)
