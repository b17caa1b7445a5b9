"""The notes of all projects: a list, one note, and the form for a new or a changed one."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from merkwerk.errors import MerkwerkError, NotFound
from merkwerk.guard import takeover_in
from merkwerk.memory.notes import Opened, Saved, Wanted
from merkwerk.stores.notes.drafts import Draft, draft_from
from merkwerk.stores.notes.mirror import Stored
from merkwerk.web.dashboard.pages import Page, Pages, Redirect, Visit, status_of, url

pages = Pages()
_LAST_PAGE = 1_000_000


@pages.get("/notes")
def listing(visit: Visit) -> Page:
    status = visit.text("status") or "active"
    chosen = {name: visit.text(name) for name in ("project", "scope", "kind")}
    chosen["tag"] = visit.text("tag").strip().lstrip("#")
    wanted = Wanted(**chosen, status="" if status == "any" else status)
    number = min(max(1, visit.number("page", 1)), _LAST_PAGE)
    found = visit.memory.notes.listing(wanted, number)
    query = {name: value for name, value in asdict(wanted).items() if value} | {"status": status}
    return _page(
        visit,
        "notes.html",
        found=found,
        query=query,
        filtered=wanted != Wanted() or number > 1,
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
    notes, typed = visit.memory.notes, _typed(visit)
    try:
        vault = next((v.vault for v, _ in notes.places() if v.handle == visit.text("vault")), None)
        if not vault:
            raise NotFound("That project is no longer there. Choose another place for the note.")
        saved = notes.save(replace(typed, scope=vault.scope), vault)
    except MerkwerkError as error:
        return _form(visit, typed, None, status_of(error), error=visit.t.problem(error))
    return visit.saved(_link(saved), saved)


@pages.get("/note/edit")
def edit(visit: Visit) -> Page | Redirect:
    opened = _open(visit)
    stored = opened.newer or opened.stored
    if not stored.note.active:
        return Redirect(_link(stored))
    return _form(visit, draft_from(stored.note), stored)


@pages.post("/note/edit")
def revise(visit: Visit) -> Page | Redirect:
    now = _current(visit)
    typed = _typed(visit, now.note.tags if now else ())
    try:
        saved = _edit(visit, typed)
    except MerkwerkError as error:
        if not now:
            gone = visit.t("This note is no longer in use. You can save your text as a new one.")
            return _form(visit, typed, None, 409, error=gone)
        if error.code == "conflict":
            return _form(visit, typed, now, 409, conflict=True)
        problem, version = visit.t.problem(error), visit.text("version")
        return _form(visit, typed, now, status_of(error), error=problem, version=version)
    return visit.saved(_link(saved), saved)


@pages.post("/note/retire")
def retire(visit: Visit) -> Redirect:
    saved = _edit(visit, None)
    return Redirect(_link(saved), visit.t("Retired."), saved)


def _open(visit: Visit) -> Opened:
    return visit.memory.notes.details(visit.text("id"), visit.text("vault"))


def _edit(visit: Visit, typed: Draft | None) -> Saved:
    note_id, vault, version = map(visit.exact, ("id", "vault", "version"))
    return visit.memory.notes.edit(note_id, vault, version, typed)


def _current(visit: Visit) -> Stored | None:
    """What an edit of the named note would now replace."""
    try:
        opened = _open(visit)
    except NotFound:
        return None
    stored = opened.newer or opened.stored
    is_there = stored.location.vault.handle == visit.text("vault")
    return stored if stored.note.active and is_there else None


def _typed(visit: Visit, known_tags: Sequence[str] = ()) -> Draft:
    """Tags that the note already has come back as they were, however they are spelled."""
    tags: list[str] = []
    for part in map(str.strip, visit.text("tags").split(",")):
        tags += [part] if part in known_tags else part.lower().replace("#", " ").split()
    title, body, kind = map(visit.text, ("title", "body", "kind"))
    return Draft(title, body, kind, tags=list(dict.fromkeys(tags)))


def _link(stored: Stored | Saved) -> str:
    return url("/note", id=stored.note.id, vault=stored.location.vault.handle)


def _form(visit: Visit, draft: Draft, old: Stored | None, status: int = 200, **more: Any) -> Page:
    if not old:
        more |= {"places": visit.memory.notes.places(), "chosen": visit.text("vault")}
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
    return Page(
        template, status, kinds=kinds, scopes=scopes, statuses=statuses, link=_link, **context
    )
