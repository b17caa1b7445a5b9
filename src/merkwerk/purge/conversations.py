"""Past conversations. One that holds the text is forgotten whole, so no import brings it back."""

import functools
from collections.abc import Iterator

from merkwerk.conversations.store import ConversationStore
from merkwerk.purge.database import damaged_copies
from merkwerk.purge.needle import Needle
from merkwerk.purge.report import Finding
from merkwerk.purge.step import Step
from merkwerk.storage import files


def steps(store: ConversationStore, needle: Needle) -> Iterator[Step]:
    if store.folder.is_dir():
        yield from damaged_copies(store.database.path, needle)
        find = functools.partial(_find, store, needle)
        yield Step([store.folder], find, functools.partial(_erase, store, needle))


def _holding(store: ConversationStore, needle: Needle) -> Iterator[tuple[str, str]]:
    for key in store.ids():
        found = store.read(key)
        texts = [found.title, *(message.text for message in found.messages), *found.unreadable]
        if text := next(filter(needle.in_text, texts), None):
            yield key, text


def _find(store: ConversationStore, needle: Needle) -> Iterator[Finding]:
    for key, text in _holding(store, needle):
        yield needle.finding(store.path(key), "whole conversation", text)


def _erase(store: ConversationStore, needle: Needle) -> None:
    if keys := [key for key, _ in _holding(store, needle)]:
        store.forget(keys)
    for path in store.folder.glob(".*.tmp"):
        if needle.in_bytes(files.read_bytes(path)):
            path.unlink(missing_ok=True)
    store.scrub()  # always: the text of one that was forgotten earlier may lie in free pages
