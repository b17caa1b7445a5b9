"""The entities that a caller's words may mean, and the relations that a question asks along."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from merkwerk.search.analysis import Query, analyse, analyse_again
from merkwerk.search.words import WordSearch
from merkwerk.stores.graph.mirror import Mirror
from merkwerk.stores.graph.records import Relation
from merkwerk.stores.graph.withheld import echoed
from merkwerk.text import listed, spellings

_MOST_DESCRIBED = 5
_MOST_CLOSE = 3
_LEAST_LIKENESS = 0.6
_MOST_RELATIONS = 5
_LONGEST_NAME_WORDS = 4
_MOST_WORDS = 40
_WORD = re.compile(r"\w(?:[\w\u0300-\u036f.+#/-]*[\w\u0300-\u036f+#])?")


def close_names(mirror: Mirror, name: str) -> list[str]:
    def likeness(other: str) -> float:
        theirs = analyse(other[:200])[1]
        contained = own.strip() and theirs.strip() and (own in theirs or theirs in own)
        return max(SequenceMatcher(None, own, theirs).ratio(), _LEAST_LIKENESS * bool(contained))

    own = analyse(name[:200])[1]
    scored = [(likeness(other), other) for other in _candidates(mirror, name)]
    close = [other for score, other in sorted(scored, reverse=True) if score >= _LEAST_LIKENESS]
    return [other for other in close if other != name][:_MOST_CLOSE]


def long_form(mirror: Mirror, name: str) -> str | None:
    """The only entity that this name shortens: Lena, Lena H. or Hoffm. for Lena Hoffmann."""

    def shortens(other: str) -> bool:
        theirs = iter(analyse(other[:200])[1].split())
        return all(any(word.startswith(part) for word in theirs) for part in parts)

    parts = analyse(name[:200])[1].split()
    names = list(filter(shortens, _candidates(mirror, name)))
    return names[0] if len(names) == 1 and any(len(part) > 2 for part in parts) else None


def describe_missing(mirror: Mirror, names: Sequence[str]) -> str:
    parts = [echoed(name) for name in names]
    for number, name in enumerate(names[:_MOST_DESCRIBED]):
        if close := close_names(mirror, name):
            parts[number] += f" (did you mean {' or '.join(map(echoed, close))}?)"
    return f"No entity is named {listed(parts, _MOST_DESCRIBED)}."


def relations_asked(
    mirror: Mirror, question: str, likely: Iterable[str]
) -> tuple[list[Relation], list[str]]:
    """Relations of the entities that it names, and the far ends of those of a named type.

    Of the `likely` entities, a part of the name is enough.
    """
    if not mirror.has_relations():
        return [], []
    stems = set(Query.parse(question).stems)
    phrases = (phrase for form in spellings(question) for phrase in _phrases(form))
    names = {*phrases, *(name for name in likely if stems & _stems(name))}
    around = mirror.relations_touching(names)
    # Few phrases are names, so only those are stemmed.
    ends_named = {name for r in around for name in (r.source, r.target)} & names
    named = {name for name in ends_named if stems & _stems(name)}
    touching = [r for r in around if r.source in named or r.target in named]
    typed = {kind for kind in {r.relation_type for r in touching} if stems & _stems(kind)}
    asked = [r for r in touching if r.relation_type in typed][:_MOST_RELATIONS]
    between = [r for r in touching if r.source in named and r.target in named and r not in asked]
    ends = [name for r in asked for name in (r.source, r.target) if name not in named]
    few = touching if len(touching) <= _MOST_RELATIONS else []
    return (asked + between or few)[:_MOST_RELATIONS], list(dict.fromkeys(ends))


def _candidates(mirror: Mirror, name: str) -> list[str]:
    """The names of the entities that a search for this name finds first."""
    search = WordSearch(mirror.index, [mirror.entity_shelf], Query.parse(name[:200]))
    return [head.about for head in mirror.index.get(search.candidates(20))]


def _phrases(question: str) -> Iterator[str]:
    """What could be an entity's name. Looking these up is far cheaper than searching all names."""
    words = _WORD.findall(question)[:_MOST_WORDS]
    for start in range(len(words)):
        for end in range(start + 1, min(len(words), start + _LONGEST_NAME_WORDS) + 1):
            phrase = " ".join(words[start:end])
            yield from (phrase, phrase.removesuffix("s"), phrase.title(), phrase.lower())
            yield phrase.replace(" ", "_")


def _stems(name: str) -> set[str]:
    return set(analyse_again(name)[0].split())
