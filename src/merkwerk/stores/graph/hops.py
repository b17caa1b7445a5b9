"""The relations that a question asks along, as in "Where does Ada's manager live?"."""

import re
from collections.abc import Iterable, Iterator

from merkwerk.search.analysis import Query, analyse
from merkwerk.stores.graph.mirror import Mirror
from merkwerk.stores.graph.records import Relation
from merkwerk.text import spellings

_MOST_RELATIONS = 5
_LONGEST_NAME_WORDS = 4
_MOST_WORDS = 40
_WORD = re.compile(r"\w(?:[\w\u0300-\u036f.+#/-]*[\w\u0300-\u036f+#])?")


def relations_asked(
    mirror: Mirror, question: str, likely: Iterable[str]
) -> tuple[list[Relation], list[str]]:
    """Relations of the entities that it names, and the far ends of those of a named type.

    Of the `likely` entities, a part of the name is enough.
    """
    stems = set(Query.parse(question).stems)
    phrases = (phrase for form in spellings(question) for phrase in _phrases(form))
    named = {name for name in (*phrases, *likely) if stems & _stems(name)}
    touching = mirror.relations_touching(named)
    typed = {kind for kind in {r.relation_type for r in touching} if stems & _stems(kind)}
    asked = [r for r in touching if r.relation_type in typed][:_MOST_RELATIONS]
    between = [r for r in touching if r.source in named and r.target in named and r not in asked]
    ends = [name for r in asked for name in (r.source, r.target) if name not in named]
    few = touching if len(touching) <= _MOST_RELATIONS else []
    return (asked + between or few)[:_MOST_RELATIONS], list(dict.fromkeys(ends))


def _phrases(question: str) -> Iterator[str]:
    """What could be an entity's name. Looking these up is far cheaper than searching all names."""
    words = _WORD.findall(question)[:_MOST_WORDS]
    for start in range(len(words)):
        for end in range(start + 1, min(len(words), start + _LONGEST_NAME_WORDS) + 1):
            phrase = " ".join(words[start:end])
            yield from (phrase, phrase.removesuffix("s"), phrase.title(), phrase.lower())
            yield phrase.replace(" ", "_")


def _stems(name: str) -> set[str]:
    return set(analyse(name)[0].split())
