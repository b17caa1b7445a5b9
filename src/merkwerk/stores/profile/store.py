"""USER.md, MEMORY.md and the MEMORY.md of a project, each as a store."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

from merkwerk.caller import Caller
from merkwerk.erasing import Finding, Needle, Step
from merkwerk.errors import Conflict, StorageError
from merkwerk.guard import redact, secret_in, secret_line, takeover_in, without_hidden
from merkwerk.items import PINNED, Item
from merkwerk.journal.changes import Change, Edit
from merkwerk.markdown import lines_of, outline
from merkwerk.storage import files
from merkwerk.storage.decoding import decode, encode_like
from merkwerk.storage.files import Signature
from merkwerk.stores.collection import Stores
from merkwerk.stores.profile import aligning
from merkwerk.stores.profile.difference import BLOCK, layout_edit
from merkwerk.stores.profile.document import (
    COMMENT,
    MERGE_START,
    Block,
    Document,
    Target,
    about_of,
    as_trail,
)
from merkwerk.stores.profile.editor import ProfileEditor
from merkwerk.stores.projects import FACTS
from merkwerk.stores.protocol import Export, Problem, Store
from merkwerk.stores.routes import Record, Route, hashed
from merkwerk.text import LINE_END, compact_json, counted, fingerprint

_NAMES: dict[Target, str] = {"user": "USER.md", "memory": "MEMORY.md"}
_WITHHELD = "[withheld: this block holds a secret]"
_MOST_LOOKED_UP = 30


@dataclass(frozen=True)
class Version:
    """The file at one moment."""

    data: bytes | None
    """None for a missing file."""
    document: Document
    withheld: int
    """How many of its parts hold a secret."""

    @classmethod
    def parse(cls, target: Target, data: bytes | None) -> "Version":
        document = Document.parse(target, decode(data or b""))
        secrets = sum(bool(block.secret) for block in document.blocks)
        return cls(data, document, secrets or int(bool(secret_in(document.text))))

    @property
    def text(self) -> str | None:
        return None if self.data is None else self.document.text

    @property
    def has_secret(self) -> bool:
        return bool(self.withheld)

    @cached_property
    def digest(self) -> str:
        return files.digest(self.data or b"")

    def shown(self) -> str:
        """The text without its secrets and hidden characters."""
        document, text = self.document, self.document.text
        for number, block in reversed(list(enumerate(document.blocks))) if self.withheld else ():
            if block.secret:
                text = text[: document.starts[number]] + _WITHHELD + text[document.end(number) :]
        # A secret may also sit in a heading or a comment.
        return without_hidden(redact(text) if self.withheld else text)

    def legacy_lines(self, text: str) -> list[str]:
        """Those of these lines that are cp1252 in a file that is otherwise read as UTF-8."""
        lines = LINE_END.split(text) if self._is_utf8() else []
        data = self.data or b""
        return [line for line in lines if not line.isascii() and line.encode() not in data]

    def encode(self, text: str, legacy: list[str]) -> bytes:
        """`legacy` holds lines that come back in cp1252."""
        restored = [line.encode("cp1252", "replace") for line in legacy if self._is_utf8()]
        return encode_like(b"\n".join([self.data or b"", *restored]), text)

    def _is_utf8(self) -> bool:
        return "utf-8" in json.detect_encoding(self.data or b"")


class ProfileStore(Store):
    sources: ClassVar[tuple[str, ...]] = ("user", "memory")
    # The text tells what a hand edit changed, and the outline spares a write the parsing.
    schema = """
    CREATE TABLE IF NOT EXISTS profiles (
        place TEXT PRIMARY KEY, digest TEXT NOT NULL, withheld INTEGER NOT NULL,
        unmerged INTEGER NOT NULL, outline TEXT, text TEXT
    );
    """
    goes_into_prompts = True
    has_layout = True
    route_names: ClassVar[tuple[str, ...]] = tuple(_NAMES)
    ref_pattern = "[ump][0-9a-f]{10}([0-9a-f]{6})?"

    def __init__(self, stores: Stores, target: Target) -> None:
        source = target if target in _NAMES else "memory"
        place = f"memory/{_NAMES[target]}" if target in _NAMES else target
        super().__init__(stores, source, place, stores.settings.home / place)
        self.target: Target = target
        self.right = "user" if target == "user" else None
        self.has_pins, self.speaks_of_user = target != "user", target == "user"
        self._version: Version | None = None
        self._digest: tuple[Signature | None, str] = None, ""
        self._known: tuple[str, int, int] = "", 0, 0

    @classmethod
    def find(cls, stores: Stores, caller: Caller) -> list[Self]:
        return [stores.get(cls, target) for target in _NAMES]

    def is_current(self) -> bool:
        if (signature := Signature.of(self.path)) != self._digest[0]:
            settled = signature if signature.settled else None
            self._digest = settled, files.digest(files.read_bytes(self.path))
        select = "SELECT digest, withheld, unmerged FROM profiles WHERE place = ?"
        rows = self.database.rows(select, self.place)
        self._known = rows[0] if rows else ("", 0, 0)
        return self._digest[1] == self._known[0]

    def catch_up(self, change: Change | None) -> Iterator[ProfileEditor]:
        old = self._indexed_version()
        before = old.document.text if old else "."

        def looks_whole(data: bytes) -> bool:
            """An editor that saves in place empties the file first, and then fills it."""
            return not (change and before.startswith(text := decode(data)) and text != before)

        new = Version.parse(self.target, files.read_when_saved(self.path, None, looks_whole)[0])
        self._version = new
        editor = ProfileEditor(self, change)
        editor.follow(old, new)
        yield editor

    def version(self) -> Version:
        """The file as it is now."""
        data = files.content(self.path)
        if not (self._version and self._version.data == data):
            select = "SELECT outline FROM profiles WHERE place = ? AND digest = ?"
            if stored := self.database.value(select, self.place, files.digest(data or b"")):
                document = Document.of_outline(self.target, decode(data or b""), stored)
                self._version = Version(data, document, 0)
            else:
                self._version = Version.parse(self.target, data)
        return self._version

    def remember(self, version: Version) -> None:
        """Note that the index holds this version. Of one with a secret it keeps no copy."""
        document, self._version = version.document, version
        copy = (None, None) if version.withheld else (document.as_outline(), version.text)
        self._known = version.digest, version.withheld, MERGE_START in document.text
        statement = "REPLACE INTO profiles VALUES (?, ?, ?, ?, ?, ?)"
        self.database.execute(statement, self.place, *self._known, *copy)

    def editor(self, change: Change, caller: Caller) -> ProfileEditor:
        if (editor := ProfileEditor(self, change, caller)).version.digest != self._known[0]:
            raise Conflict(f"{self.name} was edited just now, so nothing changed. Try again.")
        return editor

    def shelf(self, pinned: bool) -> int:
        return self.index.make_shelf(self.source, self.place, PINNED if pinned else BLOCK)

    def item(self, block: Block, number: int, shelf: int) -> Item:
        ref, detail, context = block.ref(self.target), compact_json(block.trail), block.context
        return Item(shelf, 0, number, ref, block.about, block.text, detail=detail, context=context)

    def items(self, edit: Edit) -> Iterator[Item]:
        if block := _block_of(edit):
            item = self.item(block, 0, self.shelf(block.pinned))
            yield item if "trail" in edit.now else replace(item, ref=item.ref[:11])

    def with_ref(self, ref: str, caller: Caller) -> list[Item]:
        found = super().with_ref(ref, caller)
        if not found and re.fullmatch(f"{self.source[0]}[0-9a-f]{{10}}", ref):
            # Format 1 numbered the repeats of a text.
            shelves = self.shelves(caller)
            items = (item for shelf in shelves for item in self.index.under(shelf.id, 0))
            seen: Counter[str] = Counter()
            for item in sorted(items, key=lambda item: item.position):
                if ref[1:] == fingerprint(item.text, str(seen[item.text])):
                    return [item]
                seen[item.text] += 1
        return found

    @classmethod
    def routes(cls, stores: Stores, caller: Caller) -> list[Route]:
        return [Route(target, [stores.get(cls, target)]) for target in _NAMES]

    @classmethod
    def record(cls, edit: Edit) -> Record | None:
        """With or without a bullet, it is the same fact."""
        if not (block := _block_of(edit)):
            return None
        value = hashed(block.text, str(block.pinned))
        return Record(hashed(BLOCK, block.about, block.key), value, block.pinned)

    def additions(self, like: Collection[Edit] | None = None) -> Iterator[Edit]:
        document, shelves = self.version().document, self.index.shelves(self.source, self.place)
        numbers: Collection[int] = range(len(document.blocks))
        if like is not None and len(like) < _MOST_LOOKED_UP:
            numbers = sorted({n for edit in like for n in document.holding(edit.after or "")})
        for number in numbers:
            block = document.blocks[number]
            for item in self.index.with_ref(block.ref(self.target), shelves)[:1]:
                place = {"trail": block.trail, "follows": document.ref(number - 1)}
                now = json.loads(compact_json(place)) | {"pinned": block.pinned} | item.origin
                yield Edit(BLOCK, block.about, None, block.text, {"now": now})

    def layout(self) -> str | None:
        return None if (version := self.version()).has_secret else version.text

    def aligned(self, other: str | None, keeps_own: bool) -> tuple[Edit, Edit] | None:
        own, theirs = self.version(), Version.parse(self.target, (other or "").encode())
        winner, loser = (own, theirs) if keeps_own else (theirs, own)
        text = aligning.aligned(winner.document, loser.document)
        if text is None or own.has_secret or theirs.has_secret:
            return None
        return layout_edit(own.text, text, own.legacy_lines), layout_edit(other, text, lambda _: [])

    def erase(self, needle: Needle) -> Iterator[Step]:
        path = self.path.resolve()

        def find() -> list[Finding]:
            gone = _without(decode(files.read_bytes(path)), needle)[1]
            return [needle.finding(path, kind, text) for kind, text in gone]

        def erase() -> None:
            text, gone = _without(decode(data := files.read_bytes(path)), needle)
            if gone and not files.is_writable(path):
                raise StorageError(f"{path} is read-only.")
            if gone:
                files.replace(path, encode_like(data, text))

        yield Step([path], find, erase)
        yield needle.in_temporaries(files.temporaries(path))

    def export(self, caller: Caller) -> Export:
        text = self.version().document.text
        name = self.path.relative_to(self.stores.settings.home).as_posix()
        export = Export({name: without_hidden(redact(text)).encode()})
        export.written[f"blocks in {self.name}"] = len(self.version().document.blocks)
        if kind := secret_in(text):
            export.withheld.append(f"{self.path}: A secret ({kind}) was redacted.")
        return export

    def left_out(self, caller: Caller) -> list[str]:
        return [f"{counted(self._known[1], 'block')} of {self.name}"] * bool(self._known[1])

    def notices(self, caller: Caller) -> list[str]:
        notice = f"{self.name} holds both sides of a merge conflict. See merkwerk doctor."
        return [notice] * bool(self._known[2])

    def counts(self, caller: Caller) -> dict[str, int]:
        return {"blocks": super().counts(caller)["items"]}

    def problems(self, caller: Caller) -> Iterator[Problem]:
        # What lies between the blocks reaches a snapshot too.
        for line, part in self.version().document.parts():
            if secret := secret_in(part):
                message = f"Holds a secret ({secret}), so this part is withheld."
                remedy = "Remove the secret from the file, and replace it where it is used."
                at = line + (secret_line(part.lstrip()) or 1) - 1
                yield Problem(self.path, at, message, remedy)
            if takeover := takeover_in(part):
                message = f"Holds text that may take over an assistant ({takeover})."
                remedy = "Read it, and remove it unless you meant it."
                yield Problem(self.path, line, message, remedy)
            if MERGE_START in part:
                remedy = "Keep what is true, and delete the three marker lines."
                yield Problem(self.path, line, "Holds both sides of a merge conflict.", remedy)

    def _indexed_version(self) -> Version | None:
        select = "SELECT text, outline FROM profiles WHERE place = ? AND outline IS NOT NULL"
        for text, stored in self.database.rows(select, self.place):
            document = Document.of_outline(self.target, text or "", stored)
            return Version(None if text is None else text.encode(), document, 0)
        return None


class ProjectStore(ProfileStore):
    sources = ("memory",)
    schema = ""
    route_names = ("facts",)

    def __init__(self, stores: Stores, project: str) -> None:
        super().__init__(stores, f"project:{project}")
        self.project = project
        self._follow_name()

    @classmethod
    def find(cls, stores: Stores, caller: Caller) -> list[Self]:
        registered = (k for k in stores.projects.in_view(caller) if stores.projects.get(k.id))
        return [stores.get(cls, known.id) for known in registered]

    @classmethod
    def known(cls, stores: Stores) -> list[Self]:
        return [stores.get(cls, known.id) for known in stores.projects.all()]

    @classmethod
    def routes(cls, stores: Stores, caller: Caller) -> list[Route]:
        return [
            Route("facts", [stores.get(cls, k.id)], k, [f"project:{old}" for old in k.merged])
            for k in stores.projects.all()
        ]

    def is_current(self) -> bool:
        self._follow_name()
        return super().is_current()

    def editor(self, change: Change, caller: Caller) -> ProfileEditor:
        if self.stores.projects.resolve(self.project or "") != self.project:
            raise Conflict("The project was merged just now, so nothing changed. Try again.")
        return super().editor(change, caller)

    def export(self, caller: Caller) -> Export:
        return super().export(caller) if self.path.exists() else Export()

    def _follow_name(self) -> None:
        """Another process may have renamed the project."""
        if (known := self.stores.projects.get(self.project)) and known.id == self.project:
            self.name = self.label = f"projects/{known.name}/{FACTS}"
            self.path = self.stores.settings.home / self.name


def _block_of(edit: Edit) -> Block | None:
    if edit.kind != BLOCK or edit.after is None:
        return None
    trail = as_trail(edit.now.get("trail", [[2, edit.about]]))
    return Block(edit.after, bool(edit.now.get("pinned")), about_of(trail), trail)


def _without(text: str, needle: Needle) -> tuple[str, list[tuple[str, str]]]:
    """What is left, and the kind and text of each part that went."""
    gone = [("comment", c) for c in COMMENT.findall(text) if needle.in_text(c)]
    text = COMMENT.sub(lambda found: "" if needle.in_text(found[0]) else found[0], text)
    while needle.in_text(text):
        lines = lines_of(text)
        end = next(n for n in range(1, len(lines) + 1) if needle.in_text("".join(lines[:n])))
        start = next(n for n in reversed(range(end)) if needle.in_text("".join(lines[n:end])))
        blocks, headings = outline(text)
        parts = [("block", b.start, b.end) for b in blocks]
        parts += [("heading", h.start, h.end) for h in headings]
        kind = "line"
        for name, first, last in parts:
            if first < end and start < last:
                kind, start, end = name, min(start, first), max(end, last)
        gone.append((kind, "".join(lines[start:end])))
        text = "".join(lines[:start] + lines[end:])
    return text, gone
