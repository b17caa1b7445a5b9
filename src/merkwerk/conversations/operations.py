"""What a caller may do with past conversations."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from merkwerk.caller import Caller
from merkwerk.conversations.records import SOURCES, Conversation, Passage, id_of, source_of
from merkwerk.conversations.store import ConversationStore, Progress, silent
from merkwerk.errors import BadInput, NotFound
from merkwerk.guard import require_text
from merkwerk.storage.files import Signature
from merkwerk.text import quoted

DEFAULT_LIMIT = 5
_MOST_PASSAGES = 50
_KEPT_OUT = "conversation in a project with merkwerk.capture off, so name its file to import it"


class Projects(Protocol):
    """The home's projects, as one caller may see them."""

    def at(self, folder: Path) -> str | None:
        """The id of a folder's project."""

    def allows_capture(self, folder: Path) -> bool: ...

    def in_view(self, ids: Iterable[str | None], name: str | None) -> dict[str | None, str | None]:
        """Those in reach, or those that are the named one, each with its short name."""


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
    def __init__(
        self,
        store: ConversationStore,
        caller: Caller,
        projects: Projects,
        committed: Callable[[Callable[[], Any]], Any],
    ) -> None:
        """`committed` does work that changes the store, and returns its result."""
        self._committed = committed
        self._store, self._caller, self._projects = store, caller, projects

    def search(
        self, query: str, limit: int = DEFAULT_LIMIT, project: str | None = None
    ) -> list[Passage]:
        """Find passages in all projects that the caller may reach, or in the one that it names."""
        self._caller.require("conversations")
        if not require_text("query", query).strip():
            raise BadInput("query is empty. Send a question or a few words.")
        if limit < 0:
            raise BadInput("limit must be 0 or more. Leave it out for the default.")
        if not (names := self._projects.in_view(self._stored().values(), project)):
            return []
        return self._store.search(query, min(limit, _MOST_PASSAGES), names)

    def latest(
        self, start: int, count: int, project: str | None = None
    ) -> tuple[list[Conversation], int]:
        """One page of the conversations, latest start first, and the number of all of them."""
        self._caller.require("conversations")
        store, names = self._store, self._in_view(project)
        starts = store.starts() if names else {}
        keys = sorted(names, key=lambda key: (starts.get(key) or "", key), reverse=True)
        return [self._shown(key, names[key]) for key in keys[start : start + count]], len(keys)

    def read(self, key: str) -> Conversation:
        self._caller.require("conversations")
        if key not in (names := self._in_view()):
            raise NotFound(f"There is no conversation {quoted(key)}.")
        return self._shown(key, names[key])

    def project_at(self, folder: Path | None) -> str | None:
        """The id that `capture` takes. It may ask git, which `capture` never does."""
        self._caller.require("conversations", "write")
        return self._projects.at(folder) if folder else None

    def began_where_allowed(self, log: Path, folder: Path | None) -> bool:
        """Whether the session began in a folder that allows capture, as `folder` is known to do.

        It may have left a project that keeps it out.
        """
        from merkwerk.conversations import following

        if not (first := following.folder_of(log)) or first == folder:
            return True
        can_tell = any(map(os.path.exists, [first, *(above / ".git" for above in first.parents)]))
        return not can_tell or self._projects.allows_capture(first)

    def is_following(self, log: Path) -> bool:
        return bool(self._store.bookmark(log))

    def capture(
        self,
        transcript: Path | Mapping[str, Any],
        session: str,
        folder: Path | None,
        project: str | None,
    ) -> None:
        """Keep what is new in a live session: in its log, or in the object of OpenCode's export."""
        from merkwerk.conversations import following, logs

        self._caller.require("conversations", "write")
        name = folder.name if folder else ""
        if isinstance(transcript, Path):
            following.follow(self._store, transcript, session, name, project)
            return
        log = logs.Log(session, lambda _: None)
        log.add({**transcript})
        if found := log.take():
            self._store.extend(replace(found, folder=found.folder or name, project=project))

    def import_from(
        self, paths: Iterable[Path] = (), *, reread: bool = False, progress: Progress = silent
    ) -> Imported:
        """Import logs and exports, by default those of Claude Code, Codex and Gemini CLI."""
        self._caller.require("conversations", "write")
        self._committed(partial(self._import, report := Imported(), list(paths), reread, progress))
        return report

    def _import(
        self, report: Imported, named: list[Path], reread: bool, progress: Progress
    ) -> None:
        from merkwerk.conversations import reading  # a server never needs ijson or zipfile

        store = self._store
        found = reading.files_in(named or reading.usual_folders(), report.skip)
        signatures = {path: Signature.of(path) for path in found}
        new = {p: s for p, s in signatures.items() if reread or not store.was_imported(p, s)}
        report.files, report.unchanged_files = len(signatures), len(signatures) - len(new)
        with progress("Reading", sum(signature.size for signature in new.values())) as advance_to:
            done = 0
            for path, signature in new.items():
                if not self._read(path, bool(named), report, done, advance_to):
                    report.complete = False
                elif signature.settled and str(path) not in report.skipped.get(_KEPT_OUT, ()):
                    store.mark_imported(path, signature)
                advance_to(done := done + signature.size)
        if signatures:
            store.catch_up(progress)

    def forget(
        self, names: Iterable[str] = (), *, source: str | None = None, everything: bool = False
    ) -> int:
        """A name is a conversation's id, ours or its client's, or the ref of a passage in it."""
        self._caller.require("conversations", "write")
        if source is not None and source not in SOURCES:
            raise BadInput(f"The source must be one of: {', '.join(SOURCES)}.")
        stored = set(self._in_view())
        keys = {key for key in stored if everything or source_of(key) == source}
        for name in names:
            meant = stored & {name.partition(":")[0], *(id_of(s, name) for s in SOURCES)}
            if not meant:
                raise NotFound(
                    f"There is no conversation {quoted(name)}, so nothing was forgotten. "
                    "`merkwerk conversations search` shows refs."
                )
            keys |= meant

        def forget() -> None:
            self._store.forget(keys)
            if keys == stored:
                self._store.scrub()

        if keys:
            self._committed(forget)
        return len(keys)

    def _stored(self) -> dict[str, str | None]:
        return self._store.projects() if self._store.folder.is_dir() else {}

    def _in_view(self, project: str | None = None) -> dict[str, str | None]:
        """The conversations that the caller may see, each with its project's name."""
        stored = self._stored()
        names = self._projects.in_view(stored.values(), project)
        return {key: names[own] for key, own in stored.items() if own in names}

    def _shown(self, key: str, project: str | None) -> Conversation:
        return replace(self._store.read(key), title=self._store.title(key), project=project)

    def _read(
        self,
        path: Path,
        is_named: bool,
        report: Imported,
        start: int,
        advance_to: Callable[[int], None],
    ) -> bool:
        """Whether all of it could be read."""
        from merkwerk.conversations.reading import DAMAGED, conversations_in

        damaged = report.skipped.get(DAMAGED, Counter()).total()
        try:
            with path.open("rb") as file:
                for conversation in conversations_in(file, str(path), report.skip):
                    # A relative one would be taken for a folder below this process's own.
                    cwd = Path(conversation.cwd) if Path(conversation.cwd).is_absolute() else None
                    if not conversation.messages:
                        report.skip("conversation without dialogue", str(path))
                    elif cwd and not (is_named or self._projects.allows_capture(cwd)):
                        report.skip(_KEPT_OUT, str(path))
                    else:
                        conversation.project = self._projects.at(cwd) if cwd else None
                        report.outcomes[self._store.keep(conversation)] += 1
                    advance_to(start + file.tell())
        except OSError as error:
            report.skip(str(error.strerror or error), str(path))
            return False
        return damaged == report.skipped.get(DAMAGED, Counter()).total()
