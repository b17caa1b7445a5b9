"""A profile file's blocks in the index, and what differs between the two."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import product

from merkwerk.items import Item, Shelf, make_ref
from merkwerk.journal.changes import Change, Edit
from merkwerk.search.index import Index, id_list
from merkwerk.stores.profile.document import Block, Document, Target

PLACES: dict[Target, str] = {"user": "memory/USER.md", "memory": "memory/MEMORY.md"}
_MOST_COMPARISONS = 400
_LEAST_LIKENESS = 0.4


def ref_of(target: Target, text: str, repeat: int = 0) -> str:
    return make_ref(target[0], text, str(repeat)) if repeat else make_ref(target[0], text)


class Mirror:
    def __init__(self, index: Index, target: Target) -> None:
        self._index, self._target = index, target

    def shelves(self) -> list[Shelf]:
        return self._index.shelves(self._target, PLACES[self._target])

    def items(self) -> list[Item]:
        items = [item for shelf in self.shelves() for item in self._index.under(shelf.id, 0)]
        return sorted(items, key=lambda item: item.position)

    def at(self, number: int) -> Item:
        found = [next(self._index.under(s.id, 0, number), None) for s in self.shelves()]
        return next(item for item in found if item and item.position == number)

    def insert(self, block: Block, number: int, change: Change) -> Item:
        """Add one block that repeats no other, without looking at the rest."""
        self._index.database.execute(
            "UPDATE items SET position = position + 1"
            f" WHERE shelf IN ({id_list(self.shelves())}) AND parent = 0 AND position >= ?",
            number,
        )
        item = self._item(block, number, self._shelf(block.pinned), 0)
        item.date, item.by = change.at, change.by
        with self._index.writer() as writer:
            return writer.add(item)

    def follow(self, document: Document, change: Change | None) -> list[Edit]:
        """Make the index match the document. Returns how their blocks differed."""
        shelves = {False: self._shelf(False)}
        if self._target == "memory":
            shelves[True] = self._shelf(True)
        old, new = self.items(), []
        seen: Counter[str] = Counter()
        for number, block in enumerate(document.blocks):
            if not block.secret and block.text.strip():
                new.append(self._item(block, number, shelves[block.pinned], seen[block.text]))
                seen[block.text] += 1
        origins = _same_texts(old, new)
        kept = set(origins.values())
        with self._index.writer() as writer:
            for number, item in enumerate(old):
                if number not in kept:
                    writer.remove(item)
            for number, item in enumerate(new):
                if number not in origins:
                    item.date, item.by = (change.at, change.by) if change else (None, None)
                    writer.add(item)
                    continue
                was = old[origins[number]]
                item.date, item.by = was.date, was.by
                if (was.shelf, was.about, was.context) != (item.shelf, item.about, item.context):
                    writer.remove(was)
                    writer.add(item)
                elif (was.position, was.ref) != (item.position, item.ref):
                    update = "UPDATE items SET position = ?, ref = ? WHERE id = ?"
                    self._index.database.execute(update, item.position, item.ref, was.id)
        return list(self._edits(old, new, origins, shelves.get(True)))

    def _edits(
        self, old: list[Item], new: list[Item], origins: dict[int, int], pinned: int | None
    ) -> Iterator[Edit]:
        successors = {was: now for now, was in origins.items()}
        successors |= _rewordings(old, new, origins)
        counts = Counter(item.text for item in old)
        for number, was in enumerate(old):
            now = new[successors[number]] if number in successors else None
            if now and (now.text, now.shelf) == (was.text, was.shelf):
                continue
            detail = {
                "was_pinned": was.shelf == pinned,
                "pinned": bool(now and now.shelf == pinned),
                "follows": ref_of(self._target, old[number - 1].text) if number else None,
                "precedes": next(
                    (ref_of(self._target, i.text) for i in old[number + 1 : number + 2]), None
                ),
                "repeated": counts[was.text] > 1,
            }
            yield Edit("block", (now or was).about, was.text, now.text if now else None, detail)
        for number in sorted(set(range(len(new))) - set(successors.values())):
            added = new[number]
            detail = {"was_pinned": False, "pinned": added.shelf == pinned}
            yield Edit("block", added.about, None, added.text, detail)

    def _shelf(self, pinned: bool) -> int:
        kind = "pinned" if pinned else "block"
        return self._index.make_shelf(self._target, PLACES[self._target], kind)

    def _item(self, block: Block, number: int, shelf: int, repeat: int) -> Item:
        ref = ref_of(self._target, block.text, repeat)
        return Item(shelf, 0, number, ref, block.about, block.text, context=block.context)


def _same_texts(old: list[Item], new: list[Item]) -> dict[int, int]:
    """For each new item that was there before, which one it was. Its own section comes first."""
    origins: dict[int, int] = {}
    for depth in (3, 2, 1):
        taken = set(origins.values())
        free: defaultdict[object, deque[int]] = defaultdict(deque)
        for number, item in enumerate(old):
            if number not in taken:
                free[(item.text, item.shelf, item.about)[:depth]].append(number)
        for number, item in enumerate(new):
            if number not in origins and (
                same := free[(item.text, item.shelf, item.about)[:depth]]
            ):
                origins[number] = same.popleft()
    return origins


def _rewordings(old: list[Item], new: list[Item], origins: dict[int, int]) -> dict[int, int]:
    """Pairs a block that went with one that came after the same unchanged block."""
    gaps: defaultdict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    kept, anchor = set(origins.values()), -1
    for number in range(len(old)):
        if number in kept:
            anchor = number
        else:
            gaps[anchor][0].append(number)
    anchor = -1
    for number in range(len(new)):
        if number in origins:
            anchor = origins[number]
        else:
            gaps[anchor][1].append(number)
    pairs: dict[int, int] = {}
    for gone, come in gaps.values():
        if [old[a].about for a in gone] == [new[b].about for b in come]:
            pairs.update(zip(gone, come, strict=True))
        elif len(gone) * len(come) <= _MOST_COMPARISONS:
            scores = [
                (SequenceMatcher(None, old[a].text.split(), new[b].text.split()).ratio(), a, b)
                for a, b in product(gone, come)
                if old[a].about == new[b].about
            ]
            for likeness, a, b in sorted(scores, reverse=True):
                if likeness >= _LEAST_LIKENESS and a not in pairs and b not in pairs.values():
                    pairs[a] = b
    return pairs
