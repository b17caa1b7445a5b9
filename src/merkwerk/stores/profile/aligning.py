"""One text for two copies of a file that hold the same blocks, arranged in different ways."""

import re
from collections.abc import Iterator

from merkwerk.stores.profile.document import Document, owner_of

# What Merkwerk itself puts between blocks.
_FILLER = re.compile(r"(?m)^[ \t]*(§|<!-- -->)[ \t]*\r?$")


def aligned(winner: Document, loser: Document) -> str | None:
    """The winner's text, followed by what only the loser has: comments, and empty sections."""
    extra = [part for part in _between(loser) if part not in winner.text]
    titles = {heading.trail[-1][1] for heading in winner.headings}
    used = {step for block in loser.blocks for step in block.trail}
    for start, end, trail in loser.headings:
        is_empty = trail[-1] not in used and trail[-1] in owner_of(trail)
        extra += [loser.text[start:end].strip()] * (is_empty and trail[-1][1] not in titles)
    gap = winner.newline * 2
    text = gap.join(filter(None, [winner.text.rstrip(), *extra])) + winner.newline
    result = Document.parse(winner.target, text) if extra else winner
    return result.text if _blocks(result) == _blocks(winner) == _blocks(loser) else None


def _blocks(document: Document) -> set[tuple[str, bool, str]]:
    return {(block.text, block.pinned, block.about) for block in document.blocks}


def _between(document: Document) -> Iterator[str]:
    blocks = ((start, document.end(n)) for n, start in enumerate(document.starts))
    done, size = 0, len(document.text)
    for start, end in [*sorted([*blocks, *(h[:2] for h in document.headings)]), (size, size)]:
        if part := _FILLER.sub("", document.text[done:start]).strip():
            yield part
        done = end
