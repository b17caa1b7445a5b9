"""A note's file: written exactly as ecc-memory does, read as people write it. No I/O."""

import functools
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from merkwerk.caller import EVERYONE, SLUG, slugified
from merkwerk.guard import secret_in, secret_line, without_hidden
from merkwerk.items import iso_moment
from merkwerk.storage.decoding import decode, encode_like
from merkwerk.stores.notes import frontmatter, values
from merkwerk.stores.notes.frontmatter import Field
from merkwerk.stores.notes.records import SECRET, Fault, Note
from merkwerk.text import compact_json, fingerprint, line_at, shortened

_CAPITAL = re.compile("(?<=[a-z])[A-Z]")
_README = re.compile(r"readme(\.[a-z]{2})?\.md", re.IGNORECASE)
_FIRST_HEADING = re.compile(r"#{1,6}[ \t]+([^\r\n]+)")
_KEYS = """schema id title kind scope trust status source_harness target_harnesses tags links
    created_at updated_at""".split()
_OUR_FORM = re.compile("\n".join(["---", *(f"{key}: .*" for key in _KEYS), "---"]).encode())
_TARGETS = re.compile(r"target[_-]?harnesses *:(.*(?:\n[ \t]*- .*)*)")
_LINKED_ID = re.compile(rf"(?:\[\[)?({values.ID.pattern})(?:\.md)?(?:(?:\|.*)?\]\])?")


def dump(note: Note, foreign: str = "") -> bytes:
    """`foreign` holds lines of frontmatter that other programs wrote."""
    lines = [f"{_file_key(key)}: {compact_json(value)}" for key, value in note.summary().items()]
    return "\n".join(["---", *lines, *filter(None, [foreign]), "---", "", note.body, ""]).encode()


def parse(data: bytes, path: PurePosixPath, scope: str, modified: str) -> Note | None:
    """The note at this path in a vault. None for a file that is not meant as one."""
    text = decode(data)
    if "\0" in text:
        raise Fault("The file is not text.", line_at(text, text.index("\0")))
    try:
        matter = frontmatter.read(text)
    except Fault:
        if _README.fullmatch(path.name) and "mem_" not in text:
            return None
        raise
    fields = _Fields(text, matter.fields if matter else {})
    body = values.trim(without_hidden(text[matter.body_start if matter else 0 :]))
    is_readme = _README.fullmatch(path.name)
    if not fields.text("id") and (is_readme or not (body or fields.text("title"))):
        return None
    if (schema := fields.text("schema")).startswith("ecc.memory.") and schema != values.SCHEMA:
        raise fields.fault("schema", f"must be {values.SCHEMA}")
    heading = _FIRST_HEADING.match(body)
    fallback_title = heading[1] if heading else without_hidden(path.stem)
    folder = path.parts[0].lower().removesuffix("s")
    created = fields.time("created_at") or fields.time("updated_at") or modified
    note = Note(
        id=fields.note_id() or _id_from_name(path, scope),
        title=shortened(fields.text("title") or fallback_title, 400),
        kind=fields.choice("kind", values.KINDS) or (folder if folder in values.KINDS else "note"),
        scope=scope,
        status=fields.choice("status", values.STATUSES) or values.ACTIVE,
        source_harness=slugified(fields.text("source_harness")),
        target_harnesses=fields.targets(),
        tags=tuple(dict.fromkeys(tag.lstrip("#") for tag in fields.texts("tags"))),
        links=fields.links(),
        created_at=created,
        updated_at=fields.time("updated_at") or created,
        body=body,
    )
    # Escapes can hide a secret from a look at the file's text.
    if kind := secret_in(text) or secret_in("\n".join([note.title, *note.tags])):
        raise Fault(f"The file seems to hold a secret ({kind}).", secret_line(text), SECRET)
    return note


def foreign_keys(data: bytes) -> str:
    """The lines of the frontmatter's keys that are not ours, as they were written."""
    matter, lines = None if _OUR_FORM.match(data) else frontmatter.read(text := decode(data)), []
    for key, field in matter.fields.items() if matter else ():
        if _file_key(key) not in _KEYS:
            start = text.rfind("\n", 0, text.rfind(key, 0, field.start)) + 1
            lines.append(without_hidden(text[start : field.end].strip()))
    return "\n".join(lines)


