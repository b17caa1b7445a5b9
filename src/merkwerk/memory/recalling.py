"""Reading across all stores: `recall` within a budget, and a person's overview."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from merkwerk.caller import Caller
from merkwerk.errors import BadInput
from merkwerk.guard import require_text
from merkwerk.items import Moment, as_timestamp
from merkwerk.journal.changes import Loss
from merkwerk.memory.results import Fact, Reason, Recalled
from merkwerk.memory.view import View
from merkwerk.search import confidence, selection
from merkwerk.search.ranking import LONGEST_QUERY, Hit, rank
from merkwerk.stores.collection import Stores
from merkwerk.stores.graph.records import Relation
from merkwerk.stores.protocol import Store
from merkwerk.text import counted, listed

DEFAULT_BUDGET = 2000
DEFAULT_LIMIT = 10
_DEEPEST = 1000
_MOST_EXPLAINED = 30
_MOST_HOPPED = 2
_MOST_FACTS = 20
_GLIMPSE = 4


@dataclass(frozen=True)
class Question:
    query: str
    budget: int = DEFAULT_BUDGET
    limit: int = DEFAULT_LIMIT
    sources: Collection[str] | None = None
    as_of: Moment | None = None
    explain: bool = False


def recall(stores: Stores, caller: Caller, question: Question) -> Recalled:
    is_cut = len(question.query) > LONGEST_QUERY
    question = replace(question, query=require_text("query", question.query[:LONGEST_QUERY]))
    if not question.query.strip():
        raise BadInput("query is empty. Send a question or a few words.", "blank")
    for name, number in (("budget", question.budget), ("limit", question.limit)):
        if number < 0:
            raise BadInput(f"{name} must be 0 or more. Leave it out for the default.")
    if question.as_of is not None:
        caller.require("past")
    moment = None if question.as_of is None else as_timestamp("as_of", question.as_of)
    view, vectors = View(stores, caller, question.sources), stores.index.vectors
    notices = view.notices()
    if is_cut:
        notices.append(f"Only the first {LONGEST_QUERY:,} characters of the query were read.")
    by_meaning = vectors.get_ready()
    if by_meaning and vectors.is_behind():
        notices.append("Some items are still being indexed and are found by words only.")
    with contextlib.ExitStack() as stack:
        stack.enter_context(view.rewound(moment) if moment else stores.database.reading())
        if moment:
            stack.enter_context(vectors.provisional())
            by_meaning = vectors.get_ready()
        hits, relations = _hits(view, question, by_meaning), list[Relation]()
        for store in () if moment else view.stores.values():
            found, ends = store.related(question.query, [hit.item.about for hit in hits[:3]])
            hits = _with_hop(view, store, question.query, hits, ends, by_meaning)
            relations += found if question.budget and question.limit else []
        result = Recalled(relations=relations, notices=notices)
        result.mode = "hybrid" if by_meaning else "words"
        result.weak = confidence.is_weak(hits)
        _fill(result, view, question, hits)
        if result.weak and not relations:
            result.notices += _why_no_answer(view, hits)
        return result


def _hits(view: View, question: Question, by_meaning: bool) -> list[Hit]:
    depth = min(_DEEPEST, max(100, 2 * question.limit))
    return selection.good(view.ranked(question.query, depth, by_meaning))


def _with_hop(
    view: View, store: Store, query: str, hits: list[Hit], ends: list[str], by_meaning: bool
) -> list[Hit]:
    """Ask again with the names that the relations lead to, and let the best answers in early."""
    if not ends:
        return hits
    shelves = store.shelves(view.caller)
    again = rank(view.index, shelves, " ".join([query, *ends]), 30, by_meaning)
    hopped = [hit for hit in again if hit.item.about in ends][:_MOST_HOPPED]
    merged: dict[int, Hit] = {}
    for hit in [*hits[:1], *hopped, *hits[1:]]:
        merged.setdefault(hit.item.id, hit)
    return list(merged.values())


def _fill(result: Recalled, view: View, question: Question, hits: list[Hit]) -> None:
    pinned = view.pinned()
    matches = [(fact, hit) for hit in hits if not (fact := view.fact(hit.item, hit.newer)).pinned]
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
        missing = counted(sum(fact not in result.items for fact in wanted), "item")
        result.notices.append(f"The budget kept out {missing}. A budget of {needed} would do.")


def _why_no_answer(view: View, hits: list[Hit]) -> Iterator[str]:
    names = [name for store in view.stores.values() for name in store.left_out(view.caller)]
    if hits:
        yield "Even the best match is weak: the memory may not hold the answer."
    elif names or view.gaps:
        yield "Nothing that could be searched matches."
    else:
        yield "Nothing in the memory matches."
    if names and view.caller.may("upkeep"):
        advice = "`merkwerk doctor` says why."
        yield f"Left out as unreadable or holding a secret: {listed(names)}. {advice}"


@dataclass
class Summary:
    counts: Counter[str]
    """Items by source, and whatever else the stores count."""
    first: dict[str, list[Fact]]
    """By source, the first few items that stand by themselves."""
    pinned: list[Fact]
    losses: list[Loss]
    notices: list[str]


@dataclass
class Found:
    facts: list[Fact]
    weak: bool
    notices: list[str]


def summary(stores: Stores, caller: Caller) -> Summary:
    view, counts, first = View(stores, caller), Counter[str](), defaultdict[str, list[Fact]](list)
    with stores.database.reading():
        for store in view.stores.values():
            counts.update({f"{store.source} {k}": n for k, n in store.counts(caller).items()})
        for shelf in view.shelves():
            counts[shelf.source] += shelf.size
            first[shelf.source] += map(view.fact, list(view.index.under(shelf.id, 0, 0, _GLIMPSE)))
        losses = stores.losses(view.stores.values()) if caller.may("upkeep") else []
        notices = view.gaps + [n for store in view.stores.values() for n in store.notices(caller)]
        return Summary(counts, first, view.pinned()[:_GLIMPSE], losses, notices)


def search(stores: Stores, caller: Caller, query: str) -> Found:
    view, by_meaning = View(stores, caller), stores.index.vectors.get_ready()
    with stores.database.reading():
        query = require_text("The search", query)
        hits = selection.good(view.ranked(query, by_meaning=by_meaning))
        facts = [view.fact(hit.item, hit.newer) for hit in hits[:_MOST_FACTS]]
    return Found(facts, bool(hits) and confidence.is_weak(hits), view.gaps)
