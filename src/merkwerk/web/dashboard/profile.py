"""USER.md and MEMORY.md: block by block, and whole in an editor."""

from merkwerk.errors import MerkwerkError
from merkwerk.memory.recalling import DEFAULT_BUDGET
from merkwerk.web.dashboard.pages import Page, Pages, Redirect, Visit, status_of

pages = Pages()


@pages.get("/profile")
def show(visit: Visit, status: int = 200, **refusal: object) -> Page:
    profile, pinned = visit.memory.profile, visit.memory.pinned()
    files = {name: profile.blocks(name, visit.number(name, 1)) for name in profile.targets()}
    return Page(
        "profile.html", status, files=files, pinned=pinned, budget=DEFAULT_BUDGET, **refusal
    )


@pages.post("/profile/add")
def add(visit: Visit) -> Page | Redirect:
    target, text = visit.text("file"), visit.text("text")
    try:
        done = visit.memory.remember(text, target=target, pinned=bool(visit.text("pinned")))
    except MerkwerkError as error:
        return show(visit, status_of(error), error=visit.t.problem(error), typed={target: text})
    if not done.change:
        return Redirect("/profile", visit.t("That was already there."))
    done.notices += [visit.t("Similar: {text}", text=fact.text) for fact in done.similar]
    return Redirect("/profile", visit.t("Saved."), done)


@pages.post("/profile/pin")
def pin(visit: Visit) -> Redirect:
    pinned = bool(visit.text("pinned"))
    done = visit.memory.profile.pin(visit.exact("ref"), pinned)
    message = visit.t("Pinned.") if pinned else visit.t("No longer pinned.")
    return Redirect(visit.exact("back"), message, done)


@pages.get("/profile/edit")
def edit(visit: Visit) -> Page:
    now = visit.memory.profile.whole(file := visit.text("file"))
    return Page("profile_edit.html", file=file, now=now, text=now.text, digest=now.digest)


@pages.post("/profile/edit")
def save(visit: Visit) -> Page | Redirect:
    file, text, digest = visit.text("file"), visit.text("text"), visit.text("digest")
    try:
        done = visit.memory.profile.save(file, text, digest)
    except MerkwerkError as error:
        now = visit.memory.profile.whole(file)
        # Only a page that shows the difference may carry the new digest.
        if error.code == "conflict" and now.digest != digest:
            refusal = {"digest": now.digest, "conflict": True}
        else:
            refusal = {"digest": digest, "error": visit.t.problem(error)}
        return Page("profile_edit.html", status_of(error), file=file, now=now, text=text, **refusal)
    return visit.saved("/profile", done)
