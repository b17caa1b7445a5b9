"""What a caller may do with past conversations."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from merkwerk.caller import Caller
from merkwerk.conversations.records import SOURCES, Conversation, Passage, id_of, source_of
from merkwerk.conversations.store import ConversationStore, Progress, silent
from merkwerk.errors import BadInput, NotFound
from merkwerk.guard import require_text
from merkwerk.storage.files import Signature
from merkwerk.text import quoted

DEFAULT_LIMIT = 5
_MOST_PASSAGES = 50


@dataclass
class Imported:
    outcomes: Counter[str] = field(default_factory=Counter)
    files: int = 0
    unchanged_files: int = 0
    skipped: dict[str, Counter[str]] = field(default_factory=dict)
    """For each reason, how often it applied in which file."""
    complete: bool = True
    """False if a file could not be read to its end."""

    def as_json(self) -> dict[str, Any]:
        counts = {k: self.outcomes[k] for k in ("added", "updated", "unchanged", "forgotten")}
        files = {"files": self.files, "unchangedFiles": self.unchanged_files}
        return counts | files | {"skipped": self.skipped, "complete": self.complete}

    def skip(self, reason: str, place: str) -> None:
        self.skipped.setdefault(reason, Counter())[place] += 1


class Conversations:
    def __init__(self, store: ConversationStore, caller: Caller) -> None:
        self._store, self._caller = store, caller

    def search(self, query: str, limit: int = DEFAULT_LIMIT) -> list[Passage]:
        self._caller.require("conversations")
        if not require_text("query", query).strip():
            raise BadInput("query is empty. Send a question or a few words.")
        if limit < 0:
            raise BadInput("limit must be 0 or more. Leave it out for the default.")
        if not self._store.folder.is_dir():
            return []
        return self._store.search(query, min(limit, _MOST_PASSAGES))

    def latest(self, start: int, count: int) -> tuple[list[Conversation], int]:
        """One page, the last imported first, and how many there are."""
        self._caller.require("conversations")
        store = self._store
        keys = sorted(store.ids(), key=lambda key: -Signature.of(store.path(key)).modified_ns)
        return [store.read(key) for key in keys[start : start + count]], len(keys)

    def read(self, key: str) -> Conversation:
        self._caller.require("conversations")
        if key not in self._store.ids():
            raise NotFound(f"There is no conversation {quoted(key)}.")
        return self._store.read(key)

    def import_from(
        self, paths: Iterable[Path] = (), *, reread: bool = False, progress: Progress = silent
    ) -> Imported:
        """Without paths, from the usual folders of Claude Code and Codex."""
        from merkwerk.conversations import reading  # a server never needs ijson or zipfile

        self._caller.require("conversations", "write")
        report, store = Imported(), self._store
        found = reading.files_in(list(paths) or reading.usual_folders(), report.skip)
        signatures = {path: Signature.of(path) for path in found}
        new = {p: s for p, s in signatures.items() if reread or not store.was_imported(p, s)}
        report.files, report.unchanged_files = len(signatures), len(signatures) - len(new)
        with progress("Reading", sum(signature.size for signature in new.values())) as advance_to:
            done = 0
            for path, signature in new.items():
                if not self._read(path, report, done, advance_to):
                    report.complete = False
                elif signature.settled:
                    store.mark_imported(path, signature)
                advance_to(done := done + signature.size)
        if signatures:
            store.catch_up(progress)
        return report

    def forget(
        self, names: Iterable[str] = (), *, source: str | None = None, everything: bool = False
    ) -> int:
        """A name is a conversation's id, ours or its client's, or the ref of a passage in it."""
        self._caller.require("conversations", "write")
        if source is not None and source not in SOURCES:
            raise BadInput(f"The source must be one of: {', '.join(SOURCES)}.")
        stored = set(self._store.ids())
        keys = {key for key in stored if everything or source_of(key) == source}
        for name in names:
            meant = stored & {name.partition(":")[0], *(id_of(s, name) for s in SOURCES)}
            if not meant:
                raise NotFound(
                    f"There is no conversation {quoted(name)}, so nothing was forgotten. "
                    "`merkwerk conversations search` shows refs."
                )
            keys |= meant
        if keys:
            self._store.forget(keys)
            if keys == stored:
                self._store.scrub()
        return len(keys)

    def _read(
        self, path: Path, report: Imported, start: int, advance_to: Callable[[int], None]
    ) -> bool:
        """Whether all of it could be read."""
        from merkwerk.conversations.reading import DAMAGED, conversations_in

        damaged = report.skipped.get(DAMAGED, Counter()).total()
        try:
            with path.open("rb") as file:
                for conversation in conversations_in(file, str(path), report.skip):
                    if conversation.messages:
                        report.outcomes[self._store.keep(conversation)] += 1
                    else:
                        report.skip("conversation without dialogue", str(path))
                    advance_to(start + file.tell())
        except OSError as error:
            report.skip(str(error.strerror or error), str(path))
            return False
        return damaged == report.skipped.get(DAMAGED, Counter()).total()
