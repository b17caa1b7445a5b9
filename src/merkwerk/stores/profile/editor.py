"""One change to a profile file. It edits the text; the edits are read off the result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from merkwerk.caller import Caller
from merkwerk.errors import BadInput, Conflict
from merkwerk.items import Item
from merkwerk.journal.changes import LAYOUT, Change, Edit
from merkwerk.storage import files
from merkwerk.storage.writes import Replacement, Write
from merkwerk.stores.profile import difference, splicing
from merkwerk.stores.profile.difference import BLOCK, HEADING
from merkwerk.stores.profile.document import (
    COMMENT,
    MARKER,
    Block,
    Document,
    Trail,
    about_of,
    as_trail,
)
from merkwerk.stores.protocol import Editor, changed_since
from merkwerk.stores.retyping import retyped
from merkwerk.text import quoted

if TYPE_CHECKING:
    from merkwerk.stores.profile.store import ProfileStore, Version


class ProfileEditor(Editor):
    store: "ProfileStore"

    def __init__(
        self, store: "ProfileStore", change: Change | None, caller: Caller | None = None
    ) -> None:
        super().__init__(store, change, caller)
        self.version = version = store.version()
        self.document = version.document
        self._exists, self._data = version.data is not None, version.data
        self._origins: dict[str, dict[str, Any]] = {}
        self._legacy: list[str] = []

    def add(self, text: str, pinned: bool = False) -> tuple[str, bool]:
        """Returns the block's ref and whether it is new. Pinning a duplicate moves it."""
        # At the start of a file, U+FEFF would be read back as a BOM.
        raw, blocks = splicing.form(self.document, text.lstrip("\ufeff")), self.document.blocks
        if not (same := self.document.holding(raw)):
            self.document = splicing.insert(self.document, raw, pinned)
            return Block(raw, pinned).ref(self.store.target), True
        number = min(same, key=lambda n: (bool(blocks[n].about), not blocks[n].pinned))
        if (block := blocks[number]).about:
            self.notices.append(f"It is under {quoted(block.about)}. For another, name them.")
        if pinned and not block.pinned:
            self._move(number, block.raw, True, block.trail)
        return block.ref(self.store.target), False

    def revise(self, item: Item, text: str | None) -> str:
        block = self.document.blocks[number := self._seen(item)]
        if text is None:
            self.document = splicing.remove(self.document, number)
            return ""
        marker, text = MARKER.match(block.raw), self.guard.admit_line("new_text", text)
        raw = splicing.form(self.document, text.lstrip("\ufeff"), marker[0] if marker else "")
        if (raw := retyped(block.raw, raw, self.document.newline)) != block.raw:
            others = (self.document.blocks[n] for n in self.document.holding(raw) if n != number)
            if any(other.about == block.about for other in others):
                raise BadInput("Another block already says this. Remove this one instead.")
            self.document = splicing.replace(self.document, number, raw)
        return self.document.ref(number) or ""

    def set_pinned(self, item: Item, pinned: bool) -> None:
        if (block := self.document.blocks[number := self._seen(item)]).pinned != pinned:
            self._move(number, block.raw, pinned, block.trail)

    def take_over(self, other: "ProfileEditor") -> None:
        """Move all that another file holds into this one, with its headings, pins and origins."""
        if other.version.has_secret:
            raise Conflict(f"{other.store.name} holds a secret. Remove it by hand first.")
        shelves = other.store.shelves(self.caller)
        items = (item for shelf in shelves for item in other.store.index.under(shelf.id, 0))
        origins = {item.ref: item.origin for item in items}
        for block in other.document.blocks:
            self._take_block(block, origins.get(block.ref(other.store.target), {}))
        comments = [c for c in COMMENT.findall(other.document.text) if c not in self.document.text]
        text = (2 * self.document.newline).join([*comments, self.document.text])
        self.document = Document.parse(self.store.target, text)
        other.document, other._exists = Document.parse(other.store.target, ""), False

    def take_one(self, other: "ProfileEditor", item: Item) -> str:
        """Move a block here from another file. Returns its new ref."""
        block = other.document.blocks[other._seen(item)]
        other.revise(item, None)
        # Where it was said no longer narrows where it holds.
        self._take_block(block, {"by": item.by, "date": item.date, "project": self.store.project})
        return block.ref(self.store.target)

    def write_whole(self, text: str, expected_digest: str) -> None:
        """Take a whole new text, as from an editor."""
        self.caller.require("pins")
        if self.version.digest != expected_digest:
            raise Conflict(f"{self.store.name} has changed since it was loaded. Load it again.")
        if self.version.has_secret:
            raise Conflict(f"Saving would drop a secret in {self.store.name}. Edit it by hand.")
        text = retyped(self.document.text, text.lstrip("\ufeff"), self.document.newline)
        self.document = Document.parse(self.document.target, text)

    def apply_all(self, edits: Iterable[Edit], checked: bool = False) -> None:
        by_kind = defaultdict[str, list[Edit]](list)
        for edit in edits:
            by_kind[edit.kind].append(edit)
            if edit.kind == BLOCK and edit.after and "by" in edit.now:
                block = Block(edit.after, False, about_of(self._trail(edit)))
                self._origins[block.ref(self.store.target)] = edit.now
        for edit in by_kind[LAYOUT]:
            self._legacy = edit.now.get("legacy", [])
            if difference.fits(self.document.text if self._exists else None, edit):
                text = difference.laid_out(self.document.text, edit)
                self.document = Document.parse(self.document.target, text or "")
                self._exists = text is not None
                return
        # Inner headings go first. A renamed one takes its blocks along, before others can empty.
        headings = sorted(by_kind[HEADING], key=lambda edit: -len(edit.was.get("trail", ())))
        renames = [edit for edit in headings if edit.before and edit.after]
        others = [edit for edit in headings if edit not in renames]
        try:
            super().apply_all([*renames, *by_kind[BLOCK], *others], checked)
        except BadInput as error:
            raise Conflict(f"This cannot be done in {self.store.name}. {error}") from error

    def check(self, edit: Edit) -> None:
        if edit.kind == BLOCK and edit.before is not None:
            old, new = self._numbers(edit)
            is_move = edit.before == edit.after
            if old is None and not (is_move and new is not None):
                raise changed_since(f"The block {quoted(edit.before)}")
            if new is not None and not is_move:
                raise Conflict("That would repeat a block that was added since. Undo that first.")

    def apply(self, edit: Edit) -> None:
        if edit.kind == HEADING:
            self._edit_heading(edit)
            return
        (old, new), trail, document = self._numbers(edit), self._trail(edit), self.document
        pinned = bool(edit.now.get("pinned"))
        if old is None:
            if new is None and edit.after is not None:  # also where its forerunner is gone
                places = _beside(document, edit)
                self.document = splicing.insert(document, edit.after, pinned, trail, places)
        elif edit.after is None or new not in (None, old):
            self.document = splicing.remove(document, old)
        else:
            block = document.blocks[old]
            pinned = block.pinned if bool(edit.was.get("pinned")) == pinned else pinned
            raw = block.raw if edit.before == edit.after else edit.after
            reordered = raw == block.raw and edit.now.get("follows", "") != document.ref(old - 1)
            if reordered or (block.pinned, block.about) != (pinned, about_of(trail)):
                self._move(old, raw, pinned, trail, edit)
            elif raw != block.raw:
                self.document = splicing.replace(document, old, raw)

    def writes(self) -> Iterator[Write]:
        old, new = self.version, self.document
        if not self.caller.may("pins") and _pins(old.document) != _pins(new):
            self.caller.require("pins")
        if new.text != old.document.text or (old.data and not self._exists):
            exists = self._exists or bool(new.text)
            self._data = old.encode(new.text, self._legacy) if exists else None
            path = self.store.path.resolve()
            # Under the lock, any such file is left over from a crash, and may hold erased text.
            for stale in files.temporaries(path):
                stale.unlink(missing_ok=True)
            yield Replacement(path, old.data, self._data)

    def finish(self) -> None:
        if self._data != self.version.data:
            new = replace(self.version, data=self._data, document=self.document)
            self.follow(self.version, new, partly=True)

    def follow(self, old: "Version | None", new: "Version", partly: bool = False) -> None:
        """Make the index hold the new version. With `partly` it is known to hold the old one."""
        store, blocks = self.store, new.document.blocks
        start, end, old_end = 0, 0, 1 << 62
        if old and partly:
            start, end = difference.unchanged_ends(old.document.blocks, blocks)
            old_end = len(old.document.blocks) - end
        shelves = [store.shelf(pinned) for pinned in (False, True)]
        olds = [item for shelf in shelves for item in store.index.under(shelf, 0, start, old_end)]
        olds.sort(key=lambda item: item.position)
        news = [
            store.item(block, number, shelves[block.pinned])
            for number, block in enumerate(blocks[start : len(blocks) - end], start)
            if not block.secret and block.text.strip()
        ]
        if end and (distance := len(blocks) - end - old_end):
            store.index.shift(store.index.shelves(store.source, store.place), old_end, distance)
        origins = difference.same_blocks(olds, news)
        kept = {n: was for n, was in origins.items() if _indexed(olds[was]) == _indexed(news[n])}
        for number in set(range(len(olds))) - set(kept.values()):
            self.writer.remove(olds[number])
        store.index.set_positions((news[now].position, olds[was]) for now, was in kept.items())
        for number, item in enumerate(news):
            carried = olds[origins[number]].origin if number in origins else None
            self.stamped(item, carried or self._origins.get(item.ref, {}))
            if number not in kept:
                self.writer.add(item)
        if self.change:
            first = new.document.ref(start - 1)
            self.edits += difference.block_edits(olds, news, origins, shelves[1], first)
            self.edits += difference.heading_edits(old.document, new.document) if old else ()
            if old and not (old.has_secret or new.has_secret) and old.text != new.text:
                self.edits.append(difference.layout_edit(old.text, new.text, old.legacy_lines))
        store.remember(new)

    def _take_block(self, block: Block, origin: dict[str, Any]) -> None:
        """Add a block of another file. If this file has the same one, only a pin comes along."""
        if (same := self._find(block.text, block.about)) is None:
            self.document = splicing.insert(self.document, block.raw, block.pinned, block.trail)
            self._origins[block.ref(self.store.target)] = origin
        elif block.pinned and not self.document.blocks[same].pinned:
            self._move(same, block.raw, True, block.trail)

    def _find(self, text: str | None, about: str) -> int | None:
        blocks, same = self.document.blocks, self.document.holding(text) if text else ()
        return next((n for n in same if (blocks[n].text, blocks[n].about) == (text, about)), None)

    def _seen(self, item: Item) -> int:
        """The number of the item's block. Its position tells two equal blocks apart."""
        document = self.document
        if item.position < len(document.blocks) and document.ref(item.position) == item.ref:
            return item.position
        if (number := self._find(item.text, item.about)) is None:
            raise changed_since(f"That block of {self.store.name}")
        return number

    def _numbers(self, edit: Edit) -> tuple[int | None, int | None]:
        """Where the edit's old block and its new one stand."""
        old, new = (self._find(e.after, about_of(self._trail(e))) for e in (edit.inverse(), edit))
        return old, new

    def _trail(self, edit: Edit) -> Trail:
        if "trail" in edit.now or edit.after is None:
            return as_trail(edit.now.get("trail", []))
        # Format 1 recorded only the last heading, and for a pin none.
        document, texts = self.document, (edit.before, edit.after)
        beside = [b for n, b in enumerate(document.blocks) if _is_named(document, n, edit)]
        if edit.before == edit.after and not edit.now.get("pinned") and beside:
            return beside[0].trail
        for block in (*(b for b in document.blocks if b.text in texts), *beside):
            if edit.about in (title for _, title in block.trail) or not (edit.about or block.about):
                return block.trail
        return document.trail_named(edit.about)

    def _move(
        self, number: int, raw: str, pinned: bool, trail: Trail, edit: Edit | None = None
    ) -> None:
        old, document = self.document.blocks[number], splicing.remove(self.document, number)
        for depth in range(len(old.trail), 0, -1) if old.pinned and not pinned else ():
            if old.trail[depth - 1][0] > 2:  # headings that pinning brought along
                document = splicing.without_heading(document, old.trail[:depth])
        places = _beside(document, edit) if edit else ()
        self.document = splicing.insert(document, raw, pinned, trail, places)

    def _edit_heading(self, edit: Edit) -> None:
        was, now = (as_trail(side.get("trail", [])) for side in (edit.was, edit.now))
        document = self.document
        if not now:
            self.document = splicing.without_heading(document, was)
        elif not was:
            self.document = splicing.with_heading(document, now)
        elif heading := next((h for h in document.headings if h.trail == was), None):
            level, title = now[-1]
            line = f"{'#' * level} {title}{document.newline}"
            self.document = document.spliced(heading.start, heading.end, line)


def _beside(document: Document, edit: Edit) -> Iterator[int]:
    """The offsets at which a block would follow the one that it followed before."""
    if "follows" not in edit.now:
        return
    found = (n for n in reversed(range(len(document.blocks))) if _is_named(document, n, edit))
    for number in islice(found, 1) if edit.now["follows"] else [-1]:
        at = document.next_line(document.end(number)) if number >= 0 else 0
        following = document.starts[number + 1 : number + 2] or [len(document.text)]
        trail = as_trail(edit.now.get("trail", []))
        between = [h for h in document.headings if at <= h.start < following[0]]
        yield from (heading.end for heading in between if heading.trail == trail)
        if number >= 0 or not trail:  # before the first block, `at` is above even the file's title
            yield at
        yield from (heading.end for heading in between if heading.trail != trail)
        yield from following


def _is_named(document: Document, number: int, edit: Edit) -> bool:
    return bool((ref := edit.now.get("follows")) and (document.ref(number) or "").startswith(ref))


def _pins(document: Document) -> list[Block]:
    return [block for block in document.blocks if block.pinned]


def _indexed(item: Item) -> tuple[object, ...]:
    return item.shelf, item.ref, item.detail
