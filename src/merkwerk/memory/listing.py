"""Items chosen by whose they are, their kind and their date, and listed newest first."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import time

from merkwerk.errors import BadInput
from merkwerk.guard import redact
from merkwerk.items import HEADING_SEPARATOR, PINNED, Item, as_timestamp, local_day
from merkwerk.memory.view import View
from merkwerk.search.analysis import fold
from merkwerk.search.intent import Plain
from merkwerk.stores.profile.store import ProfileStore
from merkwerk.text import composed, counted, listed, quoted

_MOST_NAMED = 20
_MOST_COMPARED = 2000
_HANDOFF, _NOTE = "handoff", "note"
# The names of one kind. An entity's type is free text, so it may be any of them.
_SAME_KIND = [
    {fold(name) for name in names.split()}
    for names in (
        "runbook playbook anleitung",
        "decision entscheidung beschluss beschlüsse",
        "handoff handover übergabe",
        "lesson lektion lehre erkenntnis erkenntnisse",
        "note notiz",
        "preference vorliebe präferenz",
        "context kontext",
        "person people leute mensch",
        "project projekt",
        "company firma firmen unternehmen",
        "organization organisation",
        "place location ort",
        "customer client kunde",
        "tool werkzeug",
        "event ereignis ereignisse",
    )
]


@dataclass(frozen=True)
class Scope:
    """Which items a question is about. None sets no bound."""

    abouts: Collection[str] | None = None
    members: Collection[tuple[int, str | None]] | None = None
    """The shelves of a kind, each with an `about` unless all on it are of that kind."""
    since: str | None = None
    until: str | None = None

    def has(self, shelf: int, about: str) -> bool:
        if self.abouts is not None and about not in self.abouts:
            return False
        members = self.members
        return members is None or (shelf, None) in members or (shelf, about) in members

    def spans(self, date: str | None) -> bool:
        if not date:
            return not (self.since or self.until)
        return (self.since or "") <= date <= (self.until or "~")

    def holds(self, item: Item) -> bool:
        return self.has(item.shelf, item.about) and self.spans(item.date)


@dataclass
class Listing:
    items: list[Item]
    """The first few."""
    more: int = 0
    notices: list[str] = field(default_factory=list)
    why_empty: str | None = None


def of_kind(views: Sequence[View], kind: str) -> list[set[tuple[int, str | None]]]:
    """For each view, the `Scope.members` of this kind. At least one view must know the kind."""
    each = [_kinds(view) for view in views]
    kinds = dict.fromkeys(name for own in each for name in own)
    same = [name for name in kinds if _key(name) == _key(kind)]
    if not (same := same or _meant(kinds, _key(kind))):
        known = f"These would do: {_choices(kind, kinds)}." if kinds else "Leave it out."
        problem = f"{quoted(redact(kind))} is no note's kind and no entity's type here."
        raise BadInput(f"kind: {problem} {known}")
    return [{member for name in same for member in own.get(name, ())} for own in each]


def named(views: Sequence[View], about: str) -> tuple[set[str], list[str]]:
    """The entities, titles and headings of this name, and what the reply must say of them."""
    known = [*dict.fromkeys(name for view in views for name in view.index.abouts(view.shelves()))]
    wanted = _parts(about)
    if same := {name for name in known if _lies_in(wanted, _parts(name))}:
        return same, []
    words, shown = _key(about).split(), quoted(redact(about))
    longer = [name for name in known if words and _lies_in(words, _key(name).split())]
    if len(longer) == 1:
        return set(longer), [f"{shown} was read as {quoted(longer[0])}."]
    choices = f" These would do: {_choices(about, longer or known)}." if known else ""
    return set(), [f"No item is about {shown}.{choices} To search the texts, send it as query."]


def asked(view: View, plain: Plain, scope: Scope, names: str) -> Scope | None:
    """What a plain question lists, or None for a topic. `names` are its `about` and `kind`."""
    given = set(_key(names).split())
    rest = " ".join(word for word in plain.rest if given.isdisjoint(_singulars(word)))
    if rest:
        if not plain.takes_kind or scope.members is not None:
            return None
        if not (members := _kind_asked(view, rest)):
            return None
        scope = replace(scope, members=members)
    elif not plain.is_list and (scope == Scope() or plain.first or plain.last):
        return None
    if plain.resumes or scope.since or scope.until:
        return scope
    try:
        since = as_timestamp("since", plain.first, time.min) if plain.first else None
        until = as_timestamp("until", plain.last) if plain.last else None
        return replace(scope, since=since, until=until)
    except BadInput:  # a year that no clock knows
        return None


def newest(view: View, scope: Scope, most: int, each_first: bool = False) -> Listing:
    """A note is listed once, by its beginning. `each_first` leads with one item of each name."""
    found: dict[str, tuple[int, str]] = {}
    undated, shelves = set[str](), [shelf for shelf in view.shelves() if shelf.kind != PINNED]
    for key, ref, shelf, about, date in view.index.by_date(shelves):
        if not scope.has(shelf, about):
            continue
        if scope.spans(date):
            found[ref] = key, about
        elif not date:
            undated.add(ref)
    ids = [key for key, _ in found.values()]
    firsts = {about: key for key, about in reversed(found.values())}
    if each_first:
        leading = set(firsts.values())
        ids.sort(key=lambda key: key not in leading)
    items = {item.id: item for item in view.index.get(ids[:most])}
    listing = Listing([items[key] for key in ids[:most]], len(ids[most:]))
    if not ids:
        listing.why_empty = f"Nothing that fits was stored{_period(scope)}."
    if undated:
        listing.notices.append(f"Left out for having no date: {counted(len(undated), 'item')}.")
    if scope == Scope(members=scope.members):
        bare = sorted({name for _, name in scope.members or () if name and name not in firsts})
        if bare:
            names = listed([quoted(name) for name in bare], _MOST_NAMED)
            listing.notices.append(f"Also of this kind, with nothing stored: {names}.")
    return listing


def left_off(view: View, scope: Scope, most: int, budget: int) -> Listing:
    """The newest handoff, then the newest items. What was said in other projects is left aside."""

    def is_here(item: Item) -> bool:
        return view.caller.all_projects or not view.fact(item).said_in

    listing = newest(view, scope, most)
    handoffs = newest(view, replace(scope, members=_kinds(view).get(_HANDOFF, ())), most).items
    lead: list[Item] = []
    if last := next(filter(is_here, handoffs), None):
        lead = list(view.index.under(last.shelf, last.parent))
        whole = view.store_of(last).with_ref(last.ref, view.caller)
        if whole and 0 < len(whole[0].text) <= budget - len(last.about):
            lead = [replace(last, text=whole[0].text)]
    others = [item for item in filter(is_here, listing.items) if not last or item.ref != last.ref]
    return replace(listing, items=lead + others)


def _kinds(view: View) -> dict[str, set[tuple[int, str | None]]]:
    kinds: dict[str, set[tuple[int, str | None]]] = {}
    for store in view.stores.values():
        for kind, shelf, about in store.kinds(view.caller):
            kinds.setdefault(kind, set()).add((shelf, about))
    return kinds


def _kind_asked(view: View, words: str) -> set[tuple[int, str | None]]:
    """The members of the kind that these words name, if it has any."""
    if words.count(" ") > 1:
        return set()
    # Finding the members reads every entity, and mostly the words name no kind.
    names = view.index.kept("kinds", ([*view.stores], view.caller), lambda: [*_kinds(view)])
    if not (meant := _meant(names, words)):
        return set()
    kinds = _kinds(view)
    members = {member for name in meant for member in kinds[name]}
    if _NOTE in meant:  # in a question, it means the notes of every kind
        members |= {member for own in kinds.values() for member in own if member[1] is None}
    shelves = view.shelves()
    filled = {shelf.id for shelf in shelves if shelf.size}
    if not (members := {member for member in members if member[0] in filled}):
        return set()
    # A profile file keeps such items under a heading, as in "## Decisions".
    files = [shelf for shelf in shelves if shelf.source in ProfileStore.sources]
    headings = (about for about in view.index.abouts(files) if _meant(_parts(about), words))
    return members | {(shelf.id, about) for about in headings for shelf in files}


def _meant(kinds: Iterable[str], word: str) -> list[str]:
    """The kinds that a word names, also in the plural or the other language."""
    forms = _singulars(word)
    forms = forms.union(*(names for names in _SAME_KIND if names & forms))
    return [kind for kind in kinds if forms & _singulars(_key(kind))]


def _singulars(word: str) -> set[str]:
    endings = ("", "s", "es", "e", "n", "en")
    return {word.removesuffix(ending) for ending in endings} | {re.sub("ies$", "y", word)}


def _key(name: str) -> str:
    return " ".join(map(fold, re.findall(r"[^\W_]+[+#]*", composed(name).lower()))) or name


def _parts(about: str) -> list[str]:
    return [part.strip() for part in composed(about).casefold().split(HEADING_SEPARATOR)]


def _lies_in(part: Sequence[str], whole: Sequence[str]) -> bool:
    return any(whole[start : start + len(part)] == part for start in range(len(whole)))


def _choices(wanted: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(wanted[:200], list(known)[:_MOST_COMPARED])
    return listed([quoted(name) for name in dict.fromkeys([*close, *known])], _MOST_NAMED)


def _period(scope: Scope) -> str:
    since, until = (stamp and local_day(stamp) for stamp in (scope.since, scope.until))
    if since and since == until:
        return f" on {since}"
    return f" from {since}" * bool(since) + f" until {until}" * bool(until)
