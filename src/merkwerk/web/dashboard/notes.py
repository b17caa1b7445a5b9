"""The notes of all projects: a list, one note, and the form for a new or a changed one."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from merkwerk.errors import MerkwerkError, NotFound
from merkwerk.guard import takeover_in
from merkwerk.memory.notes import Saved
from merkwerk.stores.notes.drafts import Draft, draft_from
from merkwerk.stores.notes.listing import Opened, Wanted
from merkwerk.stores.notes.mirror import Stored
from merkwerk.web.dashboard.pages import (
    LAST_PAGE,
    Page,
    PageRequest,
    Pages,
    Redirect,
    note_url,
    status_of,
    url,
)

pages = Pages()


@pages.get("/notes")
def listing(request: PageRequest) -> Page:
    status = request.text("status") or "active"
    chosen = {name: request.text(name) for name in ("project", "scope", "kind")}
    chosen["query"] = request.text("query").strip()
    chosen["tag"] = request.text("tag").strip().lstrip("#")
    wanted = Wanted(**chosen, status="" if status == "any" else status)
    number = min(max(1, request.number("page", 1)), LAST_PAGE)
    found = request.memory.notes.listing(wanted, number)
    query = {name: value for name, value in asdict(wanted).items() if value} | {"status": status}
    filtered = wanted != Wanted() or number > 1
    return Page("notes.html", found=found, query=query, number=number, filtered=filtered)


@pages.get("/note")
def show(request: PageRequest) -> Page:
    opened = _open(request)
    note = opened.stored.note
    flagged = note.active and takeover_in(f"{note.title}\n{note.body}")
    is_unread = note.active and note.scope == "user" and not request.server.may("user notes")
    hints = {"flagged": flagged, "is_unread": is_unread, "find": request.text("find")}
    return Page("note.html", 200, opened=opened, note=note, **hints)


@pages.get("/note/new")
def new(request: PageRequest) -> Page:
    return _form(request, Draft("", ""), None)


@pages.post("/note/new")
def create(request: PageRequest) -> Page | Redirect:
    notes, typed = request.memory.notes, _typed(request)
    try:
        vaults = {store.handle: store.vault for store, _ in notes.places()}
        if not (vault := vaults.get(request.text("vault"))):
            raise NotFound("That project is no longer there. Choose another place for the note.")
        saved = notes.save(replace(typed, scope=vault.scope), vault)
    except MerkwerkError as error:
        return _form(request, typed, None, status_of(error), error=request.t.problem(error))
    return request.saved(note_url(saved), saved)


@pages.get("/note/edit")
def edit(request: PageRequest) -> Page | Redirect:
    opened = _open(request)
    stored = opened.newer or opened.stored
    if not stored.note.active:
        return Redirect(note_url(stored))
    # In the address, since going Back loads the page anew but keeps what was typed.
    if not (version := request.text("version")):
        names = {"id": stored.note.id, "vault": stored.location.vault.handle}
        return Redirect(url("/note/edit", **names, version=stored.note.version))
    return _form(request, draft_from(stored.note), stored, version=version)


@pages.post("/note/edit")
def revise(request: PageRequest) -> Page | Redirect:
    now = _current(request)
    typed = _typed(request, now.note.tags if now else ())
    try:
        saved = _edit(request, typed)
    except MerkwerkError as error:
        if not now:
            gone = request.t("This note is no longer in use. You can save your text as a new one.")
            return _form(request, typed, None, 409, error=gone)
        if error.code == "conflict":
            return _form(request, typed, now, 409, conflict=True)
        problem, version = request.t.problem(error), request.text("version")
        return _form(request, typed, now, status_of(error), error=problem, version=version)
    return request.saved(note_url(saved), saved)


@pages.post("/note/retire")
def retire(request: PageRequest) -> Redirect:
    saved = _edit(request, None)
    return Redirect(note_url(saved), request.t("Retired."), saved)


@pages.post("/note/restore")
def restore(request: PageRequest) -> Redirect:
    saved = request.memory.notes.restore(request.exact("id"), request.exact("vault"))
    return request.saved(note_url(saved), saved, request.t("It is in use again."))


def _open(request: PageRequest) -> Opened:
    return request.memory.notes.details(request.text("id"), request.text("vault"))


def _edit(request: PageRequest, typed: Draft | None) -> Saved:
    note_id, vault, version = map(request.exact, ("id", "vault", "version"))
    return request.memory.notes.edit(note_id, vault, version, typed)


def _current(request: PageRequest) -> Stored | None:
    """What an edit of the named note would now replace."""
    try:
        opened = _open(request)
    except NotFound:
        return None
    stored = opened.newer or opened.stored
    is_there = stored.location.vault.handle == request.text("vault")
    return stored if stored.note.active and is_there else None


def _typed(request: PageRequest, known_tags: Sequence[str] = ()) -> Draft:
    """Tags that the note already has come back as they were, however they are spelled."""
    tags: list[str] = []
    typed = request.text("tags")
    for part in known_tags if typed == ", ".join(known_tags) else map(str.strip, typed.split(",")):
        tags += [part] if part in known_tags else part.lower().replace("#", " ").split()
    title, body, kind = map(request.text, ("title", "body", "kind"))
    return Draft(title, body, kind, tags=list(dict.fromkeys(tags)))


def _form(
    request: PageRequest, draft: Draft, old: Stored | None, status: int = 200, **more: Any
) -> Page:
    request.memory.caller.require("write")
    if not old:
        more |= {"places": request.memory.notes.places(), "chosen": request.text("vault")}
    return Page("note_edit.html", status, draft=draft, old=old, **more)
