"""The list of forgotten conversations, which keeps them out of later imports and captures."""

from collections.abc import Iterable
from pathlib import Path

from merkwerk.conversations.records import Conversation, Message, source_of
from merkwerk.storage import files

# Their forks copy the earlier turns with their dates, and do not name the session they came from.
_FORKS_UNNAMED = ("claude-code", "opencode")


class Forgotten:
    """A line has an id, and then the traces of those of its messages that a fork may repeat."""

    def __init__(self, path: Path) -> None:
        self._path, self._known = path, (files.Signature(), frozenset[str]())

    def add(self, conversations: Iterable[Conversation]) -> None:
        lines = []
        for found in conversations:
            repeatable = found.messages if source_of(found.id) in _FORKS_UNNAMED else []
            lines.append(" ".join([found.id, *(m.trace for m in repeatable if m.date)]) + "\n")
        files.append_lines(self._path, "".join(lines).encode(), self._path)

    def has(self, key: str) -> bool:
        return key in self._words()

    def without_repeats(self, conversation: Conversation) -> list[Message]:
        if source_of(conversation.id) not in _FORKS_UNNAMED or not (words := self._words()):
            return conversation.messages
        return [message for message in conversation.messages if message.trace not in words]

    def _words(self) -> frozenset[str]:
        if (signature := files.Signature.of(self._path)) != self._known[0]:
            text = files.read_bytes(self._path).decode(errors="replace")
            self._known = signature, frozenset(text.split())
        return self._known[1]
