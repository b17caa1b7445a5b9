"""The relations that a question asks along, as in "Where does Ada's manager live?"."""

from merkwerk.graph.mirror import Mirror
from merkwerk.graph.records import Relation
from merkwerk.search.analysis import Query, analyse
from merkwerk.search.words import WordSearch

_MOST_NAMED = 3
_MOST_RELATIONS = 5


def relations_asked(mirror: Mirror, question: str) -> tuple[list[Relation], list[str]]:
    """Relations of the entities that it names, and the far ends of those of a named type."""
    if not mirror.relation_up_to(1 << 62):
        return [], []
    query = Query.parse(question)
    stems = set(query.stems)
    heads = mirror.index.get(WordSearch(mirror.index, [mirror.entity_shelf], query).candidates(20))
    said = set(analyse(question)[0].split())
    named = [
        head.about for head in heads if said >= _stems(head.about) and stems & _stems(head.about)
    ]
    named = sorted(named, key=len, reverse=True)[:_MOST_NAMED]
    touching = mirror.relations_touching(named)
    typed = {kind for kind in {r.relation_type for r in touching} if stems & _stems(kind)}
    asked = [r for r in touching if r.relation_type in typed][:_MOST_RELATIONS]
    between = [r for r in touching if r.source in named and r.target in named and r not in asked]
    ends = [name for r in asked for name in (r.source, r.target) if name not in named]
    few = touching if len(touching) <= _MOST_RELATIONS else []
    return (asked + between or few)[:_MOST_RELATIONS], list(dict.fromkeys(ends))


def _stems(name: str) -> set[str]:
    return set(analyse(name)[0].split())
