"""The home page with its search, and the history."""

from urllib.parse import parse_qs

from merkwerk.web.dashboard.pages import Page, Pages, Redirect, Visit, entity_url, url

pages = Pages()

_LATEST = 8
_MOST_PASSAGES = 3
_PAGE_SIZE = 30
_FILTERS = ("by", "source", "item", "since", "until")


@pages.get("/")
def home(visit: Visit) -> Page:
    memory = visit.memory
    if query := visit.text("q").strip():
        found, names = memory.search(query), memory.graph.names_like(query)
        may_look = memory.caller.may("conversations")
        passages = memory.search_conversations(query, limit=_MOST_PASSAGES) if may_look else []
        return Page("search.html", query=query, found=found, names=names, passages=passages)
    latest = memory.history(limit=_LATEST) if memory.caller.may("past") else []
    return Page("home.html", summary=memory.summary(), latest=latest)


@pages.get("/history")
def history(visit: Visit) -> Page:
    filters = {name: visit.text(name).strip() or None for name in _FILTERS}
    before = visit.number("before") or None
    entries = visit.memory.history(**filters, limit=_PAGE_SIZE + 1, before_serial=before)
    older = entries[_PAGE_SIZE:] and url("/history", **filters, before=entries[-2].serial)
    newest = before and url("/history", **filters)
    return Page(
        "history.html", entries=entries[:_PAGE_SIZE], filters=filters, older=older, newest=newest
    )


@pages.post("/undo")
def undo(visit: Visit) -> Redirect:
    done = visit.memory.undo(visit.exact("change"))
    back = visit.exact("back")
    path, _, query = back.partition("?")
    if (
        path == "/entity"
        and not visit.memory.graph.open_nodes(parse_qs(query).get("name", []), 1).entities
    ):
        back = "/graph"
    return Redirect(back, visit.t("Undone."), done)


@pages.post("/forget")
def forget(visit: Visit) -> Redirect:
    done = visit.memory.forget(visit.fact().ref)
    return Redirect(visit.exact("back"), visit.t("Forgotten."), done)


@pages.post("/losses/seen")
def see_losses(visit: Visit) -> Redirect:
    """A loss that came after the page was shown has not been seen."""
    visit.require_unchanged("".join(loss.message for loss in visit.memory.summary().losses))
    visit.memory.review.see_losses()
    return Redirect(visit.exact("back"))


@pages.get("/item/{ref}")
def item(visit: Visit) -> Redirect:
    fact = visit.memory.fetch(visit.text("ref"))
    if fact.source == "graph":
        return Redirect(entity_url(fact.about or ""))
    return Redirect(url("/note", id=fact.ref) if fact.source == "notes" else "/profile")
