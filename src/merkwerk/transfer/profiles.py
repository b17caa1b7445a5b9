"""Importing USER.md and MEMORY.md."""

import re
from collections import defaultdict
from itertools import pairwise

from merkwerk.errors import BadInput
from merkwerk.guard import secret_in, takeover_in
from merkwerk.markdown import lines_of
from merkwerk.profile import splicing
from merkwerk.profile.disk import Reading
from merkwerk.profile.document import Block, Document, Target, unmarked
from merkwerk.profile.editor import Editor
from merkwerk.storage.decoding import decode
from merkwerk.transfer.ledger import Ledger
from merkwerk.transfer.parcel import Parcel, Report
from merkwerk.wording import quoted

NAMES: dict[Target, str] = {"user": "USER.md", "memory": "MEMORY.md"}
_HEADING = re.compile(r"#{1,6}(?= )")
_NO_TOPIC = {"", "notes", "pinned"}


def read(parcel: Parcel, target: Target, data: bytes) -> None:
    report, name = parcel.report, NAMES[target]
    document = Document.parse(target, report.cleaned(name, decode(data), flag=False))
    text = document.text
    ends = map(document.end, range(len(document.blocks)))
    parts = []
    for start, end in pairwise(sorted({0, *document.starts, *ends, len(text)})):
        part = text[start:end]
        if kind := takeover_in(part):
            line = len(lines_of(text[: end - len(part.lstrip())] + "."))
            report.skip(f"{name}:{line}", f"It reads like an attempt to take over ({kind}).")
            part = "" if start in document.starts else _structure_of(part)
        parts.append(part)
    parcel.profile[target] = "".join(parts)


def _structure_of(gap: str) -> str:
    """Separators and headings alone. Without a heading, its blocks could end up pinned."""
    kept = []
    for line in map(str.strip, lines_of(gap)):
        if heading := _HEADING.match(line):
            kept.append(f"{heading[0]} Notes" if takeover_in(line) else line)
        elif line == "§":
            kept.append(line)
    return "\n\n".join(["", *kept, ""])


def merge(
    parcel: Parcel, target: Target, reading: Reading, ledger: Ledger, editor: Editor | None
) -> None:
    """Add the blocks that the file lacks. Without an editor, only count them."""
    report = parcel.report
    ours = Document.parse(target, reading.text)
    theirs = Document.parse(target, parcel.profile[target])
    topics: defaultdict[str, set[str]] = defaultdict(set)
    for block in ours.blocks:
        topics[block.key].add(_topic(block))
    for text, about in ledger.blocks[target]:
        topics[unmarked(text)].add(about.lower())
    new = [block for block in theirs.blocks if not _is_among(block, topics.get(block.key))]
    report.known += len(theirs.blocks) - len(new)
    # An undone import leaves its headings behind, and they are no reason to merge.
    blank = not ours.blocks and _lines(ours) <= _lines(theirs) | {"", "<!-- -->"}
    if blank and len(new) == len(theirs.blocks):
        merged = theirs
    else:
        merged, new = _with_blocks(ours, new, report)
    if new:
        report.added[f"blocks in {NAMES[target]}"] += len(new)
    if not editor or merged.text == ours.text:
        return
    if secret_in(ours.text) or any(block.secret for block in ours.blocks):
        report.tell(NAMES[target], "Your file holds a secret, so headings were not added to it.")
        for block in new:
            editor.add(target, block.raw, block.pinned)
    else:
        editor.write_whole(target, merged.text, reading.digest)


def _lines(document: Document) -> set[str]:
    return set(map(str.strip, lines_of(document.text)))


def _topic(block: Block) -> str:
    """A first-level heading is the file's title."""
    return block.about.lower() if block.trail and block.trail[-1][0] > 1 else ""


def _is_among(block: Block, topics: set[str] | None) -> bool:
    """The same words under "Ida" and under "Carl" are two facts."""
    topic = _topic(block)
    return bool(topics and (topic in _NO_TOPIC or topics & {topic, *_NO_TOPIC}))


def _with_blocks(
    document: Document, blocks: list[Block], report: Report
) -> tuple[Document, list[Block]]:
    added = []
    for block in blocks:
        try:
            prepared, places = _with_section(document, block)
            raw = splicing.form(prepared, block.raw)
            document = splicing.insert(prepared, raw, block.pinned, places).document
            added.append(block)
        except BadInput as error:
            report.skip(f"{NAMES[document.target]}: {quoted(block.text)}", str(error))
    return document, added


def _with_section(document: Document, block: Block) -> tuple[Document, list[int]]:
    """With the block's headings, and where its section ends."""
    if not (topic := _topic(block)):
        return document, []
    for number in reversed(range(len(document.blocks))):
        other = document.blocks[number]
        if other.pinned == block.pinned and _topic(other) == topic:
            return document, [document.next_line(document.end(number))]
    for end, level, title in document.heading_ends():
        if (level, title) == block.trail[-1]:
            return document, [end]
    above = document.blocks[-1].trail if document.blocks else ()
    trail = [step for step in block.trail[:-1] if step[0] > 1]
    if all(step in above for step in trail):
        trail = []
    lines = [f"{'#' * level} {title}" for level, title in [*trail, block.trail[-1]]]
    size, newline = len(document.text), document.newline
    lead = newline * (0 if not size else 1 if document.text.endswith(newline) else 2)
    document = document.spliced(size, size, lead + (newline * 2).join(lines) + newline)
    return document, [len(document.text)]
