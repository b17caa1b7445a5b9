"""`remember`, `revise` and `forget`: one call, wherever the fact is stored."""

from typing import cast

from merkwerk.caller import Caller
from merkwerk.errors import BadInput
from merkwerk.guard import Guard
from merkwerk.memory.home import Home
from merkwerk.memory.results import Remembered, Revised
from merkwerk.memory.similar import similar as similar_to
from merkwerk.memory.view import View
from merkwerk.stores.collection import Stores
from merkwerk.stores.profile.document import Target
from merkwerk.stores.profile.store import ProfileStore


def remember(
    home: Home, caller: Caller, text: str, target: str, about: str | None, pinned: bool
) -> Remembered:
    caller.require("write")
    if target not in ProfileStore.sources:
        raise BadInput('target must be "memory" or "user". For an entity, send about instead.')
    profile = home.profile(cast(Target, target))
    if about and not profile.has_pins:
        raise BadInput("Send either target or about, not both.")
    if pinned and (about or not profile.has_pins):
        raise BadInput('Only target "memory" has pinned blocks. Leave out pinned.')
    if pinned:
        caller.require("pins")
    store = home.graph if about else profile
    text = (guard := Guard(store.goes_into_prompts)).admit_line("text", text)
    view = View(home.stores, caller)
    similar = similar_to(view, text)
    with home.stores.editing(caller, "remember", store) as editor:
        editor.guard = guard
        ref, stored = editor.add(text, about) if about else editor.add(text, pinned)
    similar = [fact for fact in similar if fact.ref != ref]
    notices = editor.notices + view.notices()
    if not stored:
        notices.insert(0, "That was already stored." + " It is pinned now." * bool(editor.edits))
    elif similar:
        notices.append("If this replaces one of the similar items, forget that one.")
    return Remembered(stored, ref, editor.change_id, similar, notices)


def revise(stores: Stores, caller: Caller, match: str, new_text: str | None) -> Revised:
    """Without a new text, forget the item."""
    caller.require("write")
    view = View(stores, caller)
    with stores.database.reading():
        item = view.matching(match)
        store = view.store_of(item)
    with stores.editing(caller, "forget" if new_text is None else "revise", store) as editor:
        ref = editor.revise(item, new_text)
    return Revised(ref, editor.change_id, item.text, editor.notices + view.notices())
