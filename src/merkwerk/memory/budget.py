"""Fitting what was found into a reply of `recall`."""

from dataclasses import replace
from typing import Literal

from merkwerk.memory.question import Question
from merkwerk.memory.results import Fact, Reason, Recalled
from merkwerk.search.ranking import Hit
from merkwerk.text import counted, shortened

_MOST_EXPLAINED = 30
_LEAST_SIZE = 200
_LONGEST_NAME = 300

Match = tuple[Fact, Hit | None]


def fill(result: Recalled, question: Question, pinned: list[Fact], matches: list[Match]) -> None:
    """The pinned blocks get room first, then the best match, the relations, and the others."""
    newer = {fact.ref: fact.newer for fact, _ in matches if fact.pinned}
    pinned = [replace(_brief(fact), newer=newer.get(fact.ref)) for fact in pinned]
    matches = [(_brief(fact), hit) for fact, hit in matches if not fact.pinned]
    candidates: list[Match] = [*((fact, None) for fact in pinned), *matches]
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
            result.reasons.append(Reason(fact, *why, left_out, hit.via if hit else None))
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
