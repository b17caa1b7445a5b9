"""The smallest change of a text that adds, replaces or removes one block and no other."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from merkwerk.errors import BadInput
from merkwerk.profile.document import MARKER, Block, Document, is_pinned, unmarked
from merkwerk.text import LINE_END

_PINNED, _UNPINNED = "## Pinned", "## Notes"
_BLANK = " \t\r\n"


class Splice(NamedTuple):
    at: int
    old: str
    new: str


class Step(NamedTuple):
    document: Document
    splice: Splice
    number: int
    """Of the block that it is about."""


def form(document: Document, text: str, marker: str = "") -> str:
    """The text as one block: as it is if it can stand alone, else as a list item."""
    text = LINE_END.sub("\n", text).strip()
    if not text:
        raise BadInput("The text is empty. Send a whole statement.")
    alone = _stands_alone(document, text)
    content = unmarked(text) if alone else text
    own = MARKER.match(text)
    if alone and own and marker and own[0].strip()[-1] == marker.strip()[-1] and content == text:
        marker = ""  # it brings its own of the same kind
    forms = [_as_item(marker, content)] if marker else [text] if alone else []
    # "- ---" would be a rule, hence the second marker.
    for candidate in (*forms, _as_item("- ", content), _as_item("+ ", content)):
        if candidate == text or _stands_alone(document, candidate):
            return candidate.replace("\n", document.newline)
    raise BadInput("The text cannot be stored as one block. Send it as a plain paragraph.")


def insert(document: Document, raw: str, pinned: bool, preferred: Iterable[int] = ()) -> Step:
    """Put a block at the first of the preferred offsets that works, else at its section's end."""
    entry = len(Document.parse(document.target, raw).blocks) > 1
    places = chain(((at, "", "") for at in preferred), _places(document, pinned))
    for at, opening, closing in places:
        number = bisect_left(document.starts, at)
        expected = [*document.blocks[:number], Block(raw, pinned), *document.blocks[number:]]
        body = (document.newline * 2).join(filter(None, (opening, raw, closing)))
        for new in _spaced(document, at, number, body, entry):
            if step := _attempt(document, at, at, new, expected, number):
                return step
    raise _no_way()


def replace(document: Document, number: int, raw: str) -> Step:
    expected = document.blocks.copy()
    expected[number] = Block(raw, expected[number].pinned)
    start, end, newline = document.starts[number], document.end(number), document.newline
    for new in (raw, raw + newline, newline + raw, newline + raw + newline):
        if step := _attempt(document, start, end, new, expected, number):
            return step
    raise _no_way()


def remove(document: Document, number: int) -> Step:
    text, start = document.text, document.starts[number]
    end = document.next_line(document.end(number))
    above, below = text[:start].rstrip(_BLANK), text[end:].lstrip(_BLANK)
    gap_start = document.next_line(len(above)) if above else 0
    gap_end = len(text[: len(text) - len(below)].rstrip(" \t"))
    cuts = []
    if document.has_entries and LINE_END.split(below, 1)[0].rstrip() == "§":
        cuts.append((start, document.next_line(gap_end), ""))
    if document.has_entries and above[-2:] in ("§", "\n§", "\r§"):
        cuts.append((len(above) - 1, end, ""))
    # One of the gaps around it goes too, unless the block has a neighbour directly beside it.
    if not below:
        cuts.append((gap_start, end, ""))
    elif gap_start < start or not above:
        cuts.append((start, gap_end, ""))
    cuts += [(start, end, ""), (start, end, document.newline)]
    cuts.append((start, end, f"{document.newline}<!-- -->{document.newline}"))
    expected = document.blocks[:number] + document.blocks[number + 1 :]
    for left, right, new in cuts:
        if step := _attempt(document, left, right, new, expected, number):
            return step
    raise _no_way()


def _attempt(
    document: Document, start: int, end: int, new: str, expected: list[Block], number: int
) -> Step | None:
    result = document.spliced(start, end, new)
    if result.blocks != expected:
        return None
    return Step(result, Splice(start, document.text[start:end], new), number)


def _places(document: Document, pinned: bool) -> Iterator[tuple[int, str, str]]:
    """Offsets, best first, each with the headings to write before and after the block."""
    size = len(document.text)
    if not pinned:
        # Under the last of several sections, such as "## Carl", it would seem to be about that.
        sections = list(
            dict.fromkeys(b.trail[-1] for b in document.blocks if b.trail and not b.pinned)
        )
        if len(sections) < 2 or sections[-1][0] == 1 or f"## {sections[-1][1]}" == _UNPINNED:
            yield size, "", ""
        yield size, _UNPINNED, ""
    # The last block may be a fence that was never closed, so the one before it is tried too.
    alike = [n for n, block in enumerate(document.blocks) if block.pinned == pinned]
    for number in reversed(alike[-2:]):
        yield document.next_line(document.end(number)), "", ""
        yield document.starts[number], "", ""
    if pinned:
        for end, level, title in document.heading_ends():
            if is_pinned(((level, title),)):
                yield end, "", ""
        yield size, _PINNED, ""
        for at in (*document.starts[-1:], 0):
            yield at, _PINNED, _UNPINNED
    yield 0, "", ""


def _spaced(document: Document, at: int, number: int, body: str, entry: bool) -> Iterator[str]:
    """The body with what may set it apart from the text around that offset."""
    newline, above = document.newline, document.text[max(at - 4, 0) : at]
    ends = LINE_END.sub("\n", above)
    fresh = newline if above and not ends.endswith("\n") else ""
    follows = document.text[at : document.next_line(at)].strip()
    # An entry of several paragraphs needs a `§` again if the file has lost its last one.
    if document.has_entries or entry:
        separator = f"§{newline}"
        for lead, tail in (("", ""), (separator, ""), ("", separator), (separator, separator)):
            yield fresh + lead + body + newline + tail
        return
    if MARKER.match(body) and number and MARKER.match(document.blocks[number - 1].raw):
        yield fresh + body + newline
    lead = fresh + (newline if above and not ends.endswith("\n\n") else "")
    yield lead + body + newline + (newline if follows else "")


def _stands_alone(document: Document, text: str) -> bool:
    """Whether it is one block that does not swallow what may be written after it."""
    sequel = "\n\n# Heading\n§\n." if document.has_entries else "\n\n."
    probe = Document.parse(document.target, text + sequel)
    if [block.raw for block in probe.blocks] != [text, "."]:
        return False
    return probe.has_entries == document.has_entries


def _as_item(marker: str, text: str) -> str:
    first, *rest = text.split("\n")
    indent = " " * len(marker.expandtabs(4))
    return "\n".join([marker + first, *(indent + line if line else "" for line in rest)])


def _no_way() -> BadInput:
    return BadInput("This edit would change other blocks too. Reword it or edit the file by hand.")
