"""A profile file's text as a list of blocks, each under the headings that say whose it is."""

import functools
import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from merkwerk import markdown
from merkwerk.guard import redact, secret_in, without_hidden
from merkwerk.items import HEADING_SEPARATOR, make_ref
from merkwerk.markdown import SPACES, lead_in, lines_of, outline
from merkwerk.text import LINE_END, caseless, compact_json, composed

Target = str
"""`user`, `memory`, or `project:` and the id of a project."""
Trail = tuple[tuple[int, str], ...]
"""The level and text of the headings above a place, outermost first."""

LEAD_IN = 7
"""A line such as `Mara:` stands in the trail of the list below it, with this level."""
COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
MARKER = re.compile(rf" {{0,3}}(?:[-+*]|\d{{1,9}}[.)])[{SPACES}]+")
# A number or a plus may be part of the statement, as in "3. Mai".
_BULLET = re.compile(rf" {{0,3}}[-*][{SPACES}]+")
MERGE_START = "<<<<<<< "
_MERGE_MARKER = re.compile(r"^(?:[<|>]{7} [^\r\n]*|={7}(?=\r?$))", re.MULTILINE)
_FENCED = re.compile(r"^(```|~~~).*?^\1", re.DOTALL | re.MULTILINE)
_SEPARATOR = re.compile(r"§(?<![^\r\n]§)[ \t]*(?:\r\n|\r|\n|\Z)")
# A first-level heading of these words alone names the file. Any other may name a person.
_TITLE_WORDS = frozenset(
    """
    about agent assistant auto facts human index long md me memories memory my notes persistent
    profile project term the user your benutzer benutzerprofil erinnerungen fakten gedächtnis
    langzeitgedächtnis mein meine mich notizen nutzer nutzerprofil profil über
    """.split()
)


def as_trail(stored: list[Any]) -> Trail:
    return tuple((level, title) for level, title in stored)


def unmarked(text: str) -> str:
    """A list item's content, without the marker and the indentation that goes with it."""
    lines = LINE_END.split(text)
    if marker := _BULLET.match(text):
        width = marker.end()
        lines = [lines[0][width:], *(re.sub(f"^ {{0,{width}}}", "", line) for line in lines[1:])]
    return "\n".join(lines).strip()


@functools.lru_cache(maxsize=4096)
def is_pinned(trail: Trail) -> bool:
    return any(level == 2 and text.lower() == "pinned" for level, text in trail)


@functools.lru_cache(maxsize=4096)
def owner_of(trail: Trail) -> Trail:
    """The headings that say whose a block is: not the file's title, `Pinned` or `Notes`."""

    def tells(level: int, title: str) -> bool:
        words = re.findall(r"\w+", title.lower())
        if level == 1 and _TITLE_WORDS.issuperset(words):
            return False
        return bool(title) and (level, title.lower()) not in ((2, "pinned"), (2, "notes"))

    return tuple(step for step in trail if tells(*step))


@functools.lru_cache(maxsize=4096)
def about_of(trail: Trail) -> str:
    return HEADING_SEPARATOR.join(title for _, title in owner_of(trail))


@dataclass(frozen=True)
class Block:
    raw: str
    pinned: bool
    about: str = ""
    trail: Trail = field(default=(), compare=False)

    @cached_property
    def text(self) -> str:
        return without_hidden(self.raw)

    @cached_property
    def secret(self) -> str | None:
        return secret_in(self.raw)

    @cached_property
    def key(self) -> str:
        """The text in a form that is equal for duplicates."""
        return composed(unmarked(self.text))

    def ref(self, target: str) -> str:
        return make_ref(target[0], self.text, *target.split(":")[1:], within=self.about)

    @property
    def context(self) -> str:
        """The headings that `about` leaves out. They still find the block."""
        return " ".join(title for _, title in self.trail if title not in self.about)


class Heading(NamedTuple):
    start: int
    end: int
    trail: Trail
    """The trail of the blocks below it, so it ends with this heading."""


