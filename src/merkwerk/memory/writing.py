"""`remember`, `revise` and `forget`: one call, wherever the fact is stored."""

import contextlib
from dataclasses import replace

from merkwerk.errors import BadInput, Conflict, MerkwerkError, NotAllowed
from merkwerk.guard import Guard
from merkwerk.items import Item
from merkwerk.journal.changes import Change
from merkwerk.memory.matching import matching
from merkwerk.memory.results import Fact, Forgotten, Remembered, Revised
from merkwerk.memory.stores import Editors, Stores, View
from merkwerk.search import selection
from merkwerk.search.ranking import rank
from merkwerk.stores.graph.edits import change_observation
from merkwerk.stores.graph.names import close_names
from merkwerk.stores.graph.records import Entity, observation_ref
from merkwerk.stores.notes import revising, values
from merkwerk.stores.notes.mirror import Stored
from merkwerk.text import listed, quoted

NEW_ENTITY_TYPE = "thing"
MOST_CHARACTERS = 65_536


def remember(stores: Stores, text: str, target: str, about: str | None, pinned: bool) -> Remembered:
    stores.caller.require_write()
    if target not in ("memory", "user"):
        raise BadInput('target must be "memory" or "user". For an entity, send about instead.')
    if about is not None and target == "user":
        raise BadInput("Send either target or about, not both.")
    if pinned and (about is not None or target == "user"):
        raise BadInput('Only target "memory" has pinned blocks. Leave out pinned.')
    if stores.caller.audience == "shared" and (pinned or target == "user"):
        raise NotAllowed("A shared audience cannot write to USER.md or the pinned blocks.")
    guard, change = Guard(refuse_takeover=about is None), Change(stores.caller.name, "remember")
    text, name = _admit(guard, "text", text), about is not None and _admit(guard, "about", about)
    view = stores.view()
    similar = _similar(stores, view, text)
    heading = ""
    with stores.editing(change, graph=bool(name)) as editors:
        if name:
            mirror = editors.graph.mirror
            head = mirror.head(about or "") or mirror.head_like(name)
            name = head.about if head else name
            ref, stored = observation_ref(name, text), _observe(editors, name, text, view.notices)
            changed = stored
        else:
            item, stored = editors.profile.add(
                "user" if target == "user" else "memory", text, pinned
            )
            ref, changed, heading = item.ref, editors.profile.changed, item.about
    similar = [fact for fact in similar if fact.ref != ref]
    notices = guard.notices + view.notices
    if not stored:
        notices.append("That was already stored." + " It is pinned now." * changed)
        if heading:
            notices.append(f"It stands under {quoted(heading)}. If you mean another, name them.")
    elif similar:
        notices.append("If this replaces one of the similar items, forget that one.")
    return Remembered(stored, ref, change.id if changed else None, similar, notices)


def revise(stores: Stores, match: str, new_text: str) -> Revised:
    view, found = _find(stores, match)
    change = Change(stores.caller.name, "revise")
    if isinstance(found, Stored):
        draft = replace(revising.draft_from(found.note), body=new_text)
        with stores.editing(change) as editors:
            harness = stores.caller.harness or "unknown"
            note, notices = revising.supersede(editors.notes, found, draft, harness)
        return Revised(note.id, change.id, found.note.body, notices + view.notices)
    in_graph = view.fact(found).source == "graph"
    guard = Guard(refuse_takeover=not in_graph)
    text = _admit(guard, "new_text", new_text)
    with stores.editing(change, graph=in_graph) as editors:
        if in_graph:
            ref, changed = observation_ref(found.about, text), _rewrite(editors, found, text)
        else:
            ref, changed = editors.profile.replace(found, text).ref, editors.profile.changed
    return Revised(ref, change.id if changed else None, found.text, guard.notices + view.notices)


def forget(stores: Stores, match: str) -> Forgotten:
    view, found = _find(stores, match)
    change = Change(stores.caller.name, "forget")
    if isinstance(found, Stored):
        with stores.editing(change) as editors:
            editors.notes.set_status(found, values.REJECTED)
        return Forgotten(change.id, found.note.body, view.notices)
    in_graph = view.fact(found).source == "graph"
    with stores.editing(change, graph=in_graph) as editors:
        if in_graph:
            _rewrite(editors, found, None)
        else:
            editors.profile.remove(found)
    return Forgotten(change.id, found.text, view.notices)


def _admit(guard: Guard, field: str, text: str) -> str:
    if len(text) > MOST_CHARACTERS:
        raise BadInput(f"{field} is longer than {MOST_CHARACTERS} characters. Send one statement.")
    if not (clean := guard.admit(field, text).strip()):
        raise BadInput(f"{field} is empty. Send a whole statement or name.")
    return clean


def _find(stores: Stores, match: str) -> tuple[View, Item | Stored]:
    stores.caller.require_write()
    view = stores.view()
    with stores.database.reading():
        found = matching(view, match)
    if isinstance(found, Item) and view.fact(found).pinned and stores.caller.audience == "shared":
        raise NotAllowed("A shared audience cannot change pinned blocks.")
    return view, found


def _similar(stores: Stores, view: View, text: str) -> list[Fact]:
    """A hint must never block a write."""
    index = stores.home.index
    with contextlib.suppress(MerkwerkError):
        by_meaning = index.vectors.get_ready(wait=False)
        with stores.database.reading():
            hits = selection.similar(rank(index, view.shelves(), text, 30, by_meaning))
            return [view.fact(hit.item) for hit in hits]
    return []


def _observe(editors: Editors, name: str, text: str, notices: list[str]) -> bool:
    mirror = editors.graph.mirror
    head = mirror.head(name)
    if not head and (close := close_names(mirror, name)):
        notices.append(
            f"Made the new entity {quoted(name)}, beside {listed([*map(quoted, close)])}."
        )
    entity = Entity(name, head.text if head else NEW_ENTITY_TYPE)
    return editors.graph.apply(change_observation(entity, None, text))


def _rewrite(editors: Editors, item: Item, text: str | None) -> bool:
    mirror = editors.graph.mirror
    if not ((head := mirror.head(item.about)) and mirror.observation(item.about, item.text)):
        raise Conflict("That item was changed a moment ago. Recall it again.")
    return editors.graph.apply(change_observation(Entity(head.about, head.text), item.text, text))
