"""`recall`: the pinned blocks, then the best matches from all stores, within a budget."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from merkwerk.errors import BadInput, NotAllowed, NotFound
from merkwerk.guard import require_text
from merkwerk.items import SOURCES
from merkwerk.memory import past
from merkwerk.memory.moments import Moment, as_timestamp
from merkwerk.memory.results import Fact, Reason, Recalled
from merkwerk.memory.stores import PINNED, Stores, View
from merkwerk.search import selection
from merkwerk.search.hits import Hit
from merkwerk.search.ranking import rank
from merkwerk.stores.graph.hops import relations_asked
from merkwerk.stores.graph.records import Relation
from merkwerk.stores.notes.operations import find
from merkwerk.stores.profile.sessions import Sessions
from merkwerk.text import counted, listed

DEFAULT_BUDGET = 2000
DEFAULT_LIMIT = 10
_DEEPEST = 1000
_MOST_EXPLAINED = 30
_MOST_HOPPED = 2


@dataclass(frozen=True)
class Question:
    query: str
    budget: int = DEFAULT_BUDGET
    limit: int = DEFAULT_LIMIT
    sources: Collection[str] | None = None
    session: str | None = None
    as_of: Moment | None = None
    explain: bool = False


def recall(stores: Stores, question: Question) -> Recalled:
    if not require_text("query", question.query).strip():
        raise BadInput("query is empty. Send a question or a few words.")
    for name, number in (("budget", question.budget), ("limit", question.limit)):
        if number < 0:
            raise BadInput(f"{name} must be 0 or more. Leave it out for the default.")
    sources = set(question.sources or SOURCES)
    if question.session is not None:
        Sessions(stores.home.profile).require(question.session)
        sources.discard("user")  # the session began with it
    if question.as_of is not None and stores.caller.audience == "shared":
        raise NotAllowed("A shared audience cannot look into the past. Leave out as_of.")
    moment = None if question.as_of is None else as_timestamp("as_of", question.as_of)
    view = stores.view(sources)
    vectors = stores.home.index.vectors
    by_meaning = vectors.get_ready()
    if by_meaning and vectors.is_behind():
        view.notices.append("Some items are still being indexed and are found by words only.")
    if moment:
        with past.rewound(view, moment), vectors.provisional():
            hits = _hits(view, question, vectors.get_ready())
            return _with_verdict(stores, view, _answer(view, question, hits, by_meaning), hits)
    with stores.database.reading():
        hits, relations = _hits(view, question, by_meaning), list[Relation]()
        if "graph" in view.places.values():
            likely = [hit.item.about for hit in hits[:3]]
            relations, ends = relations_asked(stores.home.graph.mirror(), question.query, likely)
            hits = _with_hop(view, question.query, hits, ends, by_meaning)
        result = _answer(view, question, hits, by_meaning)
        result.relations = relations if question.budget and question.limit else []
        return _with_verdict(stores, view, result, hits)


def hints(stores: Stores, text: str, budget: int, limit: int) -> list[Fact]:
    view, facts = stores.view(["memory", "graph", "notes"]), list[Fact]()
    by_meaning = stores.home.index.vectors.get_ready()
    with stores.database.reading():
        for hit in selection.strong(_hits(view, Question(text), by_meaning)):
            fact = view.fact(hit.item)
            if not fact.pinned and len(fact.text) <= budget and len(facts) < limit:
                facts.append(fact)
                budget -= len(fact.text)
    return facts


def fetch(stores: Stores, ref: str) -> Fact:
    view = stores.view()
    with stores.database.reading():
        items = stores.home.index.with_ref(ref, view.shelves())
        if not items:
            raise NotFound("No item has this id. It changes with the text, so search again.")
        fact = view.fact(items[0])
        return (
            replace(fact, text=find(view.notes, ref).note.body) if fact.source == "notes" else fact
        )


def pinned_facts(view: View) -> list[Fact]:
    shelves = [shelf for shelf in view.shelves() if shelf.kind == PINNED]
    return [view.fact(item) for shelf in shelves for item in view.notes.index.under(shelf.id, 0)]


def _hits(view: View, question: Question, by_meaning: bool) -> list[Hit]:
    depth = min(_DEEPEST, max(100, 2 * question.limit))
    return selection.good(rank(view.notes.index, view.shelves(), question.query, depth, by_meaning))


def _with_hop(
    view: View, query: str, hits: list[Hit], ends: list[str], by_meaning: bool
) -> list[Hit]:
    """Ask again with the names that the relations lead to, and let the best answers in early."""
    if not ends:
        return hits
    shelves = [shelf for shelf in view.shelves() if shelf.source == "graph"]
    again = rank(view.notes.index, shelves, " ".join([query, *ends]), 30, by_meaning)
    hopped = [hit for hit in again if hit.item.about in ends][:_MOST_HOPPED]
    merged: dict[int, Hit] = {}
    for hit in [*hits[:1], *hopped, *hits[1:]]:
        merged.setdefault(hit.item.id, hit)
    return list(merged.values())


def _answer(view: View, question: Question, hits: list[Hit], by_meaning: bool) -> Recalled:
    pinned = pinned_facts(view)
    result = Recalled(mode="hybrid" if by_meaning else "words", notices=view.notices)
    matches = [(fact, hit) for hit in hits if not (fact := view.fact(hit.item)).pinned]
    candidates: list[tuple[Fact, Hit | None]] = [*((fact, None) for fact in pinned), *matches]
    room, places = question.budget, question.limit
    for number, (fact, hit) in enumerate(candidates):
        left_out: Literal["budget", "limit"] | None = None
        if hit and not places:
            left_out = "limit"
        elif len(fact.text) > room:
            left_out = "budget"
        else:
            result.items.append(fact)
            room, places = room - len(fact.text), places - bool(hit)
        result.omitted += bool(left_out)
        if question.explain and (not left_out or number < len(pinned) + _MOST_EXPLAINED):
            why = (hit.score, hit.words, hit.cosine) if hit else (0.0, [], None)
            result.reasons.append(Reason(fact, *why, left_out))
    wanted = pinned + [fact for fact, _ in matches[: question.limit]]
    if (needed := sum(len(fact.text) for fact in wanted)) > question.budget:
        missing = sum(fact not in result.items for fact in wanted)
        result.notices.append(
            f"The budget kept out {counted(missing, 'item')}. A budget of {needed} would do."
        )
    return result


def _with_verdict(stores: Stores, view: View, result: Recalled, hits: list[Hit]) -> Recalled:
    result.weak = not hits or selection.is_weak(hits[0])
    if result.weak and not result.relations:
        names = stores.left_out(view)
        if hits:
            result.notices.append(
                "Even the best match is weak: the memory may not hold the answer."
            )
        elif names or view.incomplete:
            result.notices.append("Nothing that could be searched matches.")
        else:
            result.notices.append("Nothing in the memory matches.")
        if names and stores.caller.audience == "private":
            result.notices.append(
                f"Left out as unreadable or holding a secret: {listed(names)}. "
                "`merkwerk doctor` says why."
            )
    return result
