"""The library's face. The servers and the commands do everything through it."""

from collections.abc import Collection
from datetime import time
from pathlib import Path
from typing import Self

from merkwerk.caller import Audience, Caller, slugified
from merkwerk.conversations.operations import DEFAULT_LIMIT as DEFAULT_PASSAGES
from merkwerk.conversations.operations import Conversations
from merkwerk.conversations.records import Passage
from merkwerk.errors import NotAllowed
from merkwerk.guard import require_text
from merkwerk.journal.queries import Entry, Filter
from merkwerk.memory import recalling, undoing, writing
from merkwerk.memory.home import Home
from merkwerk.memory.moments import Moment, as_timestamp
from merkwerk.memory.recalling import DEFAULT_BUDGET, DEFAULT_LIMIT, Question
from merkwerk.memory.results import Fact, Forgotten, Recalled, Remembered, Revised, Session, Undone
from merkwerk.memory.stores import Stores
from merkwerk.search.backlog import work_off
from merkwerk.settings import Settings
from merkwerk.storage.database import operation
from merkwerk.stores.graph.operations import Graph
from merkwerk.stores.profile.sessions import Sessions


class Memory:
    """A home as one caller sees it. Safe to use from several threads and processes.

    `graph` and `notes` hold the operations of those two stores. Failures raise `MerkwerkError`.
    """

    def __init__(
        self,
        home: str | Path | None = None,
        *,
        client: str = "python",
        audience: Audience = "private",
        read_only: bool = False,
        project: str | Path | None = None,
    ) -> None:
        """Open a home. What is not given here comes from the environment, as for the command."""
        folder = Path(project or ".").expanduser().absolute()
        caller = Caller(
            client, audience, read_only, folder, harness=slugified(client), user_scope=True
        )
        self._bind(Home(Settings.load(home=home)), caller)

    @classmethod
    def of(cls, home: Home, caller: Caller) -> Self:
        """Another caller's view of a home that is already open."""
        memory = cls.__new__(cls)
        memory._bind(home, caller)
        return memory

    def _bind(self, home: Home, caller: Caller) -> None:
        self.home, self.caller, self.database = home, caller, home.database
        self.stores = Stores(home, caller)
        self.graph = Graph(home.graph, caller, home.settings)
        self.notes = self.stores.notes
        self.conversations = Conversations(home.conversations, caller)

    @operation
    def start_session(self, session: str | None = None, *, create: bool = False) -> Session:
        """Begin a session, or resume one. With `create`, a host may choose the id itself."""
        private, wanted = (
            self.caller.audience == "private",
            session and require_text("session", session),
        )
        return Session(*Sessions(self.home.profile).start(private, wanted or None, create))

    @operation
    def recall(
        self,
        query: str,
        *,
        budget: int = DEFAULT_BUDGET,
        limit: int = DEFAULT_LIMIT,
        sources: Collection[str] | None = None,
        session: str | None = None,
        as_of: Moment | None = None,
        explain: bool = False,
    ) -> Recalled:
        """The pinned blocks, then the best matches, in at most `budget` characters of text."""
        session = require_text("session", session) if session else None
        question = Question(query, budget, limit, sources, session, as_of or None, explain)
        return recalling.recall(self.stores, question)

    @operation
    def hints(self, text: str, *, budget: int = DEFAULT_BUDGET, limit: int = 5) -> list[Fact]:
        """Only the strong matches for a message, without USER.md and the pinned blocks."""
        return recalling.hints(self.stores, require_text("text", text), budget, limit)

    def search_conversations(self, query: str, *, limit: int = DEFAULT_PASSAGES) -> list[Passage]:
        """Passages of imported conversations, which `recall` never returns."""
        return self.conversations.search(query, limit)

    @operation
    def fetch(self, ref: str) -> Fact:
        """One item by its ref. For a note, its whole body."""
        return recalling.fetch(self.stores, require_text("id", ref).strip())

    @operation
    def remember(
        self, text: str, *, target: str = "memory", about: str | None = None, pinned: bool = False
    ) -> Remembered:
        """Store one statement in MEMORY.md, in USER.md (`target="user"`), or on an entity."""
        about = about if about and about.strip() else None
        return writing.remember(self.stores, text, target.strip() or "memory", about, pinned)

    @operation
    def revise(self, match: str, new_text: str) -> Revised:
        """Replace the item with this ref, or the only one that holds this text."""
        return writing.revise(self.stores, match, new_text)

    @operation
    def forget(self, match: str) -> Forgotten:
        """Remove the item with this ref, or the only one that holds this text."""
        return writing.forget(self.stores, match)

    @operation
    def undo(self, change: str) -> Undone:
        """Reverse a change. Later unrelated changes stay."""
        return undoing.undo(self.stores, change)

    @operation
    def history(
        self,
        *,
        by: str | None = None,
        source: str | None = None,
        item: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int = 50,
        before_serial: int | None = None,
    ) -> list[Entry]:
        """Changes, newest first. `item` is a ref, or text that the item or its entity holds."""
        start = as_timestamp("since", since, time.min) if since else None
        end = as_timestamp("until", until) if until else None
        wanted = Filter(by and require_text("by", by), source, item, start, end, before_serial)
        return undoing.history(self.stores, wanted, limit)

    @operation
    def user_profile(self) -> str:
        """USER.md as it is now."""
        if self.caller.audience == "shared":
            raise NotAllowed("USER.md is closed to a shared audience.")
        return self.home.profile.text("user")[0]

    @operation
    def pinned(self) -> list[Fact]:
        view = self.stores.view(["memory"])
        with self.database.reading():
            return recalling.pinned_facts(view)

    def update_index(self, rebuild: bool = False, *, embed: bool = True) -> tuple[int, list[str]]:
        """Catch up with all files, and give every item its vector if the model is on this machine.

        Returns the number of items, and what could not be read.
        """
        result = self._update_terms(rebuild)
        if embed:
            work_off(self.home.index.vectors)
        return result

    @operation
    def _update_terms(self, rebuild: bool) -> tuple[int, list[str]]:
        view = self.stores.view()
        if rebuild:
            with self.database.bulk(), self.database.writing():
                self.home.index.rebuild_terms()
        if rebuild or not self.home.settings.model:
            self.home.index.vectors.drop()
        return sum(shelf.size for shelf in view.shelves()), view.notices

    def close(self) -> None:
        self.home.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
