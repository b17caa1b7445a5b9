"""The list of entities, and one entity's page with all that can be corrected there."""

from collections.abc import Mapping
from typing import Any

from merkwerk.errors import BadInput, MerkwerkError
from merkwerk.memory.results import Outcome
from merkwerk.stores.graph.listing import Details
from merkwerk.stores.graph.records import Triple, entity_ref
from merkwerk.stores.retyping import retyped
from merkwerk.web.dashboard.pages import (
    LAST_PAGE,
    Page,
    PageRequest,
    Pages,
    Redirect,
    Result,
    entity_url,
    refusal,
    status_of,
)

pages = Pages()

_RELATION = ("from", "to", "relation")
_TYPED = ("do", "item", "new_name", "new_type", "type", "text", "other", *_RELATION)


@pages.get("/graph")
def entities(request: PageRequest, error: MerkwerkError | None = None) -> Page:
    kind, part = request.text("type"), request.text("q").strip()
    found = request.memory.graph.entities(kind, part, request.number("page", 1))
    return _page(request, "graph.html", error, found=found, kind=kind, part=part)


@pages.post("/graph")
def create(request: PageRequest) -> Page | Redirect:
    try:
        done = request.memory.graph.create(*map(request.text, ("new_name", "new_type", "text")))
    except MerkwerkError as error:
        return entities(request, error)
    return Redirect(entity_url(done.done[0]), request.t("Entry added."), done)


@pages.get("/entity")
def entity(
    request: PageRequest, error: MerkwerkError | None = None, offers: Mapping[str, list[str]] = {}
) -> Page:
    numbers = request.number("observations", 1), request.number("relations", 1)
    graph, part, at = request.memory.graph, request.text("q").strip(), request.text("at")
    found = graph.details(name := _name(request), *numbers, part, at)
    whole = graph.details(name) if part else found
    context = {"entity": found, "state": _state(whole), "part": part, "at": at, "offers": offers}
    context["ref"] = entity_ref(name)
    context["has_many"] = whole.observations.last > 1
    page = _page(request, "entity.html", error, **context)
    if found.entity_type is None and not found.relations.total and not error:
        page.status = 404
    return page


@pages.post("/entity")
def correct(request: PageRequest) -> Page | Redirect:
    name, action = _name(request), request.exact("do")
    if action in ("add_relation", "edit_relation") and (offers := _offers(request)):
        return entity(request, refusal(request.t("Did you mean an entry that is there?")), offers)
    try:
        if action in ("delete", "rename", "merge", "retype"):
            request.require_unchanged(_state(request.memory.graph.details(name)))
        done, message = _apply(request, name, action)
    except MerkwerkError as error:
        return entity(request, error)
    if action == "delete":
        return request.saved("/graph", done, message)
    place = {key: request.number(key, 1) for key in ("observations", "relations")}
    if action.startswith("add_"):  # to the last page, where the new one is
        place[action.removeprefix("add_") + "s"] = LAST_PAGE
    if isinstance(done, Outcome) and action in ("rename", "merge"):
        name = done.done[0]
    part = None if action == "add_observation" else request.text("q") or None
    target = entity_url(name, q=part, **{key: n for key, n in place.items() if n > 1})
    return request.saved(target, done, message)


def _apply(request: PageRequest, name: str, action: str) -> tuple[Result, str]:
    """The result of the form's action, and a message if "Saved." is not enough."""
    memory, graph, t, text = request.memory, request.memory.graph, request.t, request.text("text")
    stored = request.exact("was_from"), request.exact("was_to"), request.exact("was_relation")
    match action:
        case "create":
            return graph.create(name, request.text("type")), t("Entry added.")
        case "delete":
            return graph.delete_entities([name]), t("Deleted “{name}”.", name=name)
        case "rename":
            done = graph.rename(name, _typed(request, "new_name", name))
            return done, t("Renamed. The relations use the new name too.")
        case "merge":
            done = graph.merge(name, request.exact("suggested") or request.text("other"))
            return done, t("Merged “{name}” into this entry.", name=name)
        case "retype":
            return graph.retype(name, request.text("type")), ""
        case "add_observation":
            if not text.strip():
                raise BadInput("The observation is empty.", "blank")
            return graph.add_observations([(name, [text.strip()])]), ""
        case "edit_observation":
            fact = request.fact("item")
            return memory.revise(fact.ref, retyped(fact.text, text, "\n")), ""
        case "delete_observation":
            return memory.forget(request.fact("item").ref), t("Observation deleted.")
        case "add_relation":
            return graph.relate(name, None, _typed_relation(request, (name, name, ""))), ""
        case "edit_relation":
            return graph.relate(name, stored, _typed_relation(request, stored)), ""
        case "delete_relation":
            return graph.relate(name, stored, None), t("Relation deleted.")
    raise BadInput("The form was incomplete. Load the page again.")


def _offers(request: PageRequest) -> dict[str, list[str]]:
    """For each newly typed end of a relation that is no entry, the names that may be meant."""
    offers: dict[str, list[str]] = {}
    for key in () if request.text("as_typed") else ("from", "to"):
        typed = request.text(key)
        if typed.strip() and typed not in (request.exact(f"was_{key}"), _name(request)):
            names = request.memory.graph.names_like(typed.strip())
            offers |= {key: names} if names and typed not in names else {}
    return offers


def _name(request: PageRequest) -> str:
    if not (ref := request.text("ref")):
        return request.text("name")
    names = request.memory.graph.names_like(ref)
    return next((name for name in names if entity_ref(name).startswith(ref)), ref)


def _state(entity: Details) -> str:
    """What a change to the entity as a whole expects to find."""
    return f"{entity.entity_type!r} {entity.observations.total} {entity.relations.total}"


def _typed(request: PageRequest, key: str, stored: str) -> str:
    """A one-line field drops line ends, which must not count as an edit."""
    text = request.text(key)
    return stored if text == stored.replace("\r", "").replace("\n", "") else text


def _typed_relation(request: PageRequest, stored: Triple) -> Triple:
    source, target, kind = (_typed(request, *pair) for pair in zip(_RELATION, stored, strict=True))
    return source, target, kind


def _page(request: PageRequest, template: str, error: MerkwerkError | None, **context: Any) -> Page:
    """After a refusal, the page says why and gives the typed text back."""
    if not error:
        return Page(template, typed={}, **context)
    typed = {key: request.text(key) for key in _TYPED}
    problem, gone = request.t.problem(error), error.code in ("conflict", "not-found")
    return Page(template, status_of(error), typed=typed, problem=problem, gone=gone, **context)
