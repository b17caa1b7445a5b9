"""The library's face. The servers and the commands do everything through it."""

from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import time
from pathlib import Path
from typing import Self, TypeVar

from merkwerk.access.link import sync_notices
from merkwerk.caller import Audience, Caller, slugified
from merkwerk.conversations.operations import DEFAULT_LIMIT as DEFAULT_PASSAGES
from merkwerk.conversations.operations import Conversations
from merkwerk.conversations.records import Passage
from merkwerk.erasing import Report
from merkwerk.errors import BadInput, NotFound
from merkwerk.guard import require_text
from merkwerk.items import Moment, as_timestamp
from merkwerk.journal.changes import Entry, Filter
from merkwerk.memory import history, overview, recalling, writing
from merkwerk.memory.conversations import ConversationProjects
from merkwerk.memory.doctor import Diagnosis, examine
from merkwerk.memory.graph import Graph
from merkwerk.memory.hints import hints
from merkwerk.memory.home import Home
from merkwerk.memory.notes import Notes, Reading, Saved
from merkwerk.memory.profile import Profile
from merkwerk.memory.projects import Projects
from merkwerk.memory.purge import purge
from merkwerk.memory.question import DEFAULT_BUDGET, DEFAULT_LIMIT, Question
from merkwerk.memory.recalling import Asked
from merkwerk.memory.results import Fact, Forgotten, Recalled, Remembered, Revised, Session, Undone
from merkwerk.memory.review import Review
from merkwerk.memory.view import View
from merkwerk.search.backlog import work_off
from merkwerk.settings import Settings
from merkwerk.storage.database import operation
from merkwerk.stores.notes.drafts import Draft
from merkwerk.stores.profile.store import ProfileStore
from merkwerk.stores.projects import EVERY

T = TypeVar("T")


