"""Going through what the assistants wrote: keep, edit or forget."""

from merkwerk.errors import MerkwerkError
from merkwerk.memory.review import MOST_COUNTED
from merkwerk.stores.retyping import retyped
from merkwerk.web.dashboard.pages import Page, PageRequest, Pages, Redirect, status_of, url

pages = Pages()

# The queue is loaded again after every key, so it looks only at the latest items.
_GLANCE = 300
_MOST_AT_A_GLANCE = 5


@pages.get("/review")
def review(request: PageRequest) -> Page:
    queue = request.memory.review.queue(request.number("page", 1), first=request.text("compare"))
    focus = min(request.number("at"), len(queue.cards))
    found = request.memory.review.contradictions(_MOST_AT_A_GLANCE, size=_GLANCE)
    return Page("review.html", queue=queue, most=MOST_COUNTED, focus=focus, found=found)


@pages.get("/review/contradictions")
def contradictions(request: PageRequest) -> Page:
    part = max(1, request.number("part", 1))
    found = request.memory.review.contradictions(part=part)
    return Page("review_contradictions.html", found=found, part=part)


@pages.post("/review/keep-both")
def keep_both(request: PageRequest) -> Redirect:
    request.memory.review.keep_both(request.fact().ref, request.fact("newer").ref)
    return Redirect(_back(request), message=request.t("Kept."))


@pages.post("/review/keep")
def keep(request: PageRequest) -> Redirect:
    request.memory.review.keep(request.fact().ref)
    return Redirect(_back(request), message=request.t("Kept."))


@pages.post("/review/keep-all")
def keep_all(request: PageRequest) -> Redirect:
    request.memory.review.keep_all(request.number("newest", 0))
    return Redirect(url("/review"), message=request.t("Kept everything that was new."))


@pages.post("/review/forget")
def forget(request: PageRequest) -> Redirect:
    return request.forget(_back(request))


@pages.get("/review/edit")
def editor(request: PageRequest) -> Page:
    fact = request.fact()
    return Page("review_edit.html", fact=fact, typed=fact.text, back=_back(request))


@pages.post("/review/edit")
def edit(request: PageRequest) -> Page | Redirect:
    fact, typed, back = request.fact(), request.text("text"), _back(request)
    try:
        done = request.memory.revise(fact.ref, retyped(fact.text, typed, "\n"))
    except MerkwerkError as error:
        context = {"fact": fact, "typed": typed, "back": back, "problem": request.t.problem(error)}
        return Page("review_edit.html", status_of(error), **context)
    if request.memory.caller.may("upkeep"):
        request.memory.review.keep(done.ref)
    return Redirect(back, request.t("Saved."), done)


def _back(request: PageRequest) -> str:
    """To the same place in the list, where the next item now stands."""
    if part := request.number("part", 0):
        return url("/review/contradictions", part=part)
    return url("/review", page=request.number("page", 1), at=request.number("at", 0))
