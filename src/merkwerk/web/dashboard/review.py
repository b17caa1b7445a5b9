"""Going through what the assistants wrote: keep, edit or forget."""

from merkwerk.errors import MerkwerkError
from merkwerk.memory.review import MOST_COUNTED
from merkwerk.web.dashboard.pages import Page, Pages, Redirect, Visit, status_of, url

pages = Pages()


@pages.get("/review")
def review(visit: Visit) -> Page:
    queue = visit.memory.review.queue(visit.number("page", 1), first=visit.text("compare"))
    focus = min(visit.number("at"), len(queue.cards))
    return Page("review.html", queue=queue, most=MOST_COUNTED, focus=focus)


@pages.post("/review/keep")
def keep(visit: Visit) -> Redirect:
    visit.memory.review.keep(visit.fact().ref)
    return Redirect(_back(visit), message=visit.t("Kept."))


@pages.post("/review/keep-all")
def keep_all(visit: Visit) -> Redirect:
    visit.memory.review.keep_all(visit.number("newest", 0))
    return Redirect(url("/review"), message=visit.t("Kept everything that was new."))


@pages.get("/review/edit")
def editor(visit: Visit) -> Page:
    fact = visit.fact()
    return Page("review_edit.html", fact=fact, typed=fact.text, back=_back(visit))


@pages.post("/review/edit")
def edit(visit: Visit) -> Page | Redirect:
    fact, typed, back = visit.fact(), visit.text("text"), _back(visit)
    try:
        done = visit.memory.revise(fact.ref, typed)
    except MerkwerkError as error:
        context = {"fact": fact, "typed": typed, "back": back, "problem": visit.t.problem(error)}
        return Page("review_edit.html", status_of(error), **context)
    if visit.memory.caller.may("upkeep"):
        visit.memory.review.keep(done.ref)
    return Redirect(back, visit.t("Saved."), done)


def _back(visit: Visit) -> str:
    """To the same place in the list, where the next item now stands."""
    return url("/review", page=visit.number("page", 1), at=visit.number("at", 0))