def readers_of(data: bytes) -> str:
    """Whom a file that cannot be parsed seems to be meant for."""
    found = _TARGETS.search(decode(data).lower())
    names = [name.strip(" \t\r\"'[]-") for name in re.split("[,\n]", found[1] if found else "")]
    names = list(filter(None, names))
    return ",".join(names) if names and all(map(SLUG.fullmatch, names)) else EVERYONE


def with_status(data: bytes, status: str, now: str) -> bytes:
    """The file with a new `status` and `updated_at`, and every other byte as it was."""
    text = decode(data)
    newline = "\r\n" if "\r\n" in text.partition("\n")[0] + "\n" else "\n"
    if not frontmatter.read(text):
        text = f"---{newline}---{newline}{text}"
    for key, value in (("status", status), ("updated_at", now)):
        matter = frontmatter.read(text)
        assert matter
        if field := _Fields(text, matter.fields).get(key):
            head, old = text[: field.start], text[field.start : field.end]
            if old.startswith("-") and head.rstrip().endswith(":"):  # a list below its key
                head = head.rstrip()
            space = " " if head.endswith(":") else ""
            # A value after | or > includes its line's end, which must stay.
            text = f'{head}{space}"{value}"{text[field.start + len(old.rstrip()) :]}'
        else:
            text = f'{text[: matter.end]}{key}: "{value}"{newline}{text[matter.end :]}'
    return encode_like(data, text)


@functools.lru_cache(maxsize=256)
def _file_key(key: str) -> str:
    return _CAPITAL.sub(r"_\g<0>", key).lower().replace("-", "_")


def _id_from_name(path: PurePosixPath, scope: str) -> str:
    return path.stem if values.ID.fullmatch(path.stem) else "mem_" + fingerprint(scope, str(path))


class _Fields:
    def __init__(self, text: str, fields: dict[str, Field]) -> None:
        self._text = text
        self._fields: dict[str, Field] = {}
        for key, field in fields.items():
            if self._fields.setdefault(_file_key(key), field) is not field:
                raise Fault("A key stands twice in the frontmatter.", line_at(text, field.start))
        self.get = self._fields.get

    def fault(self, key: str, rule: str) -> Fault:
        return Fault(f"{key} {rule}.", line_at(self._text, self._fields[key].start))

    def text(self, key: str) -> str:
        value = field.value if (field := self.get(key)) else None
        if isinstance(value, list) and len(value) < 2:  # Obsidian's list properties
            value = value[0] if value else None
        if not isinstance(value, str | None):
            raise self.fault(key, "must be one value")
        return values.trim(" ".join(without_hidden(value or "").splitlines()))

    def texts(self, key: str) -> list[str]:
        value = field.value if (field := self.get(key)) else None
        separator = r"[,\s]+" if key == "tags" else ","
        parts = re.split(separator, value) if isinstance(value, str) else value or []
        for _ in range(2):  # an unquoted [[link]] is a list in a list
            parts = [p for part in parts for p in (part if isinstance(part, list) else [part])]
        if isinstance(value, dict) or not all(isinstance(part, str | None) for part in parts):
            raise self.fault(key, "must be a list of words")
        return [text for part in parts if (text := values.trim(without_hidden(part or "")))]

    def choice(self, key: str, allowed: Sequence[str]) -> str:
        if (value := self.text(key).lower()) and value not in allowed:
            raise self.fault(key, f"must be one of: {', '.join(allowed)}")
        return value

    def note_id(self) -> str:
        if not (value := self.text("id").lower()).startswith("mem_"):
            return ""  # another tool's, such as a Zettelkasten's
        if not values.ID.fullmatch(value):
            raise self.fault("id", "must be mem_ and then 3 or more of a-z, 0-9, _ and -")
        return value

    def targets(self) -> tuple[str, ...]:
        names = [name.lower() for name in self.texts("target_harnesses")]
        if not all(map(SLUG.fullmatch, names)):
            raise self.fault("target_harnesses", "must list names such as all or claude-code")
        return tuple(dict.fromkeys(names)) or (EVERYONE,)

    def links(self) -> tuple[str, ...]:
        """Entries that name no note, such as web addresses, are the user's own business."""
        matches = map(_LINKED_ID.fullmatch, self.texts("links"))
        return tuple(dict.fromkeys(found[1] for found in matches if found))

    def time(self, key: str) -> str | None:
        if not (value := self.text(key)):
            return None
        if not (moment := iso_moment(value.upper().replace(" UTC", "Z"))):
            raise self.fault(key, "must be a date such as 2026-09-20T10:00:00Z")
        return moment
