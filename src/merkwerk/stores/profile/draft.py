"""One file while it is edited: its text, and the edits that lead back to what was read.

An edit's detail holds two ways back. `splices` restore the exact text while the file's digest is
still `now`. After that, `follows` and `precedes` name the blocks that it stood between.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from merkwerk.errors import BadInput, Conflict
from merkwerk.journal.changes import Edit
from merkwerk.storage import files
from merkwerk.stores.profile import splicing
from merkwerk.stores.profile.disk import Reading
from merkwerk.stores.profile.document import Block, Document, Target, Trail, about_of
from merkwerk.stores.profile.mirror import ref_of
from merkwerk.stores.profile.splicing import Splice


class Draft:
    def __init__(self, target: Target, reading: Reading) -> None:
        self.reading = reading
        self.document = Document.parse(target, reading.text)
        self.exists = reading.data is not None
        self.edits: list[Edit] = []
        self._restored: list[bytes] = []

    def data(self) -> bytes | None:
        if not (self.exists or self.document.text):
            return None
        if self.reading.data is not None and self.document.text == self.reading.text:
            return self.reading.data
        return self.reading.encode(self.document.text, self._restored)

    def duplicate_of(
        self, raw: str, besides: int | None = None, under: str | None = None
    ) -> int | None:
        key, blocks = Block(raw, False).key, self.document.blocks
        same = [n for n, b in enumerate(blocks) if b.key == key and n != besides and not b.secret]
        same = [n for n in same if under in (None, blocks[n].about)]
        return min(same, key=lambda n: not blocks[n].pinned, default=None)

    def insert(
        self, raw: str, pinned: bool, trail: Trail = (), preferred: Iterable[int] = ()
    ) -> int:
        step = splicing.insert(self.document, raw, pinned, trail, preferred)
        self._advance(step.document, [step.splice], None, step.number)
        return step.number

    def replace(self, number: int, raw: str) -> None:
        step = splicing.replace(self.document, number, raw)
        self._advance(step.document, [step.splice], number, number)

    def remove(self, number: int) -> None:
        step = splicing.remove(self.document, number)
        self._advance(step.document, [step.splice], number, None)

    def move(self, number: int, raw: str, pinned: bool, back: Edit | None = None) -> int:
        out = splicing.remove(self.document, number)
        preferred = _old_places(out.document, back) if back else ()
        step = splicing.insert(
            out.document, raw, pinned, self.document.blocks[number].trail, preferred
        )
        self._advance(step.document, [out.splice, step.splice], number, step.number)
        return step.number

    def reverse(self, edit: Edit) -> None:
        if edit.before and (encoding := edit.detail.get("encoding")):
            self._restored.append(edit.before.encode(encoding, "replace"))
        if not self._reverse_exactly(edit):
            self._reverse_block(edit)

    def _reverse_exactly(self, edit: Edit) -> bool:
        document, detail = self.document, edit.detail
        if detail.get("now") != _digest(document):
            return False
        splices = [Splice(at, new, old) for at, old, new in reversed(detail["splices"])]
        for at, old, new in splices:
            document = document.spliced(at, at + len(old), new)
        if _digest(document) != detail["was"]:  # the record was rewritten to erase a text
            return False
        was, now = detail["numbers"]
        self._advance(document, splices, now, was)
        self.exists = detail["existed"]
        return True

    def _reverse_block(self, edit: Edit) -> None:
        before, detail = edit.before, edit.detail
        was_pinned, pinned = bool(detail.get("was_pinned")), bool(detail.get("pinned"))
        is_back = (
            before is not None
            and not detail.get("repeated")
            and self.duplicate_of(before, under=edit.about) is not None
        )
        if edit.after is None:
            if before is not None and not is_back:
                trail = self.document.trail_named(edit.about)
                self.insert(before, was_pinned, trail, _old_places(self.document, edit))
            return
        blocks = self.document.blocks
        same = [n for n, block in enumerate(blocks) if block.text == edit.after]
        if not same:
            raise self._conflict("was changed or removed since")
        number = max(
            same, key=lambda n: (blocks[n].pinned == pinned, blocks[n].about == edit.about, n)
        )
        if before is None:
            self.remove(number)
        elif is_back and self.duplicate_of(before, number, edit.about) is not None:
            raise self._conflict("would repeat one that was added since")
        elif was_pinned not in (pinned, blocks[number].pinned):
            self.move(
                number, blocks[number].raw if before == edit.after else before, was_pinned, edit
            )
        elif before != edit.after:
            self.replace(number, before)

    def _advance(
        self, document: Document, splices: list[Splice], was: int | None, now: int | None
    ) -> None:
        blocks = self.document.blocks
        old = None if was is None else blocks[was]
        new = None if now is None else document.blocks[now]
        if new and new.secret:
            raise BadInput(f"The text holds a secret ({new.secret}). Send it without that.")
        detail: dict[str, Any] = {
            "was_pinned": bool(old and old.pinned),
            "pinned": bool(new and new.pinned),
            "splices": splices,
            "numbers": [was, now],
            "was": _digest(self.document),
            "now": _digest(document),
            "existed": self.exists,
        }
        if old and was is not None:
            detail["follows"] = self._first_ref(reversed(blocks[:was]))
            detail["precedes"] = self._first_ref(blocks[was + 1 :])
            detail["repeated"] = self.duplicate_of(old.raw, was) is not None
            detail["encoding"] = self.reading.encoding_of(old.raw)
        about = new.about if new else old.about if old else ""
        before, after = old.text if old else None, new.text if new else None
        self.edits.append(Edit("block", about, before, after, detail))
        self.document, self.exists = document, True

    def _first_ref(self, blocks: Iterable[Block]) -> str | None:
        return next((ref_of(self.document.target, b.text) for b in blocks if not b.secret), None)

    def _conflict(self, what: str) -> Conflict:
        name = self.reading.path.name
        return Conflict(f"A block in {name} {what}. Undo the later change first.")


def _digest(document: Document) -> str:
    return files.digest(document.text.encode())[:24]


def _old_places(document: Document, edit: Edit) -> Iterator[int]:
    """Where a block stood: beside a neighbour under its heading, else under that heading."""
    beside: list[tuple[bool, int]] = []
    for number, block in enumerate(document.blocks):
        ref, elsewhere = ref_of(document.target, block.text), block.about != edit.about
        if ref == edit.detail.get("follows"):
            beside.append((elsewhere, document.next_line(document.end(number))))
        if ref == edit.detail.get("precedes"):
            beside.append((elsewhere, document.starts[number]))
    yield from (at for elsewhere, at in beside if not elsewhere)
    yield from (h.end for h in document.headings if about_of(h.trail) == edit.about)
    if not edit.about and not edit.detail.get("follows"):
        yield 0
    yield from (at for elsewhere, at in beside if elsewhere)