@dataclass(frozen=True)
class Document:
    target: Target
    text: str
    blocks: list[Block]
    starts: list[int]
    """Where each block begins in the text."""
    headings: list[Heading]
    has_entries: bool
    """Whether `§` lines separate the blocks."""

    @classmethod
    def parse(cls, target: Target, text: str) -> "Document":
        has_entries = _has_entries(text)
        return cls(target, text, *_scan(target, text, has_entries, (), 0), has_entries)

    @classmethod
    def of_outline(cls, target: Target, text: str, stored: str) -> "Document":
        """Like `parse`, from what `as_outline` gave for the same text, and many times quicker."""
        table, numbers, starts, lengths, headings, has_entries = json.loads(stored)
        trails = [as_trail(trail) for trail in table]
        above = [(target != "user" and is_pinned(t), about_of(t), t) for t in trails]
        spans = zip(starts, lengths, numbers, strict=True)
        blocks = [Block(text[at : at + length], *above[n]) for at, length, n in spans]
        found = [Heading(start, end, as_trail(trail)) for start, end, trail in headings]
        return cls(target, text, blocks, starts, found, has_entries)

    def as_outline(self) -> str:
        trails: dict[Trail, int] = {}
        numbers = [trails.setdefault(block.trail, len(trails)) for block in self.blocks]
        lengths = [len(block.raw) for block in self.blocks]
        stored = [[*trails], numbers, self.starts, lengths, self.headings, self.has_entries]
        return compact_json(stored)

    def holding(self, text: str) -> list[int]:
        """The numbers of the blocks that are duplicates of this text, under any heading."""
        key = Block(text, False).key
        word = max(key.split(), key=len, default="")  # spares most blocks a closer look
        return [
            number
            for number, block in enumerate(self.blocks)
            if word in block.raw or not (word.isascii() and block.raw.isprintable())
            if block.key == key and not block.secret
        ]

    def ref(self, number: int) -> str | None:
        """The ref of a block, or None before the first."""
        return self.blocks[number].ref(self.target) if number >= 0 else None

    @property
    def newline(self) -> str:
        found = LINE_END.search(self.text)
        return found[0] if found else "\n"

    def end(self, number: int) -> int:
        return self.starts[number] + len(self.blocks[number].raw)

    def next_line(self, offset: int) -> int:
        found = LINE_END.search(self.text, offset)
        return found.end() if found else len(self.text)

    def trail_named(self, about: str) -> Trail:
        """The trail with this `about`, whatever the letter case, or with this last heading."""
        trails = [*(h.trail for h in self.headings), *dict.fromkeys(b.trail for b in self.blocks)]
        same = (trail for trail in trails if caseless(about_of(trail)) == caseless(about))
        ending = (trail for trail in trails if trail and trail[-1][1] == about)
        new = tuple(enumerate(filter(None, about.split(HEADING_SEPARATOR)), 2))
        return next(same, None) or next(ending, new)

    def parts(self) -> Iterator[tuple[int, str]]:
        """The blocks and what lies between them, each with the line on which its words start."""
        ends = map(self.end, range(len(self.blocks)))
        line = 1
        for start, end in pairwise(sorted({0, *self.starts, *ends, len(self.text)})):
            part = self.text[start:end]
            yield line + len(LINE_END.findall(part, 0, len(part) - len(part.lstrip()))), part
            line += len(LINE_END.findall(part))

    def spliced(self, start: int, end: int, new: str) -> "Document":
        """With a stretch replaced. Parses only its surroundings, if those come out as they were."""
        text = self.text[:start] + new + self.text[end:]
        if _has_entries(text) != self.has_entries or MERGE_START in text:
            return self.parse(self.target, text)
        shift = len(text) - len(self.text)
        first = max(bisect_left(self.starts, start) - 2, 0)
        last = bisect_left(self.starts, end) + 1
        left, trail = (self.starts[first], self.blocks[first].trail) if first else (0, ())
        inside = last < len(self.blocks)
        right = self.end(last) if inside else len(self.text)
        window = text[left : right + shift]
        blocks, starts, headings = _scan(self.target, window, self.has_entries, trail, left)
        edges = [(0, first)] * bool(first) + [(-1, last)] * inside
        for at, number in edges:
            old = self.blocks[number]
            if not blocks or blocks[at] != old or blocks[at].trail != old.trail:
                return self.parse(self.target, text)
        later = (Heading(a + shift, b + shift, t) for a, b, t in self.headings if a >= right)
        return Document(
            self.target,
            text,
            self.blocks[:first] + blocks + self.blocks[last + 1 :],
            self.starts[:first] + starts + [offset + shift for offset in self.starts[last + 1 :]],
            [*(heading for heading in self.headings if heading.start < left), *headings, *later],
            self.has_entries,
        )


def _clean(title: str) -> str:
    return without_hidden(redact(title))


def _has_entries(text: str) -> bool:
    return "§" in text and bool(_SEPARATOR.search(_FENCED.sub("", text)))


def _scan(
    target: Target, text: str, has_entries: bool, trail: Trail, offset: int
) -> tuple[list[Block], list[int], list[Heading]]:
    separators = _SEPARATOR.finditer(text if has_entries else "")
    cuts = [0, *(at for found in separators for at in found.span()), len(text)]
    # Git's `=======` would make a heading of the fact above it.
    unmerged = text
    if MERGE_START in text:
        unmerged = _MERGE_MARKER.sub(lambda line: " " * len(line[0]), text)
    spans: list[tuple[int, int, Trail]] = []
    headings: list[Heading] = []
    for left, right in zip(cuts[::2], cuts[1::2], strict=True):
        offsets = list(accumulate(map(len, lines_of(text[left:right])), initial=left))
        found, titles = outline(unmerged[left:right])
        parts: list[markdown.Block | markdown.Heading] = [*found, *titles]
        previous = None
        for part in sorted(parts, key=lambda part: part.start):
            start, end = offsets[part.start], offsets[part.end]
            if isinstance(part, markdown.Heading):
                trail = (*(t for t in trail if t[0] < part.level), (part.level, _clean(part.text)))
                headings.append(Heading(offset + start, offset + end, trail))
                previous = None
                continue
            if previous and has_entries:  # an entry may have several paragraphs
                start = spans.pop()[0]
            elif previous:
                above, between = text[spans[-1][0] : spans[-1][1]], text[spans[-1][1] : start]
                if not part.continues_list:
                    trail = tuple(step for step in trail if step[0] < LEAD_IN)
                announced = previous.is_paragraph and not (part.is_paragraph or between.strip())
                if announced and (title := lead_in(above)):
                    trail = (*trail, (LEAD_IN, _clean(title)))
            spans.append((start, end, trail))
            previous = part
    pins = target != "user"
    blocks = [
        Block(text[start:end].rstrip("\r\n"), pins and is_pinned(above), about_of(above), above)
        for start, end, above in spans
    ]
    return blocks, [offset + start for start, _, _ in spans], headings
