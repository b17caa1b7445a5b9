"""`recall`: one answer from all stores of a home, or of several homes together."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from merkwerk.caller import Caller
from merkwerk.errors import MerkwerkError, StorageError
from merkwerk.items import Item, as_timestamp
from merkwerk.memory import listing, past
from merkwerk.memory.budget import Match, fill
from merkwerk.memory.listing import Listing, Scope
from merkwerk.memory.question import Question, checked, period_of
from merkwerk.memory.results import Fact, Recalled
from merkwerk.memory.view import View
from merkwerk.projects import looking_once
from merkwerk.search import confidence, dates, intent, selection
from merkwerk.search.ranking import LONGEST_QUERY, Hit, rank, rank_together
from merkwerk.search.vectors import Coming
from merkwerk.storage.database import run_together
from merkwerk.stores.collection import Stores
from merkwerk.stores.protocol import Store
from merkwerk.text import listed, quoted

_DEEPEST = 1000
_MOST_HOPPED = 2
_DEEPEST_IN_SCOPE = 6400
_MOST_LEADING = 5
# A list looks at this many more items than it shows, since some may not fit the budget.
_SPARE = 100


@dataclass(frozen=True)
class Asked:
    """One of the homes that answer."""

    stores: Stores
    caller: Caller
    space: str | None = None
    """Its name, if it is a shared space."""
    label: Callable[[Fact], Fact] = lambda fact: fact
    """Turns one of its facts into what the reply shows."""

    def told(self, notices: Sequence[str]) -> list[str]:
        return [f"In {quoted(self.space)}: {text}" if self.space else text for text in notices]


class _Part:
    """One home's part in an answer."""

    def __init__(self, asked: Asked, question: Question, scope: Scope) -> None:
        """Inside an operation, and outside a transaction."""
        self.asked, self.scope, stores, caller = asked, scope, asked.stores, asked.caller
        self.view = self.searched = view = View(stores, caller, question.sources)
        self.notices, vectors = view.notices(), stores.index.vectors
        self.by_meaning = vectors.get_ready()
        if self.by_meaning and vectors.is_behind():
            self.notices.append("Some items are still being indexed and are found by words only.")
        self.versions = []
        if not question.as_of and caller.may("past") and intent.asks_earlier(question.query):
            self.versions = past.versions(view, stores.journal, question.query)
        if question.in_session:
            self.searched = copy.copy(view)
            self.searched.stores = {k: s for k, s in view.stores.items() if not s.speaks_of_user}

    @contextlib.contextmanager
    def reading(self, moment: str | None) -> Iterator[None]:
        index = self.view.index
        if not moment:
            with index.database.reading():
                yield
            return
        with index.vectors.provisional(), self.view.rewound(moment):
            self.by_meaning = index.vectors.get_ready()
            yield

    def fact(self, item: Item, newer: str | None = None) -> Fact:
        return self.asked.label(self.view.fact(item, newer))


def recall(homes: Sequence[Asked], question: Question) -> Recalled:
    """A shared space that cannot be read is told, and hides no other."""
    notices = []
    if len(question.query) > LONGEST_QUERY:
        notices.append(f"Only the first {LONGEST_QUERY:,} characters of the query were read.")
    question = checked(question)
    scope, moment = period_of(question), None
    if question.as_of is not None:
        for asked in homes:
            asked.caller.require("past")
        moment = as_timestamp("as_of", question.as_of)
    # The model takes the longest, so it begins before any file is looked at.
    begun = (asked.stores.index.vectors.begin(question.query) for asked in homes)
    vector = next(filter(None, begun), None) if question.query.strip() else None

    @looking_once()
    def answer() -> Recalled:
        parts, told = [], []
        for asked in homes:  # one by one, so that waiting for one holds no other
            try:
                prepare = functools.partial(_Part, asked, question, scope)
                parts.append(asked.stores.database.run(prepare))
                told += asked.told(parts[-1].notices)
            except MerkwerkError as error:
                if asked.space is None or len(homes) == 1:
                    raise
                told += asked.told([f"Nothing could be searched: {error}"])
        databases = [part.view.index.database for part in parts]
        told += notices
        return run_together(databases, lambda: _answer(parts, question, vector, moment, told))

    try:
        if len(homes) == 1:
            return homes[0].stores.database.run(answer)
        with contextlib.suppress(StorageError):
            return answer()
        return answer()  # an index that was damaged is filled again first
    finally:
        if vector:  # a list or a refusal has no use for it, and the next call would wait behind it
            vector.cancel()


