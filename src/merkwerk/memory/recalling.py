"""Reading across all stores: `recall` within a budget, and a person's overview."""

import contextlib
import copy
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import time
from typing import Literal, TypeVar

from merkwerk.caller import Caller
from merkwerk.errors import BadInput
from merkwerk.guard import require_text
from merkwerk.items import Item, Moment, as_timestamp
from merkwerk.journal.changes import Loss
from merkwerk.memory import listing, past
from merkwerk.memory.listing import Scope
from merkwerk.memory.results import Fact, Reason, Recalled
from merkwerk.memory.view import View
from merkwerk.search import confidence, dates, intent, selection
from merkwerk.search.ranking import LONGEST_QUERY, Hit, rank
from merkwerk.stores.collection import Stores
from merkwerk.stores.protocol import Store
from merkwerk.text import counted, listed, shortened

DEFAULT_BUDGET = 2000
DEFAULT_LIMIT = 10
_DEEPEST = 1000
_MOST_EXPLAINED = 30
_MOST_HOPPED = 2
_MOST_FACTS = 20
_GLIMPSE = 4
_DEEPEST_IN_SCOPE = 6400
_MOST_LEADING = 5
# A list looks at this many more items than it shows, since some may not fit the budget.
_SPARE = 100
_LEAST_SIZE = 200
_LONGEST_NAME = 300

T = TypeVar("T")
_Match = tuple[Fact, Hit | None]


@dataclass(frozen=True)
class Question:
    query: str
    budget: int = DEFAULT_BUDGET
    limit: int = DEFAULT_LIMIT
    sources: Collection[str] | None = None
    as_of: Moment | None = None
    explain: bool = False
    about: str | None = None
    kind: str | None = None
    since: Moment | None = None
    until: Moment | None = None
    names_project: bool = False
    in_session: bool = False
    """If so, the caller has all of USER.md, but neither its dates nor its earlier versions."""


def recall(stores: Stores, caller: Caller, question: Question) -> Recalled:
    is_cut = len(question.query) > LONGEST_QUERY
    question = _checked(question)
    scope = _period_of(question)
    if question.as_of is not None:
        caller.require("past")
    moment = None if question.as_of is None else as_timestamp("as_of", question.as_of)
    view, vectors = View(stores, caller, question.sources), stores.index.vectors
    result = Recalled(notices=view.notices())
    if is_cut:
        result.notices.append(
            f"Only the first {LONGEST_QUERY:,} characters of the query were read."
        )
    by_meaning = vectors.get_ready()
    if by_meaning and vectors.is_behind():
        result.notices.append("Some items are still being indexed and are found by words only.")
    versions = []
    if not moment and caller.may("past") and intent.asks_earlier(question.query):
        versions = past.versions(view, stores.journal, question.query)
    with contextlib.ExitStack() as stack:
        stack.enter_context(view.rewound(moment) if moment else stores.database.reading())
        if moment:
            stack.enter_context(vectors.provisional())
            by_meaning = vectors.get_ready()
        result.mode = "hybrid" if by_meaning else "words"
        if question.kind:
            scope = replace(scope, members=listing.of_kind(view, question.kind))
        if question.about:
            abouts, notices = listing.named(view, question.about)
            scope = replace(scope, abouts=abouts)
            result.notices += notices
        if not _list(result, view, question, scope):
            _search(result, view, question, scope, versions)
        result.notices += _left_out(view)
        return result


def _checked(question: Question) -> Question:
    """A blank argument counts as left out."""

    def given(name: str, value: T | None) -> T | str | None:
        return require_text(name, value).strip() or None if isinstance(value, str) else value

    question = replace(
        question,
        query=require_text("query", question.query[:LONGEST_QUERY]),
        about=given("about", question.about),
        kind=given("kind", question.kind),
        since=given("since", question.since),
        until=given("until", question.until),
    )
    bounds = question.about, question.kind, question.since, question.until, question.names_project
    if not (question.query.strip() or any(bounds)):
        advice = "Send a question or a few words, or about, kind, since or until for a list."
        raise BadInput(f"query is empty. {advice}", "blank")
    for name, number in (("budget", question.budget), ("limit", question.limit)):
        if number < 0:
            raise BadInput(f"{name} must be 0 or more. Leave it out for the default.")
    return question


