"""USER.md and MEMORY.md: block by block, and whole in an editor."""

from merkwerk.browsing import profile
from merkwerk.errors import Conflict, MerkwerkError
from merkwerk.web.dashboard.pages import Page, Pages, Redirect, Visit, url

pages = Pages()


@pages.get("/profile")
def show(visit: Visit) -> Page:
    return _overview(visit)


@pages.post("/profile/add")
def add(visit: Visit) -> Page | Redirect:
    target, text = profile.target_named(visit.memory, visit.text("file")), visit.text("text")
    try:
        result = visit.memory.remember(text, target=target, pinned=bool(visit.text("pinned")))
    except MerkwerkError as error:
        return _overview(visit, 400, error=visit.t.problem(error), typed={target: text})
    if not result.change:
        return _back(visit, visit.t("That was already there."), None)
    # The library's advice on similar items speaks of a list that this page does not show.
    notices = [notice for notice in result.notices if "similar items" not in notice]
    notices += [visit.t("Similar: {text}", text=fact.text) for fact in result.similar]
    return Redirect(
        url("/profile"), message=visit.t("Saved."), change=result.change, notices=notices
    )


@pages.post("/profile/pin")
def pin(visit: Visit) -> Redirect:
    change = profile.set_pinned(visit.memory, visit.exact("ref"), True)
    return _back(visit, visit.t("Pinned."), change)


@pages.post("/profile/unpin")
def unpin(visit: Visit) -> Redirect:
    change = profile.set_pinned(visit.memory, visit.exact("ref"), False)
    return _back(visit, visit.t("No longer pinned."), change)


@pages.post("/profile/forget")
def forget(visit: Visit) -> Redirect:
    return _back(visit, visit.t("Forgotten."), visit.memory.forget(visit.exact("ref")).change)


@pages.get("/profile/edit")
def edit(visit: Visit) -> Page:
    target = profile.target_named(visit.memory, visit.text("file"))
    now = profile.whole(visit.memory, target)
    return Page("profile_edit.html", file=target, now=now, text=now.text, digest=now.digest)


@pages.post("/profile/edit")
def save(visit: Visit) -> Page | Redirect:
    target = profile.target_named(visit.memory, visit.text("file"))
    text, digest = visit.text("text"), visit.text("digest")
    try:
        change, notices = profile.save(visit.memory, target, text, digest)
    except MerkwerkError as error:
        now = profile.whole(visit.memory, target)
        # Only a page that shows the difference may carry the new digest.
        conflict = isinstance(error, Conflict) and now.digest != digest
        return Page(
            "profile_edit.html",
            status=409 if conflict else 400,
            file=target,
            now=now,
            text=text,
            digest=now.digest if conflict else digest,
            conflict=conflict,
            error=None if conflict else visit.t.problem(error),
        )
    message = visit.t("Saved.") if change else visit.t("Nothing was changed.")
    return Redirect(url("/profile"), message=message, change=change, notices=notices)


def _overview(visit: Visit, status: int = 200, **form: object) -> Page:
    found = profile.overview(
        visit.memory, {"user": visit.number("user", 1), "memory": visit.number("memory", 1)}
    )
    return Page("profile.html", status=status, found=found, **_rights(visit), **form)


def _rights(visit: Visit) -> dict[str, bool]:
    caller = visit.memory.caller
    may_write = not caller.read_only
    return {"may_write": may_write, "may_pin": may_write and caller.audience == "private"}


def _back(visit: Visit, message: str, change: str | None) -> Redirect:
    """To the page of the lists that the button was on."""
    at = {name: page for name in ("user", "memory") if (page := visit.number(name, 1)) > 1}
    return Redirect(url("/profile", **at), message=message, change=change)