def _answer(
    parts: list[_Part],
    question: Question,
    vector: "Coming | None",
    moment: str | None,
    notices: list[str],
) -> Recalled:
    result, views = Recalled(notices=list(notices)), [part.view for part in parts]
    with contextlib.ExitStack() as stack:
        for part in parts:
            stack.enter_context(part.reading(moment))
        result.mode = "hybrid" if any(part.by_meaning for part in parts) else "words"
        if question.kind:
            for part, members in zip(parts, listing.of_kind(views, question.kind), strict=True):
                part.scope = replace(part.scope, members=members)
        if question.about:
            abouts, remarks = listing.named(views, question.about)
            result.notices += remarks
            for part in parts:
                part.scope = replace(part.scope, abouts=abouts)
        if not _list(result, parts, question):
            _search(result, parts, question, _ranking(parts, question, vector))
        for part in parts:
            result.notices += part.asked.told([*_left_out(part.view)])
        return result


def _pinned(parts: list[_Part]) -> list[Fact]:
    return [part.asked.label(fact) for part in parts for fact in part.view.pinned()]


def _list(result: Recalled, parts: list[_Part], question: Question) -> bool:
    """Answer with a list, unless the question has a topic."""
    is_blank = not question.query.strip()
    if not (plain := intent.Plain() if is_blank else intent.plain(question.query, dates.today())):
        return False
    names, chosen = f"{question.about or ''} {question.kind or ''}", {}
    for part in parts:
        if wanted := part.scope if is_blank else listing.asked(part.view, plain, part.scope, names):
            chosen[part] = _listing(part, question, wanted, plain.resumes)
    if not chosen:
        return False
    each = ([(part, item) for item in own.items] for part, own in chosen.items())
    found = selection.merged(each, key=lambda pair: pair[1].date or "")
    if named := dates.periods_in(question.query):
        # "What happened on 3 May?" is also answered by an item that names the day.
        for part, own in chosen.items():
            refs = {item.ref for item in own.items}
            items = (h.item for h in part.view.ranked(question.query) if h.item.ref not in refs)
            found += [(part, i) for i in items if part.scope.holds(i) and _names(i, named)]
    fill(result, question, _pinned(parts), [(part.fact(item), None) for part, item in found])
    result.omitted += (more := sum(own.more for own in chosen.values()))
    result.weak = not found
    if parts[0].scope.abouts != set():
        reasons = [own.why_empty or "" for own in chosen.values()]
        result.notices += reasons[:1] if all(reasons) else []
        result.notices += [n for part, own in chosen.items() for n in part.asked.told(own.notices)]
    if more or len(found) > question.limit > 0:
        result.notices.append("For more, raise limit and budget, or send until.")
    return True


def _listing(part: _Part, question: Question, wanted: Scope, resumes: bool) -> Listing:
    most = question.limit + _SPARE
    if resumes:
        return listing.left_off(part.view, wanted, most, question.budget)
    is_overview = wanted.members != part.scope.members and not (wanted.since or wanted.until)
    return listing.newest(part.view, wanted, most, each_first=is_overview)


def _names(item: Item, periods: list[dates.Period]) -> bool:
    own = (replace(period, exact=True) for period in dates.periods_in(item.text))
    return any(period.is_near(other) for period in own for other in periods)


