"""USER.md and MEMORY.md: block by block, and whole in an editor."""

from merkwerk.errors import MerkwerkError
from merkwerk.memory.question import DEFAULT_BUDGET
from merkwerk.web.dashboard.pages import Page, PageRequest, Pages, Redirect, status_of, url

pages = Pages()


@pages.get("/profile")
def show(request: PageRequest, status: int = 200, **refusal: object) -> Page:
    profile, pinned = request.memory.profile, request.memory.pinned()
    at, caller = request.text("at"), request.memory.caller
    files = {name: profile.blocks(name, request.number(name, 1), at) for name in profile.targets()}
    projects = request.memory.projects.all() if caller.may("projects") else []
    context = {"files": files, "pinned": pinned, "budget": DEFAULT_BUDGET, "at": at}
    context["projects"] = [project.name for project in projects]
    return Page("profile.html", status, **context, **refusal)


@pages.post("/profile/add")
def add(request: PageRequest) -> Page | Redirect:
    target, text = request.text("file"), request.text("text")
    try:
        done = request.memory.remember(text, target=target, pinned=bool(request.text("pinned")))
    except MerkwerkError as error:
        return show(request, status_of(error), error=request.t.problem(error), typed={target: text})
    if not done.change:
        return Redirect("/profile", request.t("That was already there."))
    done.notices += [request.t("Similar: {text}", text=fact.text) for fact in done.similar]
    return Redirect("/profile", request.t("Saved."), done)


@pages.post("/profile/pin")
def pin(request: PageRequest) -> Redirect:
    done = request.memory.profile.pin(request.exact("ref"))
    return Redirect(_back(request), request.t("Pinned."), done)


@pages.post("/profile/unpin")
def unpin(request: PageRequest) -> Redirect:
    done = request.memory.profile.pin(request.exact("ref"), pinned=False)
    return Redirect(_back(request), request.t("No longer pinned."), done)


@pages.post("/profile/forget")
def forget(request: PageRequest) -> Redirect:
    return request.forget(_back(request))


@pages.get("/profile/edit")
def edit(request: PageRequest) -> Page | Redirect:
    """The digest is in the address: going Back loads the page anew, but keeps what was typed."""
    request.memory.caller.require("write", "pins")
    now = request.memory.profile.whole(file := request.text("file"))
    if not (digest := request.text("digest")):
        return Redirect(url("/profile/edit", file=file, digest=now.digest))
    return Page("profile_edit.html", file=file, now=now, text=now.text, digest=digest)


@pages.post("/profile/edit")
def save(request: PageRequest) -> Page | Redirect:
    file, text, digest = request.text("file"), request.text("text"), request.text("digest")
    try:
        done = request.memory.profile.save(file, text, digest)
    except MerkwerkError as error:
        now = request.memory.profile.whole(file)
        # Only a page that shows the difference may carry the new digest.
        if error.code == "conflict" and now.digest != digest:
            refusal = {"digest": now.digest, "conflict": True}
        else:
            refusal = {"digest": digest, "error": request.t.problem(error)}
        return Page("profile_edit.html", status_of(error), file=file, now=now, text=text, **refusal)
    return request.saved("/profile", done)


def _back(request: PageRequest) -> str:
    """Returns the address of the page that the button was on."""
    return request.exact("back") or url(
        "/profile", **{name: request.text(name) or None for name in ("user", "memory")}
    )
