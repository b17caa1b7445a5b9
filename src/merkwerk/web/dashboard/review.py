"""Going through what the assistants wrote: keep, edit or forget."""

from merkwerk.browsing.review import MOST_COUNTED, Review
from merkwerk.errors import MerkwerkError
from merkwerk.web.dashboard.pages import Page, Pages, Redirect, Visit, url

pages = Pages()


@pages.get("/review")
def review(visit: Visit) -> Page:
    found = Review(visit.memory)
    queue = found.queue(visit.number("page", 1), first=visit.text("compare"))
    return Page(
        "review.html",
        queue=queue,
        most=MOST_COUNTED,
        unreadable=found.unreadable(),
        troubles=found.notices,
        focus=min(visit.number("at", 0), len(queue.cards)),
        writable=not visit.memory.caller.read_only,
    )


@pages.post("/review/keep")
def keep(visit: Visit) -> Redirect:
    Review(visit.memory).keep(visit.exact("ref"))
    return Redirect(_back(visit), message=visit.t("Kept."))


@pages.post("/review/keep-all")
def keep_all(visit: Visit) -> Redirect:
    Review(visit.memory).keep_all(visit.number("newest", 0))
    return Redirect(url("/review"), message=visit.t("Kept everything that was new."))


@pages.post("/review/forget")
def forget(visit: Visit) -> Redirect:
    # Fetched first: `forget` would take a ref that is gone as text to look for.
    done = visit.memory.forget(visit.memory.fetch(visit.exact("ref")).ref)
    message = visit.t("Forgotten.")
    return Redirect(_back(visit), message=message, change=done.change, notices=done.notices)


@pages.get("/review/edit")
def editor(visit: Visit) -> Page:
    fact = visit.memory.fetch(visit.text("ref"))
    return Page("review_edit.html", fact=fact, typed=fact.text, back=_back(visit), problem=None)


@pages.post("/review/edit")
def edit(visit: Visit) -> Page | Redirect:
    fact, typed, back = visit.memory.fetch(visit.text("ref")), visit.text("text"), _back(visit)
    try:
        done = visit.memory.revise(fact.ref, typed)
    except MerkwerkError as error:
        return Page(
            "review_edit.html",
            status=400,
            fact=fact,
            typed=typed,
            back=back,
            problem=visit.t.problem(error),
        )
    Review(visit.memory).keep(done.ref)
    return Redirect(back, message=visit.t("Saved."), change=done.change, notices=done.notices)


def _back(visit: Visit) -> str:
    """To the same place in the list, where the next item now stands."""
    return url("/review", page=visit.number("page", 1), at=visit.number("at", 0))