class Memory:
    """A home as one caller sees it. Safe to use from several threads and processes.

    `graph`, `notes`, `profile`, `projects`, `conversations` and `review` hold further verbs.
    Failures raise `MerkwerkError`.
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
        harness = slugified(client)
        caller = Caller(client, audience, read_only, folder, harness=harness, user_scope=True)
        self._bind(Home(Settings.load(home=home)), caller)

    @classmethod
    def of(cls, home: Home, caller: Caller) -> Self:
        """Another caller's view of a home that is already open."""
        memory = cls.__new__(cls)
        memory._bind(home, caller)
        return memory

    def _bind(self, home: Home, caller: Caller) -> None:
        self.home, self.caller, self.database = home, caller, home.database
        self._stores = stores = home.stores
        self.graph, self.notes = Graph(stores, caller), Notes(stores, caller)
        self.profile, self.review = Profile(stores, caller), Review(stores, caller)
        self.conversations = Conversations(
            home.conversations, caller, ConversationProjects(stores, caller), self._as_a_whole
        )
        self.projects = Projects(stores, caller)

    @operation
    def within(self, project: str | None, *, writing: bool = False) -> Self:
        """The memory as seen from the project with this short name, or from all for "*"."""
        if not (project and project.strip()):
            return self
        if writing and project.strip() == EVERY:
            raise BadInput('A write goes to one project. Send its name instead of "*".')
        return self.of(self.home, self._stores.projects.enter(self.caller, project))

    @operation
    def start_session(self, session: str | None = None, *, create: bool = False) -> Session:
        """Begin a session, or resume one. With `create`, a host may choose the id itself."""
        if session and require_text("session", session) and not create:
            self._require_session(session)
        # A session that began as shared has no snapshot, and never gets one.
        snapshot = self.user_profile if self.caller.may("user") else None
        session, user = self._stores.start_session(session, snapshot)
        return Session(session, user if snapshot else None, self._sync_notices())

    def recall(
        self,
        query: str = "",
        *,
        project: str | None = None,
        about: str | None = None,
        kind: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        budget: int = DEFAULT_BUDGET,
        limit: int = DEFAULT_LIMIT,
        sources: Collection[str] | None = None,
        session: str | None = None,
        as_of: Moment | None = None,
        explain: bool = False,
    ) -> Recalled:
        """The pinned blocks, then the best matches, in at most `budget` characters.

        `about`, `kind`, `since` and `until` narrow it. Without a query, it lists newest first.
        """
        if session:
            self._require_session(require_text("session", session))
        project = project if project and project.strip() else None
        question = Question(
            *(query, budget, limit, sources or None, as_of or None, explain),
            *(about, kind, since, until),
            names_project=bool(project),
            in_session=bool(session),
        )
        return self._recall(question, project)

    @operation
    def _recall(self, question: Question, project: str | None) -> Recalled:
        return recalling.recall([Asked(self._stores, self.within(project).caller)], question)

    @operation
    def hints(
        self, text: str, *, budget: int = DEFAULT_BUDGET, limit: int = 5, pins: Collection[str] = ()
    ) -> list[Fact]:
        """Only the strong matches for a message, without USER.md and the pinned blocks.

        `pins` are the refs of pinned ones that may come all the same.
        """
        # A session begins with all of USER.md.
        view = View(self._stores, self.caller, set(self._stores.sources) - {"user"})
        return hints(view, require_text("text", text), budget, limit, pins)

    @operation
    def notices(self) -> list[str]:
        """What the user should be told about the files, such as a loss from outside."""
        return self._sync_notices() + View(self._stores, self.caller).notices()

    def search_conversations(
        self, query: str, *, limit: int = DEFAULT_PASSAGES, project: str | None = None
    ) -> list[Passage]:
        """Passages of imported conversations, which `recall` never returns."""
        return self.conversations.search(query, limit, project)

    @operation
    def fetch(self, ref: str) -> Fact:
        """One item by its ref. For a note, its whole body."""
        view = View(self._stores, self.caller)
        with self.database.reading():
            if items := view.with_ref(require_text("id", ref).strip()):
                return view.fact(items[0])
        problem = "No item has this id. It changes with the text, so search again."
        raise NotFound(" ".join([problem, *view.gaps]))

    @operation
    def remember(
        self,
        text: str,
        *,
        target: str = "memory",
        about: str | None = None,
        pinned: bool = False,
        project: str | None = None,
        replaces: str | None = None,
        type: str | None = None,  # noqa: A002
    ) -> Remembered:
        """Store one statement in MEMORY.md, in USER.md, for a project, or on an entity.

        `target` is "memory", "user" or "project". `replaces` retires the item with that ref.
        """
        about, replaces, kind = (v if v and v.strip() else None for v in (about, replaces, type))
        target = target.strip() or "memory"
        statement = writing.Statement(text, target, about, pinned, replaces, kind)
        return writing.remember(self._stores, self.within(project, writing=True).caller, statement)

    @operation
    def revise(self, match: str, new_text: str = "", *, title: str | None = None) -> Revised:
        """Replace the item with this ref, or the only one that holds this text."""
        return writing.revise(self._stores, self.caller, match, new_text, title or None)

    @operation
    def forget(self, match: str) -> Forgotten:
        """Remove the item with this ref, or the only one that holds this text."""
        done = writing.revise(self._stores, self.caller, match, None)
        return Forgotten(done.change or "", done.before, done.notices)

    @operation
    def undo(self, change: str) -> Undone:
        """Reverse a change. Later unrelated changes stay."""
        return history.undo(self._stores, self.caller, change)

    def save_note(
        self, draft: Draft, project: str | None = None, replaces: str | None = None
    ) -> Saved:
        """`notes.save` in the project with this name."""
        return self.within(project, writing=True).notes.save(draft, replaces=replaces)

    def read_note(self, key: str, project: str | None = None, scope: str = "") -> Reading:
        """`notes.read` in the project with this name."""
        return self.within(project).notes.read(key, [scope] if scope else None)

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
        authors: Collection[str] | None = None,
        all_edits: bool = False,
    ) -> list[Entry]:
        """Changes, newest first. `item` is a ref, or text that the item, its entity or title holds.

        `authors` is `by` for several. With `all_edits`, a change also shows those that do not fit.
        """
        start = as_timestamp("since", since, time.min) if since else None
        end = as_timestamp("until", until) if until else None
        wanted = Filter(by and require_text("by", by), source, item, start, end, before_serial)
        wanted = replace(
            wanted, authors=None if authors is None else (*authors,), shows_all=all_edits
        )
        return history.history(self._stores, self.caller, wanted, limit)

    @operation
    def change(self, change: str) -> Entry:
        """One change, with all of its edits."""
        return history.change(self._stores, self.caller, change)

    def undone(self) -> set[str]:
        """The ids of the changes that stand undone."""
        self.caller.require("past")
        return self.home.journal.undone()

    def authors(self) -> list[str]:
        """All who have changed something, the latest first."""
        self.caller.require("past")
        return [author for author, *_ in self.home.journal.authors()]

    @operation
    def changes(self, after: int = 0) -> list[Entry]:
        """The changes after one `serial`, oldest first and whole, for `replay` in another home."""
        return history.changes(self._stores, self.caller, after)

    @operation
    def replay(self, entry: Entry) -> bool:
        """Apply another home's change by its content. Returns whether it changed anything."""
        return history.replay(self._stores, self.caller, entry)

    def user_profile(self) -> str:
        """USER.md as it is now."""
        return self.profile.whole("user").text

    @operation
    def pinned(self, *, unasked: bool = False) -> list[Fact]:
        """With `unasked`, without those that were said about another project."""
        view = View(self._stores, self.caller, ProfileStore.sources)
        with self.database.reading():
            return view.pinned(unasked)

    @operation
    def summary(self) -> overview.Summary:
        """The memory at a glance."""
        return overview.summary(self._stores, self.caller)

    @operation
    def search(self, query: str) -> overview.Found:
        """The best matches for a person to look through, with no budget and no pinned blocks."""
        return overview.search(self._stores, self.caller, query)

    @operation
    def purge(self, text: str, *, dry_run: bool = False) -> Report:
        """Erase every item that holds the text, from the journal too. Check the report's `left`."""
        return purge(self.home, self.caller, text, dry_run)

    @operation
    def doctor(self, *, thorough: bool = True) -> Diagnosis:
        """Where everything is, and what is wrong with it. Only `thorough` reads all files."""
        self.caller.require("upkeep")
        return examine(self.home, self.caller, thorough)

    def update_index(self, rebuild: bool = False, *, embed: bool = True) -> tuple[int, list[str]]:
        """Catch up with all files, and give every item its vector if the model is on this machine.

        Returns the number of items, and what could not be read.
        """
        result = self._update_terms(rebuild)
        passages = self.home.conversations.vectors_to_make(rebuild)
        for vectors in [self.home.index.vectors, *passages] if embed else ():
            work_off(vectors)
        return result

    @operation
    def _update_terms(self, rebuild: bool) -> tuple[int, list[str]]:
        view = View(self._stores, self.caller)
        if rebuild:
            with self.database.bulk(), self.database.writing():
                self.home.index.rebuild_terms()
        if rebuild or not self.home.settings.model:
            self.home.index.vectors.drop()
        return sum(shelf.size for shelf in view.shelves()), view.notices()

    @operation
    def _require_session(self, session: str) -> None:
        if not self.home.journal.has_session(session):
            raise NotFound(
                "There is no such session. Send the id that an earlier reply gave, or leave "
                "`session` out to start a new one."
            )

    @operation
    def _as_a_whole(self, work: Callable[[], T]) -> T:
        with self._stores.keeper.committing(whole=True):
            return work()

    def _sync_notices(self) -> list[str]:
        return sync_notices(self.home.settings.home) if self.caller.may("upkeep") else []

    def close(self) -> None:
        self.home.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