def _search(result: Recalled, parts: list[_Part], question: Question, ranking: list[Hit]) -> None:
    is_bounded = any(part.scope != Scope() for part in parts)
    hits = selection.good(ranking)
    for number, part in enumerate(parts) if not (question.as_of or is_bounded) else ():
        for store in part.searched.stores.values():
            abouts = [hit.item.about for hit in hits[:3]]
            found, ends = store.related(question.query, abouts)
            hopped = _hopped(part, number, store, question.query, ends)
            for hit in hopped:
                hit.via = next((r for r in found if hit.item.about in r.triple[:2]), None)
            hits = _with_hop(hits, hopped)
            if question.budget and question.limit:
                result.relations += (new := [r for r in found if r not in result.relations])
                if space := part.asked.space:
                    result.spaces |= {relation.triple: space for relation in new}
    versions = []
    for number, part in enumerate(parts):
        earlier = [version for version in part.versions if part.scope.holds(version.item)]
        for version in past.fitting(earlier, [hit for hit in hits if hit.corpus == number]):
            versions.append(replace(version, fact=part.asked.label(version.fact)))
    matches: list[Match] = [(parts[h.corpus].fact(h.item, h.newer), h) for h in hits]
    fill(result, question, _pinned(parts), _with_versions(matches, versions))
    result.weak = confidence.is_weak(hits) and not any(version.answers for version in versions)
    if result.weak and not result.relations:
        result.notices.append(_why_no_answer(parts, bool(hits), is_bounded))
        if question.in_session and any(part.view.caller.may("user") for part in parts):
            result.notices.append("USER.md was not searched, since the session began with it.")


def _ranking(parts: list[_Part], question: Question, vector: "Coming | None") -> list[Hit]:
    """Items out of scope or about other projects can fill a shallow search, so it deepens."""
    depth = min(_DEEPEST, max(100, 2 * question.limit))
    corpora = [part.searched.corpus(part.by_meaning, part.scope == Scope()) for part in parts]
    while True:
        each = rank_together(corpora, question.query, depth, vector)
        ranked, hits = list[Hit](), list[Hit]()
        for part, corpus, own in zip(parts, corpora, each, strict=True):
            ranked += (own := part.searched.placed(corpus, own))
            hits += own if part.scope == Scope() else [h for h in own if part.scope.holds(h.item)]
        wanted = sum(not hit.means_another for hit in hits)
        is_all = len(ranked) < depth // 2  # the vectors pick only so many
        if wanted >= min(len(ranked), question.limit) or is_all or depth >= _DEEPEST_IN_SCOPE:
            return sorted(hits, key=lambda hit: -hit.score)
        depth *= 8


def _with_versions(matches: list[Match], versions: list[past.Version]) -> list[Match]:
    """An earlier version follows what it has led to, or else the best match."""
    merged = list(matches)
    for version in reversed(versions):
        leading = [fact.ref for fact, _ in matches[:_MOST_LEADING]]
        heir = version.fact.newer if version.fact.newer in leading else next(iter(leading), None)
        place = next((n + 1 for n, (fact, hit) in enumerate(merged) if hit and fact.ref == heir), 0)
        merged.insert(place, (version.fact, None))
    return merged


def _hopped(part: _Part, corpus: int, store: Store, query: str, ends: list[str]) -> list[Hit]:
    """The best answers when asked again with the names that the relations lead to."""
    if not ends:
        return []
    shelves = store.shelves(part.view.caller)
    again = rank(part.view.index, shelves, " ".join([query, *ends]), 30, part.by_meaning)
    hopped = [hit for hit in again if hit.item.about in ends][:_MOST_HOPPED]
    for hit in hopped:
        hit.corpus = corpus
    return hopped


def _with_hop(hits: list[Hit], hopped: list[Hit]) -> list[Hit]:
    merged: dict[tuple[int, int], Hit] = {}
    for hit in [*hits[:1], *hopped, *hits[1:]]:
        merged.setdefault((hit.corpus, hit.item.id), hit)
    return list(merged.values())


def _why_no_answer(parts: list[_Part], has_hits: bool, is_bounded: bool) -> str:
    if has_hits:
        return "Even the best match is weak: the memory may not hold the answer."
    if is_bounded:
        return "Nothing matches within these bounds. Leave out query to list what is there."
    for view in (part.searched for part in parts):
        if view.gaps or any(store.left_out(view.caller) for store in view.stores.values()):
            return "Nothing that could be searched matches."
    return "Nothing in the memory matches."


def _left_out(view: View) -> Iterator[str]:
    """What no search reaches might match any question."""
    stores = view.stores.values() if view.caller.may("upkeep") else ()
    if names := [name for store in stores for name in store.left_out(view.caller)]:
        advice = "`merkwerk doctor` says why."
        yield f"Left out as unreadable or holding a secret: {listed(names)}. {advice}"
