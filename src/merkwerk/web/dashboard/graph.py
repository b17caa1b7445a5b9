"""The list of entities, and one entity's page with all that can be corrected there."""

from typing import Any

from merkwerk.browsing import graph
from merkwerk.browsing.graph_editing import Blank, Correction, Gone, NoPartner, Taken
from merkwerk.errors import BadInput, Conflict
from merkwerk.stores.graph.records import Triple, entity_ref
from merkwerk.web.dashboard import picture as graph_picture
from merkwerk.web.dashboard.pages import Page, Pages, Redirect, Visit, url

pages = Pages()

_LONGEST_NAME_IN_A_LINK = 500
_TYPED = ("new_name", "type", "text", "other", "from", "to", "relation")


def entity_url(name: str, **query: Any) -> str:
    """By ref where the name would not survive the trip."""
    plain = 0 < len(name) <= _LONGEST_NAME_IN_A_LINK and "\r" not in name
    return url("/entity", **({"name": name} if plain else {"ref": entity_ref(name)}), **query)


@pages.get("/graph")
def entities(visit: Visit) -> Page:
    return _list_page(visit)


@pages.post("/graph")
def create(visit: Visit) -> Page | Redirect:
    correction = Correction(visit.memory, visit.text("new_name"))
    try:
        correction.create(visit.text("new_type"), visit.text("text"))
    except (BadInput, Conflict) as error:
        typed = {key: visit.text(key) for key in ("new_name", "new_type", "text")}
        return _list_page(visit, _status(error), problem=_explained(visit, error), typed=typed)
    return _done(correction, entity_url(correction.name), visit.t("Entry added."))


@pages.get("/entity")
def entity(visit: Visit) -> Page:
    return _entity_page(visit, _name(visit))


@pages.post("/entity")
def correct(visit: Visit) -> Page | Redirect:
    name, action = _name(visit), visit.exact("do")
    correction = Correction(visit.memory, name)
    try:
        message = _apply(visit, correction, action)
    except (BadInput, Conflict) as error:
        typed = {key: visit.text(key) for key in _TYPED}
        refused = {"do": action, "item": visit.exact("item"), "gone": isinstance(error, Gone)}
        problem = _explained(visit, error)
        return _entity_page(visit, name, _status(error), problem=problem, typed=typed | refused)
    if action == "delete":
        return _done(correction, url("/graph"), message)
    place = {key: visit.number(key, 1) for key in ("observations", "relations")}
    if action in ("add_observation", "add_relation"):  # to the last page, where the new one is
        after = graph.details(visit.memory, name, 1, 1)
        paged = after.observations if action == "add_observation" else after.relations
        place[action.removeprefix("add_") + "s"] = paged.last
    target = entity_url(correction.name, **{key: n for key, n in place.items() if n > 1})
    return _done(correction, target, message if correction.change else visit.t("Nothing changed."))


def _apply(visit: Visit, correction: Correction, action: str) -> str:
    name, text = correction.name, visit.text("text")
    match action:
        case "create":
            correction.create(visit.text("type"), "")
            return visit.t("Entry added.")
        case "delete":
            correction.delete()
            return visit.t("Deleted “{name}”.", name=name)
        case "rename":
            correction.rename(_typed(visit, "new_name", name))
            return visit.t("Renamed. The relations use the new name too.")
        case "merge":
            correction.merge_into(visit.exact("suggested") or visit.text("other"))
            return visit.t("Merged “{name}” into this entry.", name=name)
        case "delete_observation":
            correction.change_observation(visit.exact("item"), None)
            return visit.t("Observation deleted.")
        case "delete_relation":
            correction.change_relation(_stored_relation(visit), None)
            return visit.t("Relation deleted.")
        case "retype":
            correction.set_type(visit.text("type"))
        case "add_observation":
            correction.add_observation(text)
        case "edit_observation":
            correction.change_observation(visit.exact("item"), text)
        case "add_relation":
            correction.add_relation(_typed_relation(visit, (name, name, "")))
        case "edit_relation":
            before = _stored_relation(visit)
            correction.change_relation(before, _typed_relation(visit, before))
        case _:
            raise BadInput("The form was incomplete. Load the page again.")
    return visit.t("Saved.")


def _name(visit: Visit) -> str:
    ref = visit.text("ref")
    return (graph.name_of(visit.memory, ref) or ref) if ref else visit.text("name")


def _typed(visit: Visit, key: str, stored: str) -> str:
    """A one-line field drops line ends, which must not count as an edit."""
    text = visit.text(key)
    return stored if text == stored.replace("\r", "").replace("\n", "") else text


def _stored_relation(visit: Visit) -> Triple:
    return visit.exact("was_from"), visit.exact("was_to"), visit.exact("was_relation")


def _typed_relation(visit: Visit, stored: Triple) -> Triple:
    source, target, kind = stored
    return (
        _typed(visit, "from", source),
        _typed(visit, "to", target),
        _typed(visit, "relation", kind),
    )


def _list_page(visit: Visit, status: int = 200, **refusal: Any) -> Page:
    kind, part = visit.text("type"), visit.text("q").strip()
    found = graph.listing(visit.memory, kind, part, visit.number("page", 1))
    context = _context(visit) | refusal
    return Page("graph.html", status=status, found=found, kind=kind, part=part, **context)


def _entity_page(visit: Visit, name: str, status: int = 200, **refusal: Any) -> Page:
    numbers = visit.number("observations", 1), visit.number("relations", 1)
    found = graph.details(visit.memory, name, *numbers)
    if found.entity_type is None and not found.relations.total and status == 200:
        status = 404
    layouts = {"wide": graph_picture.wide, "narrow": graph_picture.narrow}
    pictures = {size: lay_out(name, found.neighbours) for size, lay_out in layouts.items()}
    context = _context(visit) | refusal
    return Page("entity.html", status=status, entity=found, pictures=pictures, **context)


def _context(visit: Visit) -> dict[str, Any]:
    read_only = visit.memory.caller.read_only
    return {"problem": None, "typed": {}, "entity_url": entity_url, "read_only": read_only}


def _done(correction: Correction, target: str, message: str) -> Redirect:
    return Redirect(target, message=message, change=correction.change, notices=correction.notices)


def _status(error: Exception) -> int:
    return 409 if isinstance(error, Conflict) else 400


def _explained(visit: Visit, error: Exception) -> str:
    match error:
        case Blank():
            return visit.t("A field is empty. Fill it in and try again.")
        case Taken():
            return visit.t("Another entry has that name. Pick another name, or merge the two.")
        case NoPartner():
            return visit.t("No other entry has that name. Type it exactly as it is in the list.")
        case Gone():
            return visit.t("That was changed or removed meanwhile, so nothing was saved.")
    return visit.t.problem(error)
