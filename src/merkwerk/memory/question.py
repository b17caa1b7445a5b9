"""The arguments of `recall`, checked."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import time
from typing import TypeVar

from merkwerk.errors import BadInput
from merkwerk.guard import require_text
from merkwerk.items import Moment, as_timestamp
from merkwerk.memory.listing import Scope
from merkwerk.search import dates
from merkwerk.search.ranking import LONGEST_QUERY

DEFAULT_BUDGET = 2000
DEFAULT_LIMIT = 10

T = TypeVar("T")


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


def checked(question: Question) -> Question:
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


def period_of(question: Question) -> Scope:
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
