"""A conversation as items of the index, and which of them get a vector."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from merkwerk.conversations.records import Conversation, safe
from merkwerk.items import Item
from merkwerk.search.index import Index
from merkwerk.search.vectors import Vectors
from merkwerk.storage.database import Database, operation
from merkwerk.text import pieces

if TYPE_CHECKING:
    from merkwerk.model import Model

PLACE = "conversations", "conversations"
NO_PROJECT = "all"
"""A shelf's `readers` are its project's id, or this."""
_LONGEST_PASSAGE = 600
# What a user writes beyond this many passages is mostly pasted.
_MOST_TYPED = 4
# A search embeds a backlog of this size itself, which takes about a second.
_MOST_AT_ONCE = 32


class Shelves(NamedTuple):
    talk: int
    """What the user typed, and short answers. Only these passages get a vector."""
    prose: int
    """Long answers and pasted text, which are about nine tenths of a chat."""

    @classmethod
    def make(cls, index: Index, project: str | None) -> "Shelves":
        return cls(*(index.make_shelf(*PLACE, kind, project or NO_PROJECT) for kind in cls._fields))


class Span(NamedTuple):
    """A message: its conversation, and the positions at which it and the next one start."""

    parent: int
    start: int
    end: int

    @classmethod
    def of(cls, item: Item) -> "Span":
        return cls(item.parent, *map(int, (item.detail or "0 0").split()))


def items_of(
    conversation: Conversation, about: str, shelves: Shelves, parent: int, start: int
) -> Iterator[Item]:
    for message in conversation.messages:
        texts, by = list(pieces(safe(message.text), _LONGEST_PASSAGE)), safe(message.by)
        span = f"{start} {start + len(texts)}"
        for position, text in enumerate(texts, start):
            is_talk = len(texts) == 1 or (by == "user" and position - start < _MOST_TYPED)
            shelf, ref = shelves.talk if is_talk else shelves.prose, f"{conversation.id}:{position}"
            yield Item(shelf, parent, position, ref, about, text, message.date, by, span)
        start += len(texts)


class PassageVectors(Vectors):
    """The vectors of passages. They borrow the memory's model, so that a process loads it once."""

    def __init__(self, database: Database, lender: Vectors) -> None:
        super().__init__(database, lender.name, lender.home)
        self._lender = lender

    def is_on_this_machine(self) -> bool:
        return self._lender.is_on_this_machine()

    def model(self, wait: bool = True) -> "Model | None":
        self._model = self._lender.model(wait)
        return self._model

    @operation
    def get_ready(self, wait: bool = True) -> bool:
        """A search never waits for a large import. Its passages go by words until their turn."""
        if not (self.model(wait) and self._claim()):
            return False
        if len(batch := self._backlog(_MOST_AT_ONCE + 1)) <= _MOST_AT_ONCE:
            self.embed(batch)
        return True
