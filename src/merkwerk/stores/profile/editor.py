"""What one change can do to the profile. The index follows at once, the files at the end."""

from collections.abc import Callable

from merkwerk.errors import BadInput, Conflict
from merkwerk.guard import Guard, secret_in
from merkwerk.items import Item
from merkwerk.journal.changes import Change, Edit
from merkwerk.storage.files import digest
from merkwerk.stores.profile import splicing
from merkwerk.stores.profile.document import MARKER, Document, Target, Trail, about_of
from merkwerk.stores.profile.draft import Draft
from merkwerk.stores.profile.mirror import Mirror, ref_of
from merkwerk.text import LINE_END

LAYOUT = "layout"


class Editor:
    def __init__(
        self, change: Change, mirrors: dict[Target, Mirror], open_draft: Callable[[Target], Draft]
    ) -> None:
        self.change = change
        self.drafts: dict[Target, Draft] = {}
        self._mirrors, self._open_draft = mirrors, open_draft

    @property
    def changed(self) -> bool:
        return any(d.edits or d.document.text != d.reading.text for d in self.drafts.values())

    def add(
        self, target: Target, text: str, pinned: bool = False, trail: Trail | None = None
    ) -> tuple[Item, bool]:
        """The block and whether it is new. Pinning a duplicate moves the existing block."""
        _check_pin(target, pinned)
        draft, mirror = self._draft(target), self._mirrors[target]
        raw = splicing.form(draft.document, _clean(text))
        if (
            number := draft.duplicate_of(raw, under=None if trail is None else about_of(trail))
        ) is not None:
            item = mirror.at(number)
            return self.set_pinned(item, True) if pinned else item, False
        number = draft.insert(raw, pinned, trail or ())
        if draft.edits[-1].detail["splices"][0].new.strip("§ \r\n") != raw:
            return self._follow(target, number), True  # a new heading may stand above others
        return mirror.insert(draft.document.blocks[number], number, self.change), True

    def replace(self, item: Item, text: str) -> Item:
        target, draft, number = self._locate(item)
        old = draft.document.blocks[number].raw
        marker = MARKER.match(old)
        raw = splicing.form(draft.document, _clean(text), marker[0] if marker else "")
        if raw != old:
            if draft.duplicate_of(raw, number, item.about) is not None:
                raise BadInput("Another block already says this. Remove this one instead.")
            draft.replace(number, raw)
        return self._follow(target, number)

    def remove(self, item: Item) -> None:
        target, draft, number = self._locate(item)
        draft.remove(number)
        self._mirrors[target].follow(draft.document, self.change)

    def set_pinned(self, item: Item, pinned: bool) -> Item:
        target, draft, number = self._locate(item)
        _check_pin(target, pinned)
        block = draft.document.blocks[number]
        if block.pinned != pinned:
            number = draft.move(number, block.raw, pinned)
        return self._follow(target, number)

    def write_whole(self, target: Target, text: str, expected_digest: str) -> None:
        """Take a whole new text, as from an editor."""
        draft = self._draft(target)
        name, old = draft.reading.path.name, draft.document
        if draft.reading.digest != expected_digest or old.text != draft.reading.text:
            raise Conflict(f"{name} has changed since it was loaded. Load it again.")
        if secret_in(old.text) or any(block.secret for block in old.blocks):
            raise Conflict(f"{name} holds a secret that saving would drop. Edit the file by hand.")
        text = _clean(text)
        if LINE_END.split(text) == LINE_END.split(old.text):
            return
        # A browser sends CRLF whatever the file had.
        self._take(target, LINE_END.sub(old.newline, text), exists=True)

    def _take(self, target: Target, text: str, exists: bool) -> None:
        """Beside the blocks, history keeps the old text, which alone restores the layout."""
        draft = self._draft(target)
        detail = {
            "text": draft.document.text,
            "existed": draft.exists,
            "now": digest(text.encode()),
        }
        draft.document, draft.exists = Document.parse(target, text), exists
        draft.edits += self._mirrors[target].follow(draft.document, self.change)
        draft.edits.append(Edit(LAYOUT, "", None, None, detail))

    def reverse(self, target: Target, edits: list[Edit]) -> None:
        """Undo one change's edits of this file, given in the order in which they were made."""
        draft = self._draft(target)
        whole = edits[-1].detail if edits and edits[-1].kind == LAYOUT else None
        if whole and whole["now"] == digest(draft.document.text.encode()):
            self._take(target, whole["text"], whole["existed"])
            return
        try:
            for edit in reversed(edits):
                if edit.kind != LAYOUT:
                    draft.reverse(edit)
        except BadInput as error:
            raise Conflict(f"This cannot be undone. {error}") from error
        self._mirrors[target].follow(draft.document, self.change)

    def _draft(self, target: Target) -> Draft:
        if target not in self.drafts:
            self.drafts[target] = self._open_draft(target)
        return self.drafts[target]

    def _locate(self, item: Item) -> tuple[Target, Draft, int]:
        target: Target = "user" if item.ref.startswith("u") else "memory"
        draft = self._draft(target)
        blocks = draft.document.blocks
        same = [n for n, block in enumerate(blocks) if block.text == item.text and not block.secret]
        if not same:
            raise Conflict(f"That block is no longer in {draft.reading.path.name}. Look again.")
        if len(same) > 1:
            # The refs of repeated blocks shift when one of them goes; their ids do not.
            items = self._mirrors[target].items()
            by_id = [i.position for i in items if i.id == item.id and i.position in same]
            by_ref = [n for k, n in enumerate(same) if ref_of(target, item.text, k) == item.ref]
            same = by_id or by_ref or same
        return target, draft, same[0]

    def _follow(self, target: Target, number: int) -> Item:
        self._mirrors[target].follow(self.drafts[target].document, self.change)
        return self._mirrors[target].at(number)


def _clean(text: str) -> str:
    # At the start of a file, U+FEFF would be read back as a BOM.
    return Guard().admit("text", text).lstrip("\ufeff")


def _check_pin(target: Target, pinned: bool) -> None:
    if pinned and target == "user":
        raise BadInput("Only MEMORY.md has pinned blocks: USER.md is always sent whole.")
