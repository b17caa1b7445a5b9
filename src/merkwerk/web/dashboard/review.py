"""Going through what the assistants did: keep, edit, forget or undo."""

from merkwerk.memory.review import MOST_COUNTED, PAGE_SIZE
from merkwerk.web.dashboard.pages import Page, PageRequest, Pages, Redirect, url

pages = Pages()

# The queue is loaded again after every key, so it looks only at the latest items.
_GLANCE = 30
_MOST_AT_A_GLANCE = 5


@pages.get("/review")
def review(request: PageRequest) -> Page:
    own = request.memory.review
    queue = own.queue(request.number("page", 1), first=request.text("compare"))
    found, others = own.contradictions(_MOST_AT_A_GLANCE, size=_GLANCE), own.other_changes()
    # After a key, the card that has moved up into its place. Or the same one, if it stays.
    count = len(queue.conflicts) + len(queue.cards) + len(others[:PAGE_SIZE]) + len(found.pairs)
    refs = [None] * len(queue.conflicts) + [card.fact.ref for card in queue.cards]
    stays = request.text("compare")
    focus = refs.index(stays) + 1 if stays in refs else min(request.number("at"), count)
    context = {"queue": queue, "found": found, "others": others[:PAGE_SIZE], "focus": focus}
    return Page("review.html", 200, most=MOST_COUNTED, all_others=others, **context)


@pages.get("/review/contradictions")
def contradictions(request: PageRequest) -> Page:
    part = max(1, request.number("part", 1))
    found = request.memory.review.contradictions(part=part)
    focus = min(request.number("at"), len(found.pairs))
    return Page("review_contradictions.html", found=found, part=part, focus=focus)


@pages.post("/review/keep-both")
def keep_both(request: PageRequest) -> Redirect:
    request.memory.review.keep_both(request.fact().ref, request.fact("newer").ref)
    return Redirect(_back(request), message=request.t("Kept."))


@pages.post("/review/keep")
def keep(request: PageRequest) -> Redirect:
    if change := request.exact("change"):
        request.memory.review.keep_changes([change])
    else:
        request.memory.review.keep(request.fact().ref)
    return Redirect(_back(request), message=request.t("Kept."))


@pages.post("/review/keep-all")
def keep_all(request: PageRequest) -> Redirect:
    request.memory.review.keep_all(request.number("newest", 0))
    request.memory.review.keep_changes(request.exact("changes").split())
    return Redirect(url("/review"), message=request.t("Kept everything that was new."))


@pages.post("/review/forget")
def forget(request: PageRequest) -> Redirect:
    return request.forget(_back(request))


def _back(request: PageRequest) -> str:
    """Returns the address of the same place in the list, where the next item now stands."""
    place = {"at": request.number("at", 0), "compare": request.text("compare") or None}
    if part := request.number("part", 0):
        return url("/review/contradictions", part=part, **place)
    return url("/review", page=request.number("page", 1), **place)