def _period_of(question: Question) -> Scope:
    since = _bound("since", question.since, time.min) if question.since else None
    until = _bound("until", question.until, time.max) if question.until else None
    if since and until and since > until:
        raise BadInput("since lies after until. Swap them, or leave one out.")
    return Scope(since=since, until=until)


def _bound(name: str, moment: Moment, day_at: time) -> str:
    """Words such as "yesterday" stand for their first or their last day."""
    if isinstance(moment, str):
        periods, rest = dates.split_past(moment, dates.today())
        if len(periods) == 1 and not rest.strip():
            moment = periods[0].first if day_at == time.min else periods[0].last
    try:
        return as_timestamp(name, moment, day_at)
    except BadInput as error:
        raise BadInput(f'{error} "yesterday", "last week" and "3 days ago" do too.') from None


def _list(result: Recalled, view: View, question: Question, scope: Scope) -> bool:
    """Answer with a list, unless the question has a topic."""
    plain, wanted = intent.Plain(), None
    if not question.query.strip():
        wanted = scope
    elif found := intent.plain(question.query, dates.today()):
        names = f"{question.about or ''} {question.kind or ''}"
        plain, wanted = found, listing.asked(view, found, scope, names)
    if wanted is None:
        return False
    most = question.limit + _SPARE
    if plain.resumes:
        chosen = listing.left_off(view, wanted, most, question.budget)
    else:
        is_overview = wanted.members != scope.members and not (wanted.since or wanted.until)
        chosen = listing.newest(view, wanted, most, each_first=is_overview)
    items = chosen.items
    if named := dates.periods_in(question.query):
        # "What happened on 3 May?" is also answered by an item that names the day.
        refs = {item.ref for item in items}
        hits = (hit for hit in view.ranked(question.query) if hit.item.ref not in refs)
        items = items + [h.item for h in hits if scope.holds(h.item) and _names(h.item, named)]
    _fill(result, view, question, [(view.fact(item), None) for item in items])
    result.omitted += chosen.more
    result.weak = not items
    result.notices += chosen.notices if scope.abouts != set() else []
    if chosen.more or len(items) > question.limit > 0:
        result.notices.append("For more, raise limit and budget, or send until.")
    return True


def _names(item: Item, periods: list[dates.Period]) -> bool:
    own = (replace(period, exact=True) for period in dates.periods_in(item.text))
    return any(period.is_near(other) for period in own for other in periods)


def _search(
    result: Recalled, view: View, question: Question, scope: Scope, versions: list[past.Version]
) -> None:
    by_meaning = result.mode == "hybrid"
    if question.in_session:
        view = copy.copy(view)
        view.stores = {place: s for place, s in view.stores.items() if not s.speaks_of_user}
    ranking = _ranking(view, question, scope, by_meaning)
    with confidence.preparing(ranking):
        hits = selection.good(ranking)
        for store in view.stores.values() if not question.as_of and scope == Scope() else ():
            found, ends = store.related(question.query, [hit.item.about for hit in hits[:3]])
            hits = _with_hop(view, store, question.query, hits, ends, by_meaning)
            result.relations += found if question.budget and question.limit else []
    versions = past.fitting([version for version in versions if scope.holds(version.item)], hits)
    result.weak = confidence.is_weak(hits) and not any(version.answers for version in versions)
    matches: list[_Match] = [(view.fact(hit.item, hit.newer), hit) for hit in hits]
    _fill(result, view, question, _with_versions(matches, versions))
    if result.weak and not result.relations:
        result.notices.append(_why_no_answer(view, bool(hits), scope))
        if question.in_session and view.caller.may("user"):
            result.notices.append("USER.md was not searched, since the session began with it.")


def _ranking(view: View, question: Question, scope: Scope, by_meaning: bool) -> list[Hit]:
    """Items out of scope can fill a shallow search, so it deepens as needed."""
    depth = min(_DEEPEST, max(100, 2 * question.limit))
    while True:
        ranked = view.ranked(question.query, depth, by_meaning)
        hits = [hit for hit in ranked if scope.holds(hit.item)]
        is_enough = len(hits) == len(ranked) or len(hits) >= question.limit
        if is_enough or len(ranked) < depth or depth >= _DEEPEST_IN_SCOPE:
            return hits
        depth *= 8


