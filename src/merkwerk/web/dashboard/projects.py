"""Each project's facts, pins, notes and last handoff, and moving a fact in or out."""

from merkwerk.errors import MerkwerkError, NotFound
from merkwerk.memory import Memory
from merkwerk.memory.projects import Listed
from merkwerk.stores.notes.listing import Wanted
from merkwerk.stores.notes.mirror import Stored
from merkwerk.web.dashboard.pages import Page, PageRequest, Pages, Redirect, status_of, url

pages = Pages()
_NOTES_SHOWN = 8


@pages.get("/projects")
def listing(request: PageRequest) -> Page:
    return Page("projects.html", projects=request.memory.projects.all())


@pages.get("/project")
def show(request: PageRequest, status: int = 200, **refusal: object) -> Page:
    memory, (project, others) = request.memory, _named(request)
    at = request.text("at")
    pinned, facts = memory.profile.of_project(project.name, request.number("page", 1), at)
    handoff, notes = _notes(memory, project) if memory.caller.may("notes") else (None, [])
    shown = {"pinned": pinned, "facts": facts, "handoff": handoff, "notes": notes}
    return Page("project.html", status, project=project, others=others, at=at, **shown, **refusal)


@pages.post("/project")
def change(request: PageRequest) -> Page | Redirect:
    memory, t, name = request.memory, request.t, _named(request)[0].name
    try:
        if new := request.text("new_name").strip():
            memory.projects.rename(name, new)
            return Redirect(url("/project", name=new), t("Renamed."))
        if into := request.text("into"):
            memory.projects.merge(name, into)
            return Redirect(
                url("/project", name=into), t("Merged “{name}” into this one.", name=name)
            )
        pinned = bool(request.text("pinned"))
        done = memory.remember(request.text("text"), target="project", project=name, pinned=pinned)
    except MerkwerkError as error:
        typed = {key: request.text(key) for key in ("text", "new_name", "pinned")}
        return show(request, status_of(error), problem=t.problem(error), typed=typed)
    return request.saved(url("/project", name=name, at=done.ref), done)


@pages.post("/move")
def move(request: PageRequest) -> Redirect:
    t, project = request.t, request.text("project") or None
    done = request.memory.profile.move(request.fact().ref, project)
    moved = (
        t("It now holds only in {name}.", name=project)
        if project
        else t("It now holds everywhere.")
    )
    return request.saved(request.exact("back"), done, moved)


def _notes(memory: Memory, project: Listed) -> tuple[Stored | None, list[Stored]]:
    """Returns the project's last handoff, and the newest of its other notes."""
    newest = memory.notes.listing(Wanted(project.id))
    handoffs = [stored for stored in newest.notes if stored.note.kind == "handoff"]
    if not handoffs and newest.has_more:
        handoffs = memory.notes.listing(Wanted(project.id, kind="handoff")).notes
    handoff = handoffs[0] if handoffs else None
    return handoff, [stored for stored in newest.notes if stored is not handoff][:_NOTES_SHOWN]


def _named(request: PageRequest) -> tuple[Listed, list[Listed]]:
    """Returns the project that the request names, and all the others."""
    projects, name = request.memory.projects.all(), request.text("name")
    if not (found := next((project for project in projects if project.name == name), None)):
        raise NotFound("There is no such project.")
    return found, [project for project in projects if project is not found]
