"""A note's passages, and `memory_search`: the notes whose best passage fits a query."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from merkwerk.items import Item
from merkwerk.markdown import Block, Heading, lead_in, lines_of, outline
from merkwerk.search.analysis import analyse
from merkwerk.search.ranking import Hit, rank
from merkwerk.stores.notes.mirror import Mirror, Stored
from merkwerk.stores.notes.records import Note
from merkwerk.stores.notes.values import id_order
from merkwerk.text import pieces, shortened

_WHOLE_UP_TO = 300
_JOINED_UP_TO = 600
# Leaves room for other items in `recall`'s default budget.
_LONGEST = 1200
_EXCERPT_LENGTH = 240
# The thirteen keys of a summary are fixed, so later hits save room on their excerpts.
_FULL_EXCERPTS = 5
_SHORT_EXCERPT_LENGTH = 120
_EXCERPT_LEAD = 60
_TITLE_BONUS = 0.5
_DEEPEST = 6400


@dataclass(frozen=True)
class Match:
    note: Note
    score: float
    excerpt: str
    project: str | None = None
    """The id of its vault's project."""

    def as_json(self) -> dict[str, Any]:
        return {"memory": self.note.summary(), "score": self.score, "excerpt": self.excerpt}


def search(
    mirror: Mirror, query: str, kinds: Sequence[str], limit: int, by_meaning: bool
) -> list[Match]:
    if query:
        matches = _ranked(mirror, _best_passages(mirror, query, kinds, limit, by_meaning), limit)
    else:
        copies = max(Counter(v.project for v in mirror.vaults.values()).values(), default=1)
        newest = mirror.without_copies(mirror.newest(limit * copies, kinds))[:limit]
        matches = [_match(stored, 0, _excerpt(stored.note.body, [])) for stored in newest]
    shorter = (replace(m, excerpt=shortened(m.excerpt, _SHORT_EXCERPT_LENGTH)) for m in matches)
    return matches[:_FULL_EXCERPTS] + list(shorter)[_FULL_EXCERPTS:]


def _ranked(mirror: Mirror, best: dict[int, Hit], limit: int) -> list[Match]:
    notes = mirror.without_copies(mirror.with_keys([*best]))
    scored = [(_score(stored.note, best[stored.key]), stored) for stored in notes]
    scored.sort(key=lambda found: id_order(found[1].note.id))
    scored.sort(key=lambda found: (found[0], found[1].note.updated_at), reverse=True)
    return [_match(s, score, _excerpt_of(s.note, best[s.key])) for score, s in scored[:limit]]


def _match(stored: Stored, score: float, excerpt: str) -> Match:
    return Match(stored.note, score, excerpt, stored.location.vault.project)


def _best_passages(
    mirror: Mirror, query: str, kinds: Sequence[str], limit: int, by_meaning: bool
) -> dict[int, Hit]:
    """Each note's best passage, by the note's key.

    A few long notes can fill a shallow search, so it deepens as needed.
    """
    shelves = [shelf for shelf in mirror.shelves() if shelf.kind in kinds]
    depth = max(50, 2 * limit)
    while True:
        hits = rank(mirror.index, shelves, query, depth, by_meaning)
        best: dict[int, Hit] = {}
        for hit in hits:
            if hit.item.parent not in best and hit.matches:
                best[hit.item.parent] = hit
                if len(best) == 2 * limit:  # some to spare, since titles change the order
                    break
        if len(best) >= limit or len(hits) < depth or not hits[-1].matches or depth >= _DEEPEST:
            return best
        depth *= 4


def _score(note: Note, hit: Hit) -> float:
    stems, named = hit.query.stems, analyse(" ".join([note.title, *note.tags]))[0]
    share = sum(f" {stem} " in named for stem in stems) / max(1, len(stems))
    return round(hit.score * (1 + _TITLE_BONUS * share), 3)


def _excerpt_of(note: Note, hit: Hit) -> str:
    body, passage = " ".join(note.body.split()), " ".join(hit.item.text.split())
    return _excerpt(body, hit.query.stems, max(0, body.find(passage)), len(passage))


def _excerpt(body: str, stems: Sequence[str], start: int = 0, length: int = 0) -> str:
    """From the start of the passage, or from shortly before its first hit if that comes late."""
    body = " ".join(body.split())
    if len(body) <= _EXCERPT_LENGTH:
        return body
    end = start + _EXCERPT_LENGTH
    if length > _EXCERPT_LENGTH:
        words = re.compile(r"\S+").finditer(body, start, start + length)
        hits = (w.start() for w in words if any(f" {s} " in analyse(w[0])[0] for s in stems))
        start = max(start, next(hits, 0) - _EXCERPT_LEAD)
        end = start + _EXCERPT_LENGTH
    elif length > _EXCERPT_LEAD:
        end = start + length
    return "…" * (start > 0) + body[start:end] + "…" * (end < len(body))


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
