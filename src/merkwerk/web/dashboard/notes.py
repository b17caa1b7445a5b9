"""The notes of all projects: a list, one note, and the form for a new or a changed one."""

from dataclasses import asdict
from typing import Any

from merkwerk.browsing import notes
from merkwerk.errors import Conflict, MerkwerkError, NotFound
from merkwerk.guard import takeover_in
from merkwerk.stores.notes import revising
from merkwerk.stores.notes.drafts import Draft
from merkwerk.stores.notes.mirror import Stored
from merkwerk.stores.notes.operations import Saved
from merkwerk.web.dashboard.pages import Page, Pages, Redirect, Visit, url

pages = Pages()
_LAST_PAGE = 1_000_000


@pages.get("/notes")
def listing(visit: Visit) -> Page:
    status = visit.text("status") or "active"
    chosen = {name: visit.text(name) for name in ("project", "scope", "kind")}
    chosen["tag"] = visit.text("tag").strip().lstrip("#")
    wanted = notes.Wanted(**chosen, status="" if status == "any" else status)
    number = min(max(1, visit.number("page", 1)), _LAST_PAGE)
    found = notes.listing(visit.memory, wanted, number)
    query = {name: value for name, value in asdict(wanted).items() if value} | {"status": status}
    return _page(
        visit,
        "notes.html",
        found=found,
        query=query,
        filtered=wanted != notes.Wanted() or number > 1,
        previous=url("/notes", **query, page=number - 1) if number > 1 else None,
        following=url("/notes", **query, page=number + 1) if found.has_more else None,
    )


@pages.get("/note")
def show(visit: Visit) -> Page:
    opened = _open(visit)
    note = opened.stored.note
    flagged = note.active and takeover_in(f"{note.title}\n{note.body}")
    return _page(visit, "note.html", opened=opened, note=note, flagged=flagged)


@pages.get("/note/new")
def new(visit: Visit) -> Page:
    return _form(visit, Draft("", ""), None)


@pages.post("/note/new")
def create(visit: Visit) -> Page | Redirect:
    try:
        return _saved(visit, notes.create(visit.memory, visit.text("vault"), _typed(visit)))
    except MerkwerkError as error:
        return _form(visit, _typed(visit), None, 400, error=visit.t.problem(error))


@pages.get("/note/edit")
def edit(visit: Visit) -> Page | Redirect:
    opened = _open(visit)
    stored = opened.newer or opened.stored
    if not stored.note.active:
        return Redirect(_link(stored))
    return _form(visit, revising.draft_from(stored.note), stored)


@pages.post("/note/edit")
def revise(visit: Visit) -> Page | Redirect:
    typed, version = _typed(visit), visit.text("version")
    try:
        saved = notes.revise(visit.memory, visit.text("id"), visit.text("vault"), version, typed)
    except MerkwerkError as error:
        now = _current(visit)
        if not now:
            gone = visit.t("This note is no longer in use. You can save your text as a new one.")
            return _form(visit, typed, None, 409, error=gone)
        if isinstance(error, Conflict):
            return _form(visit, typed, now, 409, conflict=True)
        return _form(visit, typed, now, 400, error=visit.t.problem(error), version=version)
    return _saved(visit, saved)


@pages.post("/note/retire")
def retire(visit: Visit) -> Redirect:
    note_id, vault = visit.exact("id"), visit.exact("vault")
    change = notes.retire(visit.memory, note_id, vault)
    return Redirect(
        url("/note", id=note_id, vault=vault), message=visit.t("Retired."), change=change
    )


def _open(visit: Visit) -> notes.Opened:
    return notes.open_note(visit.memory, visit.text("id"), visit.text("vault"))


def _current(visit: Visit) -> Stored | None:
    """What an edit of the named note would now replace."""
    try:
        opened = _open(visit)
    except NotFound:
        return None
    stored = opened.newer or opened.stored
    is_there = notes.handle_of(stored.location.vault) == visit.text("vault")
    return stored if stored.note.active and is_there else None


def _typed(visit: Visit) -> Draft:
    words = (word.lstrip("#").lower() for word in visit.text("tags").replace(",", " ").split())
    tags = list(dict.fromkeys(filter(None, words)))
    return Draft(visit.text("title"), visit.text("body"), visit.text("kind"), tags=tags)


def _saved(visit: Visit, saved: Saved) -> Redirect:
    target = url("/note", id=saved.note.id, vault=notes.handle_of(saved.location.vault))
    message = visit.t("Saved.") if saved.change else visit.t("Nothing was changed.")
    return Redirect(target, message=message, change=saved.change, notices=saved.notices)


def _link(stored: Stored, path: str = "/note") -> str:
    return url(path, id=stored.note.id, vault=notes.handle_of(stored.location.vault))


def _form(visit: Visit, draft: Draft, old: Stored | None, status: int = 200, **more: Any) -> Page:
    if old:
        more.setdefault("version", notes.version_of(old.note))
    else:
        more |= {"places": notes.places(visit.memory), "chosen": visit.text("vault")}
    return _page(visit, "note_edit.html", status, draft=draft, old=old, **more)


def _page(visit: Visit, template: str, status: int = 200, **context: Any) -> Page:
    kinds = {
        "note": visit.t("Note"),
        "context": visit.t("Background"),
        "decision": visit.t("Decision"),
        "fact": visit.t("Fact"),
        "handoff": visit.t("Handoff"),
        "lesson": visit.t("Lesson"),
        "preference": visit.t("Preference"),
        "runbook": visit.t("How-to"),
    }
    scopes = {
        "project": visit.t("Private to the project"),
        "team": visit.t("Shared with the team"),
        "user": visit.t("Personal, for all projects"),
    }
    statuses = {
        "active": visit.t("In use"),
        "superseded": visit.t("Replaced"),
        "rejected": visit.t("Retired"),
    }
    context |= {"kinds": kinds, "scopes": scopes, "statuses": statuses}
    context |= {"link": _link, "handle_of": notes.handle_of}
    return Page(template, status=status, may_write=not visit.memory.caller.read_only, **context)
