"""`remember`, `revise` and `forget`: one call, wherever the fact is stored."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from merkwerk.caller import Caller
from merkwerk.errors import BadInput, NotFound, StorageError
from merkwerk.guard import Guard, require_text
from merkwerk.items import Item
from merkwerk.journal.changes import Change
from merkwerk.memory.results import Remembered, Revised
from merkwerk.memory.similar import similar as similar_to
from merkwerk.memory.view import View
from merkwerk.stores.collection import Stores
from merkwerk.stores.graph.store import GraphStore
from merkwerk.stores.profile.store import ProfileStore, ProjectStore
from merkwerk.stores.protocol import Store
from merkwerk.text import quoted

PROJECT = "project"


@dataclass(frozen=True)
class Statement:
    text: str
    target: str
    about: str | None
    pinned: bool
    replaces: str | None
    entity_type: str | None


def remember(stores: Stores, caller: Caller, statement: Statement) -> Remembered:
    caller.require("write")
    store, about = _store_for(stores, caller, statement), statement.about
    text = (guard := Guard(store.goes_into_prompts)).admit_line("text", statement.text)
    view = View(stores, caller)
    similar = [] if statement.replaces else similar_to(view, text, about or "")
    was_pinned = statement.replaces and statement.replaces.strip() in _pins(view)
    pinned = statement.pinned or bool(was_pinned and store.has_pins)
    arguments = (about, statement.entity_type) if about else (pinned,)
    with replacing(view, caller, "remember", store, statement.replaces) as editor:
        editor.guard = guard
        ref, stored = editor.add(text, *arguments)
        editor.successor = ref
    similar = [fact for fact in similar if fact.ref != ref]
    notices = editor.notices + view.notices()
    if was_pinned and not pinned:
        notices.append("The replaced fact was pinned, and this one cannot be.")
    if not stored:
        notices += _said_elsewhere(view, ref)
        is_pinned_now = pinned and bool(editor.edits)
        notices.insert(0, "That was already stored." + " It is pinned now." * is_pinned_now)
    elif similar:
        notices.append("If this replaces one of the similar items, forget that one.")
    return Remembered(stored, ref, editor.change_id, similar, notices)


def _pins(view: View) -> list[str]:
    with view.index.database.reading():
        return [fact.ref for fact in view.pinned()]


def _said_elsewhere(view: View, ref: str) -> list[str]:
    with view.index.database.reading():
        is_meant = any(map(view.means_another, view.with_ref(ref)))
    return ['It was said of another project. For this one, send target "project".'] * is_meant


def _store_for(stores: Stores, caller: Caller, statement: Statement) -> Store:
    target, about = statement.target, statement.about
    if target not in (*ProfileStore.sources, PROJECT):
        raise BadInput(
            'target must be "memory", "user" or "project". For an entity, send about instead.'
        )
    has_pins = target == PROJECT or stores.get(ProfileStore, target).has_pins
    if about and (target == PROJECT or not has_pins):
        raise BadInput("Send either target or about, not both.")
    if statement.pinned and (about or not has_pins):
        raise BadInput('Only target "memory" or "project" has pinned blocks. Leave out pinned.')
    if statement.entity_type and not about:
        raise BadInput("type is the type of a new entity. Send its name as about.")
    if statement.pinned:
        caller.require("pins")
    if target == PROJECT:
        return _project_store(stores, caller)
    return GraphStore.current(stores) if about else stores.get(ProfileStore, target)


def _project_store(stores: Stores, caller: Caller) -> Store:
    projects = stores.projects
    caller.require("memory")
    if not (known := projects.current(caller, create=True)):
        names = ", ".join(known.name for known in projects.reachable(caller))
        advice = f"Name one as project ({names}), or use" if names else "Use"
        raise BadInput(
            f'There is no project here, so nothing was stored. {advice} target "memory".'
        )
    if not projects.get(known.id):
        raise StorageError(projects.fault or f"{projects.path} cannot be written.")
    projects.fix(caller, known)
    return stores.get(ProjectStore, known.id)


@contextlib.contextmanager
def replacing(
    view: View, caller: Caller, action: str, store: Store, replaces: str | None
) -> Iterator[Any]:
    """Like `Stores.editing`, and retires the item `replaces` in the same change."""
    stores = store.stores
    if not replaces:
        with stores.editing(caller, action, store) as editor:
            yield editor
        return
    if not (found := _with_ref(view, replaces := require_text("replaces", replaces).strip())):
        problem = f"replaces must be an item's ref, and none has {quoted(replaces)}."
        raise NotFound(f"{problem} Nothing was stored. {view.advice(replaces)}")
    (item, old), change = found, stores.said_by(caller, "replace")
    with stores.changing(caller, change, [*dict.fromkeys([store, old])]) as editors:
        yield (editor := editors[0])
        if editor.successor != item.ref:
            editors[-1].successor = editor.successor
            editors[-1].retire(item, editor.successor)
    editor.notices[:0] = editor.guard.notices
    for other in editors[1:]:
        editor.notices += other.notices
        editor.edits += other.edits  # so that it names the change even if only the other one acted


def revise(
    stores: Stores, caller: Caller, match: str, new_text: str | None, title: str | None = None
) -> Revised:
    """Without a new text or title, forget the item."""
    caller.require("write")
    view = View(stores, caller)
    try:
        with stores.database.reading():
            item = view.matching(match)
            store = view.store_of(item)
    except NotFound:
        if not (found := _with_ref(view, match.strip())):
            raise
        item, store = found
    if title is not None and not store.has_titles:
        raise BadInput("Only a note has a title. Leave out title.")
    is_forgetting = new_text is None and title is None
    # A correction from another project does not change what "this repo" meant.
    change = replace(
        Change.of(caller, "forget" if is_forgetting else "revise"), project=item.project
    )
    with stores.changing(caller, change, [store]) as (editor,):
        ref = editor.revise(item, new_text, *[title] * (title is not None))
    notices = editor.guard.notices + editor.notices + view.notices()
    return Revised(ref, editor.change_id, item.text, notices)


def _with_ref(view: View, ref: str) -> tuple[Item, Store] | None:
    """A ref that a call with `project` gave holds in the calls that take none."""
    for is_wide in (False, True):
        view = view.widened() if is_wide else view
        with contextlib.suppress(NotFound), view.index.database.reading():
            if len(items := view.with_ref(ref)) == 1:
                return items[0], view.store_of(items[0])
    return None
