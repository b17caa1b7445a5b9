"""`memory_search`: the notes whose best passage fits a query."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from merkwerk.search.analysis import analyse
from merkwerk.search.hits import Hit
from merkwerk.search.ranking import rank
from merkwerk.stores.notes.mirror import Mirror
from merkwerk.stores.notes.records import Note
from merkwerk.stores.notes.values import id_order
from merkwerk.text import shortened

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

    def as_json(self) -> dict[str, Any]:
        return {"memory": self.note.summary(), "score": self.score, "excerpt": self.excerpt}


def search(
    mirror: Mirror, query: str, kinds: Sequence[str], limit: int, by_meaning: bool
) -> list[Match]:
    if query:
        matches = _ranked(mirror, _best_passages(mirror, query, kinds, limit, by_meaning), limit)
    else:
        matches = [Match(s.note, 0, _excerpt(s.note.body, [])) for s in mirror.newest(limit, kinds)]
    shorter = (replace(m, excerpt=shortened(m.excerpt, _SHORT_EXCERPT_LENGTH)) for m in matches)
    return matches[:_FULL_EXCERPTS] + list(shorter)[_FULL_EXCERPTS:]


def _ranked(mirror: Mirror, best: dict[int, Hit], limit: int) -> list[Match]:
    scored = [(_score(s.note, best[s.key]), s.note, best[s.key]) for s in mirror.with_keys([*best])]
    scored.sort(key=lambda found: id_order(found[1].id))
    scored.sort(key=lambda found: (found[0], found[1].updated_at), reverse=True)
    return [Match(note, score, _excerpt_of(note, hit)) for score, note, hit in scored[:limit]]


def _best_passages(
    mirror: Mirror, query: str, kinds: Sequence[str], limit: int, by_meaning: bool
) -> dict[int, Hit]:
    """By the note's key. A few long notes can fill a shallow search, so it deepens as needed."""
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
