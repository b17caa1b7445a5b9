"""The matches of `search_nodes`, in a reply that stays small, and what a reply's parts weigh."""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from json.encoder import encode_basestring

from merkwerk.items import Item
from merkwerk.search.keywords import by_keywords
from merkwerk.search.literal import occurrences
from merkwerk.search.ranking import rank
from merkwerk.stores.graph.mirror import Mirror
from merkwerk.stores.graph.records import Entity, Relation, Subgraph
from merkwerk.text import counted, listed, quoted, spellings

REPLY_CHARACTERS = 30_000
ROOM = REPLY_CHARACTERS - 1_500
"""For records. The rest is for the notice."""


# What indented JSON puts around the texts of each, their quotes included.
_AROUND_OBSERVATION, _AROUND_HEAD, _AROUND_RELATION = 12, 89, 76


def _escaped(text: str) -> int:
    return len(encode_basestring(text)) - 2


def size_of_observation(text: str) -> int:
    return _escaped(text) + _AROUND_OBSERVATION


def size_of_head(entity: Entity) -> int:
    return _escaped(entity.name + entity.entity_type) + _AROUND_HEAD


def size_of_relation(relation: Relation) -> int:
    return _escaped("".join(relation.triple)) + _AROUND_RELATION


def _size_of_all(entities: list[Entity], relations: list[Relation]) -> int:
    """The sum of those three, in one pass over the text."""
    texts = [text for entity in entities for text in entity.observations]
    size = len(texts) * _AROUND_OBSERVATION + len(entities) * _AROUND_HEAD
    texts += [entity.name + entity.entity_type for entity in entities]
    texts += [r.source + r.target + r.relation_type for r in relations]
    return size + len(relations) * _AROUND_RELATION + _escaped("".join(texts))


# A ranked entity must score this share of the best one, or one shared word would bring in all.
_LEAST_SHARE = 0.5
# Lower, because there the best item mostly gains a tenth for its spelling.
_LEAST_SHARE_BY_KEYWORDS = 0.45
_IN_WORD = re.compile(r"\w").match


@dataclass
class _Match:
    head: Item
    texts: list[str]
    """The observations that match, best first."""


def search(mirror: Mirror, query: str, limit: int, literal: bool) -> Subgraph:
    """Literal matches as the reference server finds them, else ranked ones."""
    matches, total = _literal(mirror, [query] if literal else spellings(query), limit)
    notices = []
    if total > limit:
        notices.append(
            f"{total} entities match; these are the best {limit}. Ask with a narrower query."
        )
    elif not matches and not literal and (matches := _ranked(mirror, query, limit)):
        notices.append(
            "No entity contains the query literally. These are ranked matches for its words, "
            "best first."
        )
    found = _fit(mirror, matches)
    found.notices[:0] = notices
    return found


def _literal(mirror: Mirror, forms: list[str], limit: int) -> tuple[list[_Match], int]:
    """In file order if all fit. Else the best: exact name, name, whole word, most matches."""
    if not (query := forms[0]):
        first = itertools.islice(mirror.heads(), limit)
        return [_Match(head, []) for head in first], mirror.entity_shelf.size
    index, shelves = mirror.index, (mirror.entity_shelf, mirror.observation_shelf)
    heads, texts = {}, defaultdict(list)
    rows = [row for form in forms for row in occurrences(index, form, *shelves)]
    for key, parent, name, text in dict.fromkeys(rows) if len(forms) > 1 else rows:
        if parent:
            texts[parent].append(text)
        else:
            heads[key] = name, text
    keys = heads.keys() | texts.keys()
    if len(keys) > limit:
        best = _best(query, heads, texts, limit)
        chosen = sorted(index.get(best), key=lambda head: best.index(head.id))
    else:
        chosen = sorted(index.get(keys), key=lambda head: head.position)
    return [_Match(head, texts[head.id]) for head in chosen], len(keys)


def _best(
    query: str, heads: dict[int, tuple[str, str]], texts: dict[int, list[str]], limit: int
) -> list[int]:
    """Of the entities with these matching names and types, and these matching observations."""
    needle = query.lower()

    def by_name(key: int) -> tuple[bool, ...]:
        name = heads[key][0]
        return name == query, name.lower() == needle, _holds_whole(name, needle)

    def by_word(key: int) -> bool:
        return any(_holds_whole(t, needle) for t in (*heads.get(key, ()), *texts.get(key, ())))

    # By key: how many texts match, how short the shortest is, and how new the entity.
    matches = {key: (1, 0, key) for key in heads}
    matches |= {k: (len(own) + (k in heads), -min(map(len, own)), k) for k, own in texts.items()}
    named = {key for key, (name, _) in heads.items() if needle in name.lower()}
    best = sorted(named, key=lambda key: (by_name(key), by_word(key), matches[key]), reverse=True)
    in_parts: list[int] = []
    # Whole words are costly to tell, so the look ends once there are enough.
    for _, _, key in sorted(matches.values(), reverse=True):
        if len(best) >= limit:
            break
        if key not in named:
            (best if by_word(key) else in_parts).append(key)
    return (best + in_parts)[:limit]


