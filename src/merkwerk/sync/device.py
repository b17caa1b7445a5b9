"""A joined home: a round over its private space and the copies of its shared ones."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from merkwerk.access.link import HEALTH, LINK, Health, Link
from merkwerk.errors import BadInput, BadSetting, MerkwerkError
from merkwerk.items import timestamp
from merkwerk.journal.journal import BY_SYNC
from merkwerk.memory.home import Home
from merkwerk.settings import Settings
from merkwerk.spaces.folders import Folders
from merkwerk.storage import files
from merkwerk.storage.locks import LOCK_TIMEOUT_SECONDS, ProcessLock
from merkwerk.sync.copy import Copy, Counts, Progress
from merkwerk.sync.exchange import Exchange
from merkwerk.sync.protocol import Ask, Kept, Pull, State, States
from merkwerk.sync.remote import Remote, Unreachable
from merkwerk.text import counted, quoted

_COPY_OF = ".copy-of"


@dataclass
class Round:
    received: int = 0
    sent: int = 0
    counts: Counts = field(default_factory=Counts)
    notices: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """What keeps the two sides apart until someone acts."""

    @property
    def agrees(self) -> bool:
        return not (self.counts.unsent or self.counts.held or self.obstacles)


def total(counts: list[Counts]) -> Counts:
    return Counts(*map(sum, zip(*map(astuple, counts), strict=True)))


def lock_of(home: Path) -> ProcessLock:
    """The lock that a process holds for a round, and to join or leave."""
    return ProcessLock(home / f"{LINK}.lock")


class Device:
    """A joined home. It opens the home for itself, so to assistants it is one more process."""

    def __init__(self, settings: Settings, link: Link) -> None:
        self.link, self._home = link, settings.home
        user_notes = settings.home / link.user_notes if link.user_notes else None
        self.settings = replace(
            settings,
            graph_path=settings.home / link.graph,
            notes_user_root=user_notes,
            project=None,
        )
        self._folders = Folders.of_server(self.settings)
        self._copies: dict[str | None, Copy] = {}
        self._remote: Remote | None = None

    def round(
        self,
        look: bool = False,
        accept_removals: bool = False,
        progress: Progress = lambda *_: None,
        patience: float = LOCK_TIMEOUT_SECONDS,
    ) -> Round:
        """Sync every space once. With `look`, both sides look for hand edits first."""
        with self._alone(patience):
            health, now = Health.of(self._home), f"{timestamp()[:16]}Z"
            try:
                done = self._round(look, accept_removals, progress)
            except (MerkwerkError, OSError) as error:
                failure = files.explained(error) if isinstance(error, OSError) else error
                replace(health, failure=str(failure), since=health.since or now).save(self._home)
                raise failure from None
            trouble = " ".join(done.obstacles) or None
            since = trouble and (health.since or now)
            Health(now, trouble, since, done.counts.held).save(self._home)
            return done

    def counts(self) -> Counts:
        names = [None, *(name for name, *_ in self.link.spaces)]
        return total([self._copy(name).counts() for name in names])

    def left_at_home(self, settings: Settings) -> list[str]:
        """A notice for each file or item that these settings use and sync leaves out."""
        places = {
            "MEMORY_FILE_PATH": (settings.graph_path, self.settings.graph_path),
            "ECC_MEMORY_USER_ROOT": (settings.notes_user_root, self.settings.notes_user_root),
            "ECC_MEMORY_PROJECT_ROOT": (settings.notes_project_root, None),
        }
        others = [
            f"{used}, from {name}"
            for name, (used, synced) in places.items()
            if used and used.resolve() != (synced and synced.resolve())
        ]
        return [f"Not synced: {name}." for name in (*others, *self._copy(None).withheld())]

    def losses(self) -> list[str]:
        """The unseen losses of the whole home as messages, such as by a purge from elsewhere."""
        journal = self._copy(None).home.journal
        return [loss.message for loss in journal.losses([])]

    def leave(self) -> list[str]:
        """The private memory stays whole. Returns what became of the shared ones."""
        with self._alone(LOCK_TIMEOUT_SECONDS):
            notices = [self._give_up(name, key, False) for name, key, _ in self.link.spaces]
            self._copy(None).log.drop_purges()
            for name in (LINK, HEALTH):
                (self._home / name).unlink(missing_ok=True)
        return notices

    def states(self, look: bool = False) -> States:
        return self._connected().ask("states", Ask(look=look), States)

    def close(self) -> None:
        for copy in self._copies.values():
            copy.home.close()
        if self._remote:
            self._remote.close()
        self._copies, self._remote = {}, None

    @contextlib.contextmanager
    def _alone(self, seconds: float) -> Iterator[None]:
        with lock_of(self._home).held(seconds):
            if not ((link := Link.of(self._home)) and link.is_like(self.link)):
                raise BadInput("This home has left that server just now.")
            for name, *_ in set(self.link.spaces) - set(link.spaces):
                self._close(name)  # another process has given it up
            self.link = link
            yield

    def _round(self, look: bool, accept_removals: bool, progress: Progress) -> Round:
        done, failures, counts = Round(), list[MerkwerkError](), []
        if (states := self.states(look)).person != self.link.person:
            raise BadSetting(
                f"The token in {LINK} belongs to {quoted(states.person)}, but this home is noted "
                f"there as that of {quoted(str(self.link.person))}, so nothing was synced. "
                "Put that right, or run `merkwerk sync leave` and join again."
            )
        done.notices += self._follow_shares(states)
        for state in states.spaces:
            where = "" if state.name is None else f"In the space {quoted(state.name)}: "
            try:
                if state.trouble:
                    raise MerkwerkError(f"On the server: {state.trouble}", "storage")
                exchange = Exchange(
                    copy := self._copy(state.name), self._connected(), state, progress
                )
                with copy.held():
                    exchange.run(look)
                    if accept_removals and copy.standing().held:
                        copy.accept_removals()
                        exchange.run(look=False)
                    counts.append(own := copy.standing())
            except Unreachable:
                raise
            except MerkwerkError as error:
                failures.append(MerkwerkError(f"{where}{error}", error.code))
                continue
            done.received, done.sent = done.received + exchange.received, done.sent + exchange.sent
            if own.unsent and state.read_only:
                unsent = counted(own.unsent, "change")
                done.obstacles.append(f"{where}{unsent} cannot be sent, since you may only read.")
            if own.behind:
                behind = counted(own.behind, "item")
                done.obstacles.append(f"{where}{behind} cannot be synced here. {copy.refusal}")
            if held := exchange.state.held:
                done.obstacles.append(
                    f"{where}The server holds back the removal of {counted(held, 'item')} from its "
                    "own files. Run `merkwerk sync status` there."
                )
        if failures:
            raise MerkwerkError(" ".join(map(str, failures)), failures[0].code)
        done.counts = total(counts)
        return done

    def _follow_shares(self, states: States) -> list[str]:
        """Take up and give up copies until they match the server's shared spaces. Returns notices.

        A space of the same name may be a new one, which must not get the old one's content.
        """
        known = {name: (name, key, only) for name, key, only in self.link.spaces}

        def entry(name: str, state: State) -> tuple[str, str, bool] | None:
            return known.get(name) if state.trouble else (name, state.id, state.read_only)

        entries = (entry(state.name, state) for state in states.spaces if state.name is not None)
        spaces = tuple(filter(None, entries))
        gone = {own[:2] for own in known.values()} - {space[:2] for space in spaces}
        notices = [self._give_up(*space) for space in sorted(gone)]
        for name, key, _ in spaces:
            self._take_up(name, key)
        if (link := replace(self.link, spaces=spaces)) != self.link:
            link.save(self._home)
            self.link = link
        return notices

    def _give_up(self, name: str, key: str, may_ask: bool = True) -> str:
        """Close the copy of a space that is no longer shared, and return a notice.

        The copy is deleted only if the server has all of it, which a restored server may not.
        """
        folder, told = self._folders.path(name), f"The space {quoted(name)} is no longer here."
        if not folder.exists():
            return told
        asked = Pull(space=name, id=key, **(copy := self._copy(name)).log.head()._asdict())
        is_spare = not copy.counts().unsent and (
            not may_ask or self._connected().ask("kept", asked, Kept).is_kept
        )
        self._close(name)
        files.replace(folder / _COPY_OF, key.encode())
        aside = self._folders.move_aside(folder)
        if is_spare:
            shutil.rmtree(aside.parent)
            return told
        told += f" The server may lack some of it, so it is in {aside}."
        if may_ask:  # nobody reads the notices of a round in the background
            self._copy(None).home.journal.add_loss(BY_SYNC, told)
        return told

    def _take_up(self, name: str, key: str) -> None:
        """Make the copy of a shared space, or bring back the one that was set aside."""
        for aside in () if self._folders.path(name).exists() else self._folders.copies_of(name):
            if files.read_bytes(aside / _COPY_OF) == key.encode():
                aside.rename(self._folders.path(name))
                break
        self._folders.make(name, is_shared=True)

    def _close(self, name: str) -> None:
        if copy := self._copies.pop(name, None):
            copy.home.close()

    def _copy(self, name: str | None) -> Copy:
        if name not in self._copies:
            settings = self.settings if name is None else self._folders.settings(name)
            self._copies[name] = Copy(Home(settings), name)
        return self._copies[name]

    def _connected(self) -> Remote:
        self._remote = self._remote or Remote(self.link)
        return self._remote
