"""What differs between two versions of a profile file, as edits.

| kind    | before, after | each side                                                          |
|---------|---------------|--------------------------------------------------------------------|
| block   | its text      | trail, pinned, follows (the ref before it), and by and date        |
| heading | its title     | trail                                                              |
| layout  | none          | digest, cuts (offset and lines), legacy (the lines that are cp1252) |

A copy that is the same to the byte takes the layout. Any other takes the blocks and headings.
"""

import json
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from itertools import accumulate, product
from typing import Any

from merkwerk.items import Item
from merkwerk.journal.changes import LAYOUT, Edit
from merkwerk.markdown import lines_of
from merkwerk.storage import files
from merkwerk.stores.profile.document import Block, Document, about_of, owner_of
from merkwerk.text import common_ends

BLOCK, HEADING = "block", "heading"
_MOST_COMPARISONS = 400
_LEAST_LIKENESS = 0.4


def unchanged_ends(old: list[Block], new: list[Block]) -> tuple[int, int]:
    """How many blocks at the start, and then at the end, need no new item.

    Equal blocks may differ in a heading such as `## Notes`, which the index holds too.
    """

    def with_same_trail(ones: Iterable[Block], others: Iterable[Block], most: int) -> int:
        pairs = zip(range(most), ones, others, strict=False)
        return next((n for n, one, other in pairs if one.trail != other.trail), most)

    start, end = common_ends(old, new)
    return with_same_trail(old, new, start), with_same_trail(reversed(old), reversed(new), end)


def same_blocks(old: list[Item], new: list[Item]) -> dict[int, int]:
    """For each new item that was there before, which one it was. Its own section comes first."""
    origins: dict[int, int] = {}
    for depth in (3, 2, 1):
        taken = set(origins.values())
        free: defaultdict[object, deque[int]] = defaultdict(deque)
        for number, item in enumerate(old):
            if number not in taken:
                free[(item.text, item.about, item.shelf)[:depth]].append(number)
        for number, item in enumerate(new):
            same = free[(item.text, item.about, item.shelf)[:depth]]
            if same and number not in origins:
                origins[number] = same.popleft()
    return origins


def block_edits(
    old: list[Item], new: list[Item], origins: dict[int, int], pinned: int, first: str | None
) -> Iterator[Edit]:
    """`pinned` is that shelf's id, and `first` the ref of the block before both lists."""

    def side(items: list[Item], number: int) -> dict[str, Any]:
        item, follows = items[number], items[number - 1].ref if number else first
        trail = {"trail": json.loads(item.detail)} if item.detail else {}
        return trail | {"pinned": item.shelf == pinned, "follows": follows} | item.origin

    # An item that format 1 indexed has no trail, and its `about` is only the last heading.
    unmoved = _in_order(
        (was, now)
        for now, was in sorted(origins.items())
        if old[was].shelf == new[now].shelf
        and (old[was].about == new[now].about or not old[was].detail)
    )
    before = origins | {now: was for was, now in _rewordings(old, new, origins).items()}
    # Removals last first, additions first first: each then finds the block that it follows.
    for was in sorted(set(range(len(old))) - set(before.values()), reverse=True):
        yield Edit(BLOCK, old[was].about, old[was].text, None, {"was": side(old, was)})
    for now, item in enumerate(new):
        if now not in before:
            yield Edit(BLOCK, item.about, None, item.text, {"now": side(new, now)})
        elif now not in unmoved:
            detail = {"was": side(old, before[now]), "now": side(new, now)}
            yield Edit(BLOCK, item.about, old[before[now]].text, item.text, detail)


def heading_edits(old: Document, new: Document) -> Iterator[Edit]:
    """Only headings that say whose a block is. The others come and go with the blocks."""
    olds, news = (
        [h.trail for h in document.headings if owner_of(h.trail)[-1:] == h.trail[-1:]]
        for document in (old, new)
    )
    if olds == news:
        return
    matcher = SequenceMatcher(None, [t[-1] for t in olds], [t[-1] for t in news], autojunk=False)
    for tag, a, a_end, b, b_end in matcher.get_opcodes():
        gone, come = olds[a:a_end], news[b:b_end]
        if len(gone) != len(come):  # else each was renamed
            gone, come = [*gone, *[()] * len(come)], [*[()] * len(gone), *come]
        for was, now in zip(gone, come, strict=True) if tag != "equal" else ():
            trails = {"was": was, "now": now}
            sides = {name: {"trail": trail} for name, trail in trails.items() if trail}
            before, after = (trail[-1][1] if trail else None for trail in (was, now))
            yield Edit(HEADING, about_of((now or was)[:-1]), before, after, sides)


def layout_edit(old: str | None, new: str | None, legacy: Callable[[str], list[str]]) -> Edit:
    """None stands for a missing file. Cuts are whole lines, so that a purge finds its text."""
    texts = old or "", new or ""
    start, end = common_ends(*texts)
    start = texts[0].rfind("\n", 0, start) + 1
    end = len(texts[0][len(texts[0]) - end :].partition("\n")[2])
    lines = [lines_of(text[start : len(text) - end]) for text in texts]
    offsets = [list(accumulate(map(len, own), initial=start)) for own in lines]
    opcodes = SequenceMatcher(None, lines[0], lines[1]).get_opcodes()
    hunks = [bounds for tag, *bounds in opcodes if tag != "equal"]
    sides: dict[str, Any] = {}
    for n, (name, text) in enumerate((("was", old), ("now", new))):
        cuts = [[offsets[n][h[2 * n]], "".join(lines[n][h[2 * n] : h[2 * n + 1]])] for h in hunks]
        sides[name] = {"digest": digest_of(text), "cuts": cuts}
    if lost := [line for _, cut in sides["was"]["cuts"] for line in legacy(cut)]:
        sides["was"]["legacy"] = lost
    return Edit(LAYOUT, "", None, None, sides)


def digest_of(text: str | None) -> str | None:
    return None if text is None else files.digest(text.encode())[:24]


def fits(text: str | None, edit: Edit) -> bool:
    """Whether a layout edit starts from this text, and knows all that it leads to."""
    return edit.was["digest"] == digest_of(text) and [0, None] not in edit.now["cuts"]


def laid_out(text: str, edit: Edit) -> str | None:
    """The text after a layout edit whose `was` it is."""
    parts, done = [], 0
    for (at, old), (_, new) in zip(edit.was["cuts"], edit.now["cuts"], strict=True):
        parts += [text[done:at], new]
        done = len(text) if old is None else at + len(old)  # format 1 kept only the older text
    return "".join([*parts, text[done:]]) if edit.now["digest"] else None


def _in_order(pairs: Iterable[tuple[int, int]]) -> set[int]:
    """The new numbers of the longest run that has kept its old order. The rest has moved."""
    ends: list[int] = []
    runs: list[Any] = []
    for was, now in pairs:
        length = bisect_left(ends, was)
        ends[length : length + 1] = [was]
        runs[length : length + 1] = [(now, length and runs[length - 1])]
    kept, run = set(), runs and runs[-1]
    while run:
        kept.add(run[0])
        run = run[1]
    return kept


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
