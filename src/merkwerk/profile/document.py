"""A profile file's text as a list of blocks."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Literal

from merkwerk.guard import redact, secret_in, shown
from merkwerk.markdown import lines_of, outline
from merkwerk.text import LINE_END

Target = Literal["user", "memory"]
Trail = tuple[tuple[int, str], ...]
"""The level and text of the headings above a place, outermost first."""

MARKER = re.compile(r" {0,3}(?:[-+*]|\d{1,9}[.)])[ \t]+")
# A number or a plus may be part of the statement, as in "3. Mai".
_BULLET = re.compile(r" {0,3}[-*][ \t]+")
_FENCED = re.compile(r"^(```|~~~).*?^\1", re.DOTALL | re.MULTILINE)
_SEPARATOR = re.compile(r"§(?<![^\r\n]§)[ \t]*(?:\r\n|\r|\n|\Z)")


def unmarked(text: str) -> str:
    """A list item's content, without the marker and the indentation that goes with it."""
    lines = LINE_END.split(text)
    if marker := _BULLET.match(text):
        width = marker.end()
        lines = [lines[0][width:], *(re.sub(f"^ {{0,{width}}}", "", line) for line in lines[1:])]
    return "\n".join(lines).strip()


def is_pinned(trail: Trail) -> bool:
    return any(level == 2 and shown(text).lower() == "pinned" for level, text in trail)


@dataclass(frozen=True)
class Block:
    raw: str
    pinned: bool
    trail: Trail = field(default=(), compare=False)

    @cached_property
    def text(self) -> str:
        return shown(self.raw)

    @cached_property
    def secret(self) -> str | None:
        return secret_in(self.raw)

    @cached_property
    def key(self) -> str:
        """Equal for duplicates."""
        return unmarked(self.text)

    @cached_property
    def headings(self) -> list[str]:
        return [shown(redact(text)) for _, text in self.trail]

    @property
    def about(self) -> str:
        return self.headings[-1] if self.headings else ""


@dataclass(frozen=True)
class Document:
    target: Target
    text: str
    blocks: list[Block]
    starts: list[int]
    """Where each block begins in the text."""
    has_entries: bool
    """Whether `§` lines separate the blocks."""

    @classmethod
    def parse(cls, target: Target, text: str) -> "Document":
        has_entries = _has_entries(text)
        return cls(target, text, *_scan(target, text, has_entries, ()), has_entries)

    @property
    def newline(self) -> str:
        found = LINE_END.search(self.text)
        return found[0] if found else "\n"

    def end(self, number: int) -> int:
        return self.starts[number] + len(self.blocks[number].raw)

    def next_line(self, offset: int) -> int:
        found = LINE_END.search(self.text, offset)
        return found.end() if found else len(self.text)

    def heading_ends(self) -> list[tuple[int, int, str]]:
        """Each heading's end in the text, its level and its words."""
        offsets = [0, *accumulate(map(len, lines_of(self.text)))]
        return [(offsets[h.end], h.level, h.text) for h in outline(self.text)[1]]

    def spliced(self, start: int, end: int, new: str) -> "Document":
        """With a stretch replaced. Parses only its surroundings, if those come out as they were."""
        text = self.text[:start] + new + self.text[end:]
        if _has_entries(text) != self.has_entries:
            return self.parse(self.target, text)
        shift = len(text) - len(self.text)
        first = max(bisect_left(self.starts, start) - 2, 0)
        last = bisect_left(self.starts, end) + 1
        left, trail = (self.starts[first], self.blocks[first].trail) if first else (0, ())
        inside = last < len(self.blocks)
        right = self.end(last) + shift if inside else len(text)
        blocks, starts = _scan(self.target, text[left:right], self.has_entries, trail)
        edges = [(0, first)] * bool(first) + [(-1, last)] * inside
        if not all(
            blocks
            and blocks[new] == self.blocks[old]
            and blocks[new].trail == self.blocks[old].trail
            for new, old in edges
        ):
            return self.parse(self.target, text)
        later = [offset + shift for offset in self.starts[last + 1 :]]
        return Document(
            self.target,
            text,
            self.blocks[:first] + blocks + self.blocks[last + 1 :],
            self.starts[:first] + [left + offset for offset in starts] + later,
            self.has_entries,
        )


def _has_entries(text: str) -> bool:
    return "§" in text and bool(_SEPARATOR.search(_FENCED.sub("", text)))


def _scan(
    target: Target, text: str, has_entries: bool, trail: Trail
) -> tuple[list[Block], list[int]]:
    separators = _SEPARATOR.finditer(text if has_entries else "")
    cuts = [0, *(at for found in separators for at in found.span()), len(text)]
    ends: list[tuple[int, Trail]] = []
    starts: list[int] = []
    for left, right in zip(cuts[::2], cuts[1::2], strict=True):
        offsets = list(accumulate(map(len, lines_of(text[left:right])), initial=left))
        found, headings = outline(text[left:right])
        parts = [(b.start, b.end, 0, "") for b in found]
        parts += [(h.start, h.end, h.level, h.text) for h in headings]
        continues = False
        for first, last, level, title in sorted(parts):
            if level:
                trail = (*(outer for outer in trail if outer[0] < level), (level, title))
                continues = False
                continue
            if continues:  # an entry may have several paragraphs
                ends.pop()
            else:
                starts.append(offsets[first])
            ends.append((offsets[last], trail))
            continues = has_entries
    blocks = [
        Block(text[start:end].rstrip("\r\n"), target == "memory" and is_pinned(above), above)
        for start, (end, above) in zip(starts, ends, strict=True)
    ]
    return blocks, starts