def _with_versions(matches: list[_Match], versions: list[past.Version]) -> list[_Match]:
    """An earlier version follows what it has led to, or else the best match."""
    merged = list(matches)
    for version in reversed(versions):
        leading = [fact.ref for fact, _ in matches[:_MOST_LEADING]]
        heir = version.fact.newer if version.fact.newer in leading else next(iter(leading), None)
        place = next((n + 1 for n, (fact, hit) in enumerate(merged) if hit and fact.ref == heir), 0)
        merged.insert(place, (version.fact, None))
    return merged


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


def _fill(result: Recalled, view: View, question: Question, matches: list[_Match]) -> None:
    """The pinned blocks get room first, then the best match, the relations, and the others."""
    newer = {fact.ref: fact.newer for fact, _ in matches if fact.pinned}
    pinned = [replace(_brief(fact), newer=newer.get(fact.ref)) for fact in view.pinned()]
    matches = [(_brief(fact), hit) for fact, hit in matches if not fact.pinned]
    candidates: list[_Match] = [*((fact, None) for fact in pinned), *matches]
    room, places = _Room(question.budget), question.limit
    relations, result.relations = result.relations, []

    def add_relations() -> None:
        result.relations = [r for r in relations if room.take("", "".join(r.triple))]
        result.omitted += len(relations) - len(result.relations)

    for number, (fact, hit) in enumerate(candidates):
        left_out: Literal["budget", "limit"] | None = None
        if not (fact.pinned or places):
            left_out = "limit"
        elif not room.take(fact.text, fact.about or ""):
            left_out = "budget"
        else:
            result.items.append(fact)
            places -= not fact.pinned
        result.omitted += bool(left_out)
        if question.explain and (not left_out or number < len(pinned) + _MOST_EXPLAINED):
            why = (hit.score, hit.words, hit.cosine) if hit else (0.0, [], None)
            result.reasons.append(Reason(fact, *why, left_out))
        if number == len(pinned):
            add_relations()
    if not matches:
        add_relations()
    wanted = pinned + [fact for fact, _ in matches[: question.limit]]
    if missing := len(set(wanted) - set(result.items)):
        names = [*(fact.about or "" for fact in wanted), *(n for r in relations for n in r.triple)]
        texts = sum(len(fact.text) for fact in wanted)
        whole = texts + sum(map(len, names))
        needed = whole if whole > _LEAST_SIZE else texts
        kept_out = counted(missing, "item")
        result.notices.append(f"The budget kept out {kept_out}. A budget of {needed} would do.")


class _Room:
    """What is left of a budget. Names count too, but a tiny budget is not spent on them."""

    def __init__(self, budget: int) -> None:
        self._for_text, self._in_all = budget, max(budget, _LEAST_SIZE)

    def take(self, text: str, names: str) -> bool:
        if fits := len(text) <= self._for_text and len(text) + len(names) <= self._in_all:
            self._for_text -= len(text)
            self._in_all -= len(text) + len(names)
        return fits


def _brief(fact: Fact) -> Fact:
    """An endless name must not keep its item out of every reply."""
    is_long = len(fact.about or "") > _LONGEST_NAME
    return replace(fact, about=shortened(fact.about or "", _LONGEST_NAME)) if is_long else fact


def _why_no_answer(view: View, has_hits: bool, scope: Scope) -> str:
    if has_hits:
        return "Even the best match is weak: the memory may not hold the answer."
    if scope != Scope():
        return "Nothing matches within these bounds. Leave out query to list what is there."
    if view.gaps or any(store.left_out(view.caller) for store in view.stores.values()):
        return "Nothing that could be searched matches."
    return "Nothing in the memory matches."


def _left_out(view: View) -> Iterator[str]:
    """What no search reaches might match any question."""
    stores = view.stores.values() if view.caller.may("upkeep") else ()
    if names := [name for store in stores for name in store.left_out(view.caller)]:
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
