"""The smallest change of a text that adds, replaces or removes one block and no other."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain, product

from merkwerk.errors import BadInput
from merkwerk.items import HEADING_SEPARATOR
from merkwerk.markdown import lead_in
from merkwerk.stores.profile.document import (
    LEAD_IN,
    MARKER,
    Block,
    Document,
    Heading,
    Trail,
    about_of,
    is_pinned,
    owner_of,
    unmarked,
)
from merkwerk.text import LINE_END

_PINNED, _UNPINNED = "## Pinned", "## Notes"
_BLANK = " \t\r\n"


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


def insert(
    document: Document, raw: str, pinned: bool, trail: Trail = (), preferred: Iterable[int] = ()
) -> Document:
    """Put a block under the headings of `trail` that say whose it is, and under no others.

    It goes to the first of the preferred offsets that works, else to its section's end.
    """
    entry = len(Document.parse(document.target, raw).blocks) > 1
    block = Block(raw, pinned, about_of(trail))
    places = chain(((at, "", "") for at in preferred), _places(document, pinned, trail))
    for at, opening, closing in places:
        number = bisect_left(document.starts, at)
        expected = [*document.blocks[:number], block, *document.blocks[number:]]
        parts = (opening.replace("\n", document.newline), raw, closing)
        body = (document.newline * 2).join(filter(None, parts))
        for new in _spaced(document, at, number, body, entry):
            if result := _attempt(document, at, at, new, expected):
                return result
    raise _no_way()


def replace(document: Document, number: int, raw: str) -> Document:
    expected, old = document.blocks.copy(), document.blocks[number]
    expected[number] = Block(raw, old.pinned, old.about)
    start, end, newline = document.starts[number], document.end(number), document.newline
    forms = (raw, raw + newline, newline + raw, newline + raw + newline)
    for strictly, new in product((True, False), forms):
        if result := _attempt(document, start, end, new, expected, strictly):
            return result
    raise _no_way()


def remove(document: Document, number: int) -> Document:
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
    for strictly, (left, right, new) in product((True, False), cuts):
        if result := _attempt(document, left, right, new, expected, strictly):
            return result
    raise _no_way()


def without_heading(document: Document, trail: Trail) -> Document:
    """Unchanged unless the heading is there and nothing stands below it."""
    for heading in reversed(document.headings):
        end = _section_end(document, heading, nested=True)
        if heading.trail == trail and end <= heading.end:
            above = document.text[: heading.start].rstrip(_BLANK)
            start = document.next_line(len(above)) if heading.start else 0
            return _attempt(document, start, end, "", document.blocks) or document
    return document


def with_heading(document: Document, trail: Trail) -> Document:
    """Unchanged if the heading is there. It goes to the end of the section that it belongs to."""
    if any(heading.trail == trail for heading in document.headings):
        return document
    outer = [heading for heading in document.headings if heading.trail == trail[:-1]]
    at = _section_end(document, outer[-1], nested=True) if outer else len(document.text)
    steps = trail[-1:] if outer else trail
    body = (document.newline * 2).join(f"{'#' * level} {title}" for level, title in steps)
    spaced = next(_spaced(document, at, 0, body, False))
    return _attempt(document, at, at, spaced, document.blocks) or document


def _attempt(
    document: Document, start: int, end: int, new: str, expected: list[Block], strictly: bool = True
) -> Document | None:
    """Only an edit of a lead-in may change whose the blocks below it are, hence `strictly`."""
    result = document.spliced(start, end, new)
    if result.blocks != expected and (strictly or _plain(result.blocks) != _plain(expected)):
        return None
    return result


def _plain(blocks: list[Block]) -> list[tuple[str, bool]]:
    return [(block.raw, block.pinned) for block in blocks]


def _places(document: Document, pinned: bool, trail: Trail) -> Iterator[tuple[int, str, str]]:
    """Offsets, best first, each with the headings to write before and after the block."""
    size, about, owner = len(document.text), about_of(trail), owner_of(trail)
    pins = document.target != "user"
    sections = [h for h in document.headings if (pins and is_pinned(h.trail)) == pinned]
    if not (pinned or about):
        last = document.headings[-1] if document.headings else None
        if not last or (last in sections[-1:] and not about_of(last.trail)):
            yield size, "", ""
        for heading in sections:
            if heading.trail[-1][1].lower() == "notes" and not about_of(heading.trail):
                yield _section_end(document, heading, nested=False), "", ""
        yield size, _closing_title(document) or _UNPINNED, ""
    if trail and trail[-1][0] == LEAD_IN:
        for number, block in enumerate(document.blocks):
            if lead_in(block.raw) == trail[-1][1] and not _announces(document, number):
                yield document.next_line(document.end(number)), "", ""
    # The last block may be a fence that was never closed, so the one before it is tried too.
    alike = [n for n, b in enumerate(document.blocks) if b.about == about and b.pinned == pinned]
    for number in reversed(alike[-2:]):
        yield document.next_line(document.end(number)), "", ""
        yield document.starts[number], "", ""
    for depth in range(len(owner), -1 if pinned else 0, -1):
        for heading in reversed(sections):
            if about_of(heading.trail) == about_of(owner[:depth]):
                missing = _written(owner[depth:], heading.trail[-1][0] + 1)
                yield _section_end(document, heading, nested=bool(missing)), missing, ""
    if pinned:
        opening = f"{_PINNED}\n\n{_written(owner, 3)}".strip()
        yield size, f"{_closing_title(document)}\n\n{opening}".strip(), ""
    else:
        opening = _written(owner, 1 if _closing_title(document) or _is_top(owner) else 2)
        yield size, opening, ""
    # All of that fails if the file ends inside a fence.
    for at in (*document.starts[-1:], 0):
        yield at, opening, _UNPINNED if opening else ""


def _section_end(document: Document, heading: Heading, nested: bool) -> int:
    """After the last words under the heading, with or without its subsections."""
    level = LEAD_IN if not nested else heading.trail[-1][0]
    later = (other for other in document.headings if other.start > heading.start)
    end = next((other.start for other in later if other.trail[-1][0] <= level), len(document.text))
    words = document.text[:end].rstrip(_BLANK)
    return document.next_line(len(words))


def _announces(document: Document, number: int) -> bool:
    below = document.blocks[number + 1 : number + 2]
    return any(level == LEAD_IN for block in below for level, _ in block.trail)


def _is_top(owner: Trail) -> bool:
    return bool(owner) and owner[0][0] == 1


def _closing_title(document: Document) -> str:
    """Under `# Mara`, even `## Notes` would be hers."""
    ends_in_one = document.headings and _is_top(owner_of(document.headings[-1].trail))
    return "# Notes" if ends_in_one else ""


def _written(owner: Trail, level: int) -> str:
    """Headings from this level down. Markdown has six, so the last may hold several."""
    titles, room = [title for _, title in owner], max(6 - level, 0)
    titles = [*titles[:room], *filter(None, [HEADING_SEPARATOR.join(titles[room:])])]
    return "\n\n".join(f"{'#' * min(level + n, 6)} {title}" for n, title in enumerate(titles))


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
