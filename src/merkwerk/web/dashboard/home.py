"""The home page with its search, and what can be done with any one fact."""

from merkwerk.errors import MerkwerkError
from merkwerk.stores.retyping import retyped
from merkwerk.web.dashboard.pages import (
    Page,
    PageRequest,
    Pages,
    Redirect,
    entity_url,
    local,
    status_of,
    url,
)

pages = Pages()

_LATEST = 8
_MOST_PASSAGES = 3


@pages.get("/")
def home(request: PageRequest) -> Page:
    memory = request.memory
    if query := request.text("q").strip():
        found = memory.search(query)
        names = memory.graph.names_like(query) if memory.caller.may("graph") else []
        may_look = memory.caller.may("conversations")
        passages = memory.search_conversations(query, limit=_MOST_PASSAGES) if may_look else []
        return Page("search.html", query=query, found=found, names=names, passages=passages)
    latest, undone = [], set[str]()
    if memory.caller.may("past"):
        latest, undone = memory.history(limit=_LATEST), memory.undone()
    return Page("home.html", summary=memory.summary(), latest=latest, undone=undone)


@pages.post("/forget")
def forget(request: PageRequest) -> Redirect:
    return request.forget(request.exact("back"))


@pages.get("/review/edit")
def editor(request: PageRequest) -> Page:
    request.memory.caller.require("write")
    fact, back = request.fact(), local(request.text("back") or "/review")
    return Page("fact_edit.html", fact=fact, typed=fact.text, back=back)


@pages.post("/review/edit")
def edit(request: PageRequest) -> Page | Redirect:
    fact, typed, back = (
        request.fact(),
        request.text("text"),
        local(request.text("back") or "/review"),
    )
    try:
        done = request.memory.revise(fact.ref, retyped(fact.text, typed, "\n"))
    except MerkwerkError as error:
        context = {"fact": fact, "typed": typed, "back": back, "problem": request.t.problem(error)}
        return Page("fact_edit.html", status_of(error), **context)
    if request.memory.caller.may("upkeep"):
        request.memory.review.keep(done.ref)
    return Redirect(back, request.t("Saved."), done)


@pages.post("/losses/seen")
def see_losses(request: PageRequest) -> Redirect:
    """A loss that came after the page was shown has not been seen."""
    request.require_unchanged("".join(loss.message for loss in request.memory.summary().losses))
    request.memory.review.see_losses()
    return Redirect(request.exact("back"))


@pages.get("/item/{ref}")
def item(request: PageRequest) -> Redirect:
    """Redirect to the fact on its page, or in a note to the passage that begins with `find`."""
    fact, find = request.memory.fetch(request.text("ref")), request.text("find") or None
    block = url("/project" if fact.project else "/profile", name=fact.project, at=fact.ref)
    places = {
        "graph": entity_url(fact.about or "", at=fact.ref) + "#found",
        "notes": url("/note", id=fact.ref, find=find) + "#found" * bool(find),
    }
    return Redirect(places.get(fact.source, f"{block}#found"))
