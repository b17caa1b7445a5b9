"""USER.md and MEMORY.md for a person to read and edit. Call these inside an operation."""

from dataclasses import dataclass
from itertools import islice, pairwise

from merkwerk.errors import BadInput, Conflict, NotAllowed, NotFound
from merkwerk.guard import Guard, secret_in, takeover_in, without_hidden
from merkwerk.journal.changes import Change
from merkwerk.markdown import lines_of
from merkwerk.memory import Memory
from merkwerk.memory.recalling import DEFAULT_BUDGET, pinned_facts
from merkwerk.memory.results import Fact
from merkwerk.memory.stores import PINNED, View
from merkwerk.stores.profile.disk import Reading
from merkwerk.stores.profile.document import Document, Target
from merkwerk.text import LINE_END

PAGE_SIZE = 50


@dataclass(frozen=True)
class Blocks:
    """One page of a file's unpinned blocks."""

    facts: list[Fact]
    total: int
    page: int

    @property
    def has_more(self) -> bool:
        return self.page * PAGE_SIZE < self.total


@dataclass(frozen=True)
class Overview:
    files: dict[Target, Blocks]
    pinned: list[Fact]
    budget: int = DEFAULT_BUDGET

    @property
    def pinned_size(self) -> int:
        """In characters, as `recall` counts them."""
        return sum(len(fact.text) for fact in self.pinned)


@dataclass(frozen=True)
class Whole:
    text: str
    digest: str
    has_secret: bool
    """If so, the text lacks it and cannot be saved."""


def overview(memory: Memory, pages: dict[Target, int]) -> Overview:
    targets = memory.stores.targets()
    view = memory.stores.view(targets)
    with memory.database.reading():
        files = {target: _blocks(view, target, pages.get(target, 1)) for target in targets}
        return Overview(files, pinned_facts(view))


def target_named(memory: Memory, name: str) -> Target:
    for target in memory.stores.targets():
        if target == name:
            return target
    raise NotFound("There is no such file here. Choose one on the profile page.")


def whole(memory: Memory, target: Target) -> Whole:
    store = memory.home.profile
    text, digest = store.text(target_named(memory, target))
    has_secret = bool(secret_in(Reading.of(store.path(target)).text))
    return Whole(LINE_END.sub("\n", text), digest, has_secret)


def save(memory: Memory, target: Target, text: str, digest: str) -> tuple[str | None, list[str]]:
    """Replace a file that still has this digest. Returns the change, if any, and notices."""
    _require_private(memory)
    guard, change = Guard(), Change(memory.caller.name, "edit")
    clean = guard.admit("The text", text)
    notices = guard.notices[:1] if clean != text else []
    notices += _check_takeover(target, whole(memory, target).text, clean)
    with memory.stores.editing(change) as editors:
        editors.profile.write_whole(target, clean, digest)
        changed = editors.profile.changed
    return change.id if changed else None, notices


def set_pinned(memory: Memory, ref: str, pinned: bool) -> str | None:
    """The change, or None if the block already was so."""
    _require_private(memory)
    view = memory.stores.view(["memory"])
    with memory.database.reading():
        items = memory.home.index.with_ref(ref, view.shelves())
    if not items:
        raise Conflict("That entry was changed or removed meanwhile. Load the page again.")
    change = Change(memory.caller.name, "pin" if pinned else "unpin")
    with memory.stores.editing(change) as editors:
        editors.profile.set_pinned(items[0], pinned)
        changed = editors.profile.changed
    return change.id if changed else None


def _blocks(view: View, target: Target, page: int) -> Blocks:
    index = view.notes.index
    shelf = next((s for s in view.shelves() if s.source == target and s.kind != PINNED), None)
    if not shelf or not shelf.size:
        return Blocks([], 0, 1)
    page = max(1, min(page, -(-shelf.size // PAGE_SIZE)))
    start = index.database.value(
        "SELECT position FROM items WHERE shelf = ? AND parent = 0"
        " ORDER BY position LIMIT 1 OFFSET ?",
        *(shelf.id, (page - 1) * PAGE_SIZE),
    )
    items = islice(index.under(shelf.id, 0, start), PAGE_SIZE)
    return Blocks([view.fact(item) for item in items], shelf.size, page)


def _check_takeover(target: Target, old: str, new: str) -> list[str]:
    """Refuses what is new. What the file already held is only pointed out."""
    if not takeover_in(new):
        return []
    known = {part.strip() for _, part in _parts(target, old)}
    notices, rest = [], []
    for start, part in _parts(target, new):
        if not (kind := takeover_in(part)):
            rest.append(part)
            continue
        line = len(lines_of(new[: start + len(part) - len(part.lstrip())] + "."))
        finding = f"Line {line} reads like an attempt to take over an assistant ({kind})"
        if part.strip() not in known:
            raise BadInput(f"{finding}, so nothing was saved. Reword or remove it.")
        notices.append(f"{finding}. It was there before; remove it unless you meant it.")
    # An order may also be spread over several blocks.
    if not takeover_in("".join(p for _, p in _parts(target, old) if not takeover_in(p))):
        Guard(refuse_takeover=True).admit("The text", "".join(rest))
    return notices


def _parts(target: Target, text: str) -> list[tuple[int, str]]:
    """The blocks and what lies between them, with where each starts."""
    document = Document.parse(target, without_hidden(text))
    ends = map(document.end, range(len(document.blocks)))
    cuts = sorted({0, *document.starts, *ends, len(document.text)})
    return [(start, document.text[start:end]) for start, end in pairwise(cuts)]


def _require_private(memory: Memory) -> None:
    if memory.caller.audience == "shared":
        raise NotAllowed("A shared audience cannot change pinned blocks or a whole file.")
