"""The changes so far, one of them whole, and undoing it after a look at what that does."""

import contextlib
from datetime import date, datetime, time, tzinfo
from urllib.parse import parse_qs
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from merkwerk.items import Moment, Paged
from merkwerk.journal.changes import Placed
from merkwerk.web.dashboard.changes import author_label, authors_meant, paired
from merkwerk.web.dashboard.pages import Page, PageRequest, Pages, Redirect, local, url

pages = Pages()

_PAGE_SIZE, _EDITS_A_PAGE = 30, 100
_FILTERS = ("by", "source", "item", "since", "until", "zone")


@pages.get("/history")
def history(request: PageRequest) -> Page:
    memory, t, known = request.memory, request.t, request.memory.authors()
    filters = {name: request.text(name).strip() or None for name in _FILTERS}
    before, by = request.number("before") or None, filters["by"]
    entries = memory.history(
        authors=authors_meant(t, by, known) if by else None,
        source=filters["source"],
        item=filters["item"],
        since=_in_their_zone(request, "since", time.min),
        until=_in_their_zone(request, "until", time.max),
        limit=_PAGE_SIZE + 1,
        before_serial=before,
        all_edits=True,
    )
    older = entries[_PAGE_SIZE:] and url("/history", **filters, before=entries[-2].serial)
    links = {"older": older, "newest": before and url("/history", **filters)}
    authors = [*dict.fromkeys(author_label(t, author) for author in known)]
    context = {"filters": filters, "authors": authors, "undone": memory.undone(), **links}
    return Page("history.html", 200, entries=entries[:_PAGE_SIZE], **context)


@pages.get("/change")
def change(request: PageRequest) -> Page:
    """With `undo`, it shows what undoing would do."""
    entry, is_preview = request.memory.change(request.text("id")), bool(request.text("undo"))
    edits = paired(entry.edits, backwards=is_preview)
    found = Paged[Placed](len(edits), request.number("page", 1), _EDITS_A_PAGE)
    found.rows = edits[found.offset : found.offset + _EDITS_A_PAGE]
    back, undone = local(request.text("back") or "/history"), request.memory.undone()
    return Page(
        "change.html", entry=entry, found=found, is_preview=is_preview, back=back, undone=undone
    )


@pages.post("/undo")
def undo(request: PageRequest) -> Redirect:
    """The page that the button was on may show what is no longer there."""
    memory = request.memory
    done, back = memory.undo(request.exact("change")), request.exact("back")
    path, _, query = back.partition("?")
    if (
        path == "/entity"
        and not memory.graph.open_nodes(parse_qs(query).get("name", []), 1).entities
    ):
        back = "/graph"
    elif path == "/note" and memory.caller.may("past"):
        restored = (p.edit for p in memory.change(done.change).edits if p.edit.after is not None)
        vault = parse_qs(query).get("vault", [""])[0]
        back = next((url("/note", id=edit.about, vault=vault) for edit in restored), back)
    return Redirect(back, request.t("Undone."), done)


def _in_their_zone(request: PageRequest, name: str, at: time) -> Moment | None:
    zone: tzinfo | None = None
    with contextlib.suppress(ValueError, OSError, ZoneInfoNotFoundError):
        zone = ZoneInfo(request.text("zone"))
    with contextlib.suppress(ValueError):
        return datetime.combine(date.fromisoformat(request.text(name).strip()), at, zone)
    return request.text(name).strip() or None
