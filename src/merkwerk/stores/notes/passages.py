"""A note's body as passages, so that a long one yields the paragraph that matters."""

from collections.abc import Iterator
from dataclasses import replace

from merkwerk.items import Item
from merkwerk.markdown import Block, Heading, lead_in, lines_of, outline
from merkwerk.stores.notes.records import Note
from merkwerk.text import pieces

_WHOLE_UP_TO = 300
_JOINED_UP_TO = 600
# Leaves room for other items in `recall`'s default budget.
_LONGEST = 1200


def passages_of(body: str) -> Iterator[tuple[str, str]]:
    """Each passage's text, with its headings. The last one also gets the words that none has."""
    if len(body) <= _WHOLE_UP_TO:
        yield body, ""
        return
    lines, (blocks, headings) = lines_of(body), outline(body)
    blocks = _joined(blocks, lines) or [Block(0, len(lines), ())]
    used = {heading for block in blocks for heading in block.headings}
    unused = [heading.text for heading in headings if heading not in used]
    parts: list[Block | Heading] = [*blocks, *headings]
    covered = {n for part in parts for n in range(part.start, part.end)}
    unused += [line.strip() for n, line in enumerate(lines) if n not in covered and line.strip()]
    for block in blocks:
        context = [heading.text[:200] for heading in block.headings]
        *earlier, last = list(pieces("".join(lines[block.start : block.end]), _LONGEST)) or [""]
        yield from ((text, " ".join(context)) for text in earlier)
        yield last, " ".join(context + unused * (block is blocks[-1]))


def _joined(blocks: list[Block], lines: list[str]) -> list[Block]:
    """The steps of a list belong together, and so does a lead-in with what it announces."""
    joined: list[Block] = []
    for block in blocks:
        last = joined[-1] if joined else None
        if last and last.headings == block.headings and _belong_together(last, block, lines):
            joined[-1] = replace(block, start=last.start)
        else:
            joined.append(block)
    return joined


def _belong_together(first: Block, second: Block, lines: list[str]) -> bool:
    ending = lines[first.end - 1]
    if first.is_paragraph and lead_in(ending):
        return True
    continues = (first.is_item and second.is_item) or ending.rstrip().rstrip("*_").endswith(":")
    return continues and sum(map(len, lines[first.start : second.end])) <= _JOINED_UP_TO


def items_of(note: Note, shelf: int, parent: int) -> Iterator[Item]:
    for position, (text, headings) in enumerate(passages_of(note.body or note.title)):
        yield Item(
            *(shelf, parent, position, note.id, note.title, text),
            date=note.created_at,
            by=note.source_harness,
            context=" ".join([*note.tags, headings]).strip(),
        )
