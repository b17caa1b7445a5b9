"""For the owner: who else has a memory on this server, and which spaces they share."""

from merkwerk.caller import OWNER
from merkwerk.errors import MerkwerkError, NotAllowed
from merkwerk.spaces import operator
from merkwerk.spaces.folders import Folders
from merkwerk.web.dashboard.pages import Page, PageRequest, Pages, Redirect, refusal, status_of

pages = Pages()


@pages.get("/people")
def show(request: PageRequest, status: int = 200, **more: object) -> Page:
    _require_owner(request)
    people = request.accounts.people
    everyone = people.all()
    persons = [space.name for space in everyone if not space.is_shared]
    shared = {space.name: people.members(space.name) for space in everyone if space.is_shared}
    may_change = not request.server.read_only
    return Page(
        "people.html", status, persons=persons, shared=shared, may_change=may_change, **more
    )


@pages.post("/people")
def change(request: PageRequest) -> Page | Redirect:
    """A new person's token comes with the page itself, so that it is stored nowhere."""
    _require_owner(request)
    request.server.require("write")
    home, places, t = request.accounts, request.places, request.t
    action, name, new = request.exact("do"), request.exact("name"), request.text("new_name").strip()
    try:
        match action:
            case "add_person":
                _require_new(request, new)
                return show(request, made=(new, operator.add_person(home, new, places)))
            case "add_space":
                _require_new(request, new)
                operator.add_space(home, new, places)
            case "remove_person" | "remove_space":
                operator.remove(home, name, action == "remove_space", False, places)
                return Redirect(
                    "/people", t("Removed {name}. What was stored is set aside.", name=name)
                )
            case "share":
                home.people.share(name, request.exact("person"), bool(request.text("read_only")))
            case _:
                home.people.unshare(name, request.exact("person"))
    except MerkwerkError as error:
        return show(request, status_of(error), problem=t.problem(error), typed={action: new})
    return Redirect("/people", t("Saved."))


def _require_owner(request: PageRequest) -> None:
    request.server.require("upkeep")
    if request.server.person != OWNER:
        raise NotAllowed(request.t("Only the server's owner manages people and spaces."), "worded")


def _require_new(request: PageRequest, name: str) -> None:
    """A folder that has lost its person may be a private memory, which no page may hand out."""
    has_folder = name and Folders.of_server(request.accounts.settings).path(name).exists()
    if name == OWNER or request.accounts.people.find(name) or has_folder:
        raise refusal(request.t("That name is taken. Choose another."))
