"""The home page with its search, and the history."""

from urllib.parse import parse_qs

from merkwerk.browsing import overview
from merkwerk.web.dashboard.pages import Page, Pages, Redirect, Visit, url

pages = Pages()

_LATEST = 8
_PAGE_SIZE = 30
_FILTERS = ("by", "source", "item", "since", "until")


@pages.get("/")
def home(visit: Visit) -> Page:
    memory = visit.memory
    if query := visit.text("q").strip():
        return Page("search.html", query=query, found=overview.search(memory, query))
    latest = memory.history(limit=_LATEST) if memory.caller.audience == "private" else []
    return Page("home.html", summary=overview.summary(memory), latest=latest)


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
    return Redirect(back, visit.t("Undone."), done.change, done.notices)


@pages.post("/forget")
def forget(visit: Visit) -> Redirect:
    done = visit.memory.forget(visit.exact("ref"))
    return Redirect(visit.exact("back"), visit.t("Forgotten."), done.change, done.notices)


@pages.get("/item/{ref}")
def item(visit: Visit) -> Redirect:
    fact = visit.memory.fetch(visit.text("ref"))
    if fact.source == "graph":
        return Redirect(url("/entity", name=fact.about or ""))
    return Redirect(url("/note", id=fact.ref) if fact.source == "notes" else "/profile")
