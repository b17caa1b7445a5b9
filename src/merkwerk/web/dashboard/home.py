"""The home page with its search, and the history."""

from urllib.parse import parse_qs

from merkwerk.web.dashboard.pages import Page, PageRequest, Pages, Redirect, entity_url, url

pages = Pages()

_LATEST = 8
_MOST_PASSAGES = 3
_PAGE_SIZE = 30
_FILTERS = ("by", "source", "item", "since", "until")


@pages.get("/")
def home(request: PageRequest) -> Page:
    memory = request.memory
    if query := request.text("q").strip():
        found = memory.search(query)
        names = memory.graph.names_like(query) if memory.caller.may("graph") else []
        may_look = memory.caller.may("conversations")
        passages = memory.search_conversations(query, limit=_MOST_PASSAGES) if may_look else []
        return Page("search.html", query=query, found=found, names=names, passages=passages)
    latest = memory.history(limit=_LATEST) if memory.caller.may("past") else []
    return Page("home.html", summary=memory.summary(), latest=latest)


@pages.get("/history")
def history(request: PageRequest) -> Page:
    filters = {name: request.text(name).strip() or None for name in _FILTERS}
    before = request.number("before") or None
    entries = request.memory.history(**filters, limit=_PAGE_SIZE + 1, before_serial=before)
    older = entries[_PAGE_SIZE:] and url("/history", **filters, before=entries[-2].serial)
    newest, entries = before and url("/history", **filters), entries[:_PAGE_SIZE]
    return Page("history.html", entries=entries, filters=filters, older=older, newest=newest)


@pages.post("/undo")
def undo(request: PageRequest) -> Redirect:
    done = request.memory.undo(request.exact("change"))
    back = request.exact("back")
    path, _, query = back.partition("?")
    names = parse_qs(query).get("name", [])
    if path == "/entity" and not request.memory.graph.open_nodes(names, 1).entities:
        back = "/graph"
    return Redirect(back, request.t("Undone."), done)


@pages.post("/forget")
def forget(request: PageRequest) -> Redirect:
    return request.forget(request.exact("back"))


@pages.post("/losses/seen")
def see_losses(request: PageRequest) -> Redirect:
    """A loss that came after the page was shown has not been seen."""
    request.require_unchanged("".join(loss.message for loss in request.memory.summary().losses))
    request.memory.review.see_losses()
    return Redirect(request.exact("back"))


@pages.get("/item/{ref}")
def item(request: PageRequest) -> Redirect:
    fact = request.memory.fetch(request.text("ref"))
    places = {"graph": entity_url(fact.about or ""), "notes": url("/note", id=fact.ref)}
    # The profile's page holds the global files only.
    block = url("/history", item=fact.ref) if fact.project else "/profile"
    return Redirect(places.get(fact.source, block))
