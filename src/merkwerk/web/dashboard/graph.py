"""The list of entities, and one entity's page with all that can be corrected there."""

from typing import Any

from merkwerk.errors import BadInput, MerkwerkError
from merkwerk.stores.graph.listing import Details
from merkwerk.stores.graph.records import Triple, entity_ref
from merkwerk.web.dashboard import picture
from merkwerk.web.dashboard.pages import Page, Pages, Redirect, Visit, entity_url, status_of

pages = Pages()

_RELATION = ("from", "to", "relation")
_TYPED = ("new_name", "new_type", "type", "text", "other", *_RELATION)
_LAST_PAGE = 1_000_000


@pages.get("/graph")
def entities(visit: Visit, error: MerkwerkError | None = None) -> Page:
    kind, part = visit.text("type"), visit.text("q").strip()
    found = visit.memory.graph.entities(kind, part, visit.number("page", 1))
    return _page(visit, "graph.html", error, found=found, kind=kind, part=part)


@pages.post("/graph")
def create(visit: Visit) -> Page | Redirect:
    try:
        done = visit.memory.graph.create(*map(visit.text, ("new_name", "new_type", "text")))
    except MerkwerkError as error:
        return entities(visit, error)
    return Redirect(entity_url(done.done[0]), visit.t("Entry added."), done)


@pages.get("/entity")
def entity(visit: Visit, error: MerkwerkError | None = None) -> Page:
    name, numbers = _name(visit), (visit.number("observations", 1), visit.number("relations", 1))
    found = visit.memory.graph.details(name, *numbers)
    layouts = {"wide": picture.wide, "narrow": picture.narrow}
    pictures = {size: lay_out(name, found.neighbours) for size, lay_out in layouts.items()}
    page = _page(visit, "entity.html", error, entity=found, pictures=pictures, state=_state(found))
    if found.entity_type is None and not found.relations.total and not error:
        page.status = 404
    return page


@pages.post("/entity")
def correct(visit: Visit) -> Page | Redirect:
    name, action = _name(visit), visit.exact("do")
    try:
        if action in ("delete", "rename", "merge", "retype"):
            visit.require_unchanged(_state(visit.memory.graph.details(name)))
        done, message = _apply(visit, name, action)
    except MerkwerkError as error:
        return entity(visit, error)
    if action == "delete":
        return visit.saved("/graph", done, message)
    place = {key: visit.number(key, 1) for key in ("observations", "relations")}
    if action.startswith("add_"):  # to the last page, where the new one is
        place[action.removeprefix("add_") + "s"] = _LAST_PAGE
    name = done.done[0] if action in ("rename", "merge") else name
    return visit.saved(entity_url(name, **{k: n for k, n in place.items() if n > 1}), done, message)


def _apply(visit: Visit, name: str, action: str) -> tuple[Any, str]:
    """The result of the form's action, and a message if "Saved." is not enough."""
    memory, graph, t, text = visit.memory, visit.memory.graph, visit.t, visit.text("text")
    stored = visit.exact("was_from"), visit.exact("was_to"), visit.exact("was_relation")
    match action:
        case "create":
            return graph.create(name, visit.text("type")), t("Entry added.")
        case "delete":
            return graph.delete_entities([name]), t("Deleted “{name}”.", name=name)
        case "rename":
            done = graph.rename(name, _typed(visit, "new_name", name))
            return done, t("Renamed. The relations use the new name too.")
        case "merge":
            done = graph.merge(name, visit.exact("suggested") or visit.text("other"))
            return done, t("Merged “{name}” into this entry.", name=name)
        case "retype":
            return graph.retype(name, visit.text("type")), ""
        case "add_observation":
            if not text.strip():
                raise BadInput("The observation is empty.", "blank")
            return graph.add_observations([(name, [text.strip()])]), ""
        case "edit_observation":
            return memory.revise(visit.fact("item").ref, text), ""
        case "delete_observation":
            return memory.forget(visit.fact("item").ref), t("Observation deleted.")
        case "add_relation":
            return graph.relate(name, None, _typed_relation(visit, (name, name, ""))), ""
        case "edit_relation":
            return graph.relate(name, stored, _typed_relation(visit, stored)), ""
        case "delete_relation":
            return graph.relate(name, stored, None), t("Relation deleted.")
    raise BadInput("The form was incomplete. Load the page again.")


def _name(visit: Visit) -> str:
    if not (ref := visit.text("ref")):
        return visit.text("name")
    names = visit.memory.graph.names_like(ref)
    return next((name for name in names if entity_ref(name).startswith(ref)), ref)


def _state(entity: Details) -> str:
    """What a change to the entity as a whole expects to find."""
    return f"{entity.entity_type!r} {entity.observations.total} {entity.relations.total}"


def _typed(visit: Visit, key: str, stored: str) -> str:
    """A one-line field drops line ends, which must not count as an edit."""
    text = visit.text(key)
    return stored if text == stored.replace("\r", "").replace("\n", "") else text


def _typed_relation(visit: Visit, stored: Triple) -> Triple:
    source, target, kind = (_typed(visit, *pair) for pair in zip(_RELATION, stored, strict=True))
    return source, target, kind


def _page(visit: Visit, template: str, error: MerkwerkError | None, **context: Any) -> Page:
    """After a refusal, the page says why and gives the typed text back."""
    if not error:
        return Page(template, typed={}, **context)
    typed = {key: visit.text(key) for key in _TYPED} | {k: visit.exact(k) for k in ("do", "item")}
    context |= {"problem": visit.t.problem(error), "gone": error.code in ("conflict", "not-found")}
    return Page(template, status_of(error), typed=typed, **context)
