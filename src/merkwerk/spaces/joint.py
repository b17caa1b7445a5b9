"""A caller's private and shared spaces as one memory. A change touches one of them only."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from merkwerk.caller import Caller
from merkwerk.errors import BadInput, NotAllowed, NotFound, StorageError
from merkwerk.memory import Memory
from merkwerk.memory.notes import Reading, Saved
from merkwerk.memory.question import Question
from merkwerk.memory.recalling import Asked, recall
from merkwerk.memory.results import Fact, Forgotten, Recalled, Remembered, Revised, Undone
from merkwerk.spaces import refs
from merkwerk.spaces.refs import labelled, qualified
from merkwerk.stores.notes.drafts import Draft
from merkwerk.text import quoted


class Joint(Memory):
    """Several spaces as one memory. A verb not defined here uses the private or bound one alone."""

    _whole: Caller
    _open: Callable[[str | None], Memory]

    @classmethod
    def over(cls, caller: Caller, open_one: Callable[[Caller], Memory]) -> Self:
        """A shared space is opened only when a verb needs it."""
        first = open_one(caller)

        @functools.cache
        def memory_of(space: str | None) -> Memory:
            return (
                first if space in (None, caller.space) else open_one(caller.bound_to(space or ""))
            )

        joint = cls.__new__(cls)
        joint._bind(first.home, first.caller)
        joint._whole, joint._open = caller, memory_of
        return joint

    def within(self, project: str | None, *, writing: bool = False) -> Any:
        return self._open(None).within(project, writing=writing)

    def pinned(self, *, unasked: bool = False) -> list[Fact]:
        found = ((name, memory.pinned(unasked=unasked)) for name, memory in self._all()[0].items())
        return [labelled(name, fact) for name, facts in found for fact in facts]

    def fetch(self, ref: str) -> Fact:
        space, ref = self._located(ref)
        return labelled(space, self._open(space).fetch(ref))

    def remember(self, text: str, *, space: str | None = None, **options: Any) -> Remembered:
        space = self._for_writing(space)
        replaces = self._in_the_same(space, options.pop("replaces", None))
        done = self._open(space).remember(text, replaces=replaces, **options)
        similar = [labelled(space, fact) for fact in done.similar]
        ref, change = qualified(space, done.ref), qualified(space, done.change)
        return replace(done, ref=ref, change=change, similar=similar)

    def revise(self, match: str, new_text: str = "", *, title: str | None = None) -> Revised:
        space, match = self._located(match)
        done = self._open(space).revise(match, new_text, title=title)
        return replace(done, ref=qualified(space, done.ref), change=qualified(space, done.change))

    def forget(self, match: str) -> Forgotten:
        space, match = self._located(match)
        done = self._open(space).forget(match)
        return replace(done, change=qualified(space, done.change))

    def undo(self, change: str) -> Undone:
        space, change = self._located(change)
        if space is None and change.strip().isalnum():  # a notice gives an id without its space
            known = (n for n, m in self._all()[0].items() if m.home.journal.serial(change.strip()))
            space = next(known, None)
        done = self._open(space).undo(change)
        return replace(done, change=qualified(space, done.change))

    def save_note(
        self,
        draft: Draft,
        project: str | None = None,
        replaces: str | None = None,
        space: str | None = None,
    ) -> Saved:
        space = self._for_writing(space)
        links = [self._without(space, link) for link in draft.links]
        draft, replaces = replace(draft, links=links), self._in_the_same(space, replaces)
        saved = self._open(space).save_note(draft, project, replaces)
        if space is None and draft.scope == "team":
            saved.notices.append("This note is private. To share one, send space.")
        note, change = replace(saved.note, id=qualified(space, saved.note.id)), saved.change
        similar = [labelled(space, fact) for fact in saved.similar]
        return replace(saved, note=note, change=qualified(space, change), similar=similar)

    def read_note(self, key: str, project: str | None = None, scope: str = "") -> Reading:
        space, key = self._located(key)
        found = self._open(space).read_note(key, project, scope)
        note, *others = (
            replace(n, id=qualified(space, n.id), links=tuple(qualified(space, k) for k in n.links))
            for n in (found.note, *found.backlinks)
        )
        return replace(found, note=note, backlinks=others)

    def _recall(self, question: Question, project: str | None) -> Recalled:
        """A project needs to be known in one of the spaces only."""
        homes, unknown = [], []
        spaces, gaps = self._all()
        for name, memory in spaces.items():
            try:
                caller = memory.within(project).caller
            except (NotFound, BadInput) as error:
                unknown.append(error)
                caller = memory.caller
            homes.append(Asked(memory.home.stores, caller, name, functools.partial(labelled, name)))
        if unknown and len(unknown) == len(homes):
            raise unknown[0]
        found = recall(homes or [Asked(self._stores, self.caller)], question)
        found.notices[:0] = gaps
        return found

    def _all(self) -> tuple[dict[str | None, Memory], list[str]]:
        """The caller's spaces that can be opened, and a notice for each one that cannot."""
        spaces, gaps = {}, []
        for name in [None] * self._whole.reaches_private + self._whole.spaces:
            try:
                spaces[name] = self._open(name)
            except StorageError as error:
                gaps.append(str(error))
        return spaces, gaps

    def _located(self, text: str) -> tuple[str | None, str]:
        """Text that is no ref of a shared space is looked for in the first space alone."""
        space, ref = refs.split(text, self._whole.spaces)
        return self._whole.space if space is None else space, ref

    def _for_writing(self, named: str | None) -> str | None:
        caller = self._whole
        if named and named.strip():
            return caller.bound_to(named.strip()).space
        if caller.space is None and not caller.reaches_private:
            names = ", ".join(map(quoted, caller.spaces)) or "none any more"
            raise NotAllowed(f"This token reaches only shared spaces. Send space, one of: {names}.")
        return caller.space

    def _in_the_same(self, space: str | None, replaces: str | None) -> str | None:
        if not (replaces and replaces.strip()):
            return None
        other, ref = self._located(replaces)
        if other != space:
            raise BadInput(
                "replaces names an item of another space, and a change touches only one. Write to "
                "that space, or store this without replaces and forget the other."
            )
        return ref

    def _without(self, space: str | None, link: str) -> str:
        other, key = refs.split(link, self._whole.spaces)
        return key if other == space else link