def _holds_whole(text: str, needle: str) -> bool:
    """Whether the needle stands in it with no part of a word on either side."""
    text, start = text.lower(), -1
    while (start := text.find(needle, start + 1)) >= 0:
        before = start and _IN_WORD(text, start - 1)
        if not (before or _IN_WORD(text, start + len(needle))):
            return True
    return False


def _ranked(mirror: Mirror, query: str, limit: int) -> list[_Match]:
    index, shelves = mirror.index, (mirror.entity_shelf, mirror.observation_shelf)
    texts: dict[int, list[str]] = {}

    def has_place(item: Item, score: float, least: float) -> bool:
        return (item.parent or item.id) in texts or (len(texts) < limit and score >= least)

    def place(item: Item) -> None:
        texts.setdefault(item.parent or item.id, []).extend([item.text] if item.parent else [])

    for score, item in (scored := by_keywords(index, *shelves, query, max(100, 2 * limit))):
        if has_place(item, score, _LEAST_SHARE_BY_KEYWORDS * scored[0][0]):
            place(item)
    least = 0.0
    for hit in () if scored else rank(index, shelves, query):
        if has_place(hit.item, hit.score, least) and hit.matches:  # `matches` is costly
            least = least if texts else _LEAST_SHARE * hit.score
            place(hit.item)
    heads = {head.id: head for head in index.get(texts)}
    return [_Match(heads[key], matching) for key, matching in texts.items()]


class _Room:
    def __init__(self) -> None:
        self.left = ROOM

    def take(self, size: int) -> bool:
        fits = size <= self.left
        self.left -= size * fits
        return fits


def _fit(mirror: Mirror, matches: list[_Match]) -> Subgraph:
    """The whole entities if they fit. Else matching observations first, shared out evenly."""
    whole = mirror.entities([match.head for match in matches])
    relations = mirror.relations_touching(entity.name for entity in whole)
    if _size_of_all(whole, relations) <= ROOM:
        return Subgraph(whole, relations)
    room = _Room()
    kept: dict[str, set[str]] = {e.name: set() for e in whole if room.take(size_of_head(e))}

    def share_out(wanted: list[tuple[str, list[str]]]) -> None:
        turns = itertools.zip_longest(*([(name, t) for t in texts] for name, texts in wanted))
        for name, text in filter(None, itertools.chain.from_iterable(turns)):
            if name in kept and text not in kept[name] and room.take(size_of_observation(text)):
                kept[name].add(text)

    share_out([(match.head.about, match.texts) for match in matches])
    # Relations may take a third of what is left now, and whatever remains at the end.
    reserve = room.left * 2 // 3
    room.left -= reserve
    inner_first = sorted(relations, key=lambda r: not (r.source in kept and r.target in kept))
    triples = {r.triple for r in inner_first if room.take(size_of_relation(r))}
    room.left += reserve
    share_out([(entity.name, list(reversed(entity.observations))) for entity in whole])
    left_out = [r for r in inner_first if r.triple not in triples]
    triples |= {r.triple for r in left_out if room.take(size_of_relation(r))}
    found = Subgraph(relations=[relation for relation in relations if relation.triple in triples])
    for entity in whole:
        if entity.name in kept:
            texts = [text for text in entity.observations if text in kept[entity.name]]
            found.entities.append(replace(entity, observations=texts))
    _note_omissions(found, whole, relations)
    return found


def _note_omissions(found: Subgraph, whole: list[Entity], relations: list[Relation]) -> None:
    shown = {entity.name: len(entity.observations) for entity in found.entities}
    lacking = {e.name: len(e.observations) - shown.get(e.name, 0) for e in whole}
    names = [quoted(name) for name, count in lacking.items() if count or name not in shown]
    parts = [f"{counted(sum(lacking.values()), 'observation')} of {listed(names)}"] if names else []
    if surplus := len(relations) - len(found.relations):
        parts.append(counted(surplus, "relation"))
    if parts:
        found.notices.append(
            f"To stay small, this reply left out {' and '.join(parts)}; matching observations were "
            "kept first. Use a narrower query, or open_nodes with limit and cursor for everything."
        )
