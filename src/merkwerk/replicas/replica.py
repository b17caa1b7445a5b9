"""One process on the database: its accounts, and a cache for each space that it is asked about."""

import contextlib
import functools
import json
import logging
import secrets
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from merkwerk.access.postgres import SharedAccess, SharedTokens
from merkwerk.caller import OWNER, Caller
from merkwerk.errors import MerkwerkError, StorageError
from merkwerk.memory import Memory
from merkwerk.memory.home import Home
from merkwerk.replicas import schema
from merkwerk.replicas.cache import Cache, Stale, commits
from merkwerk.replicas.logs import Head, Logs, new_stamp
from merkwerk.settings import Settings
from merkwerk.spaces.folders import Folders, Label, handle_of
from merkwerk.spaces.hosting import Hosting, most_open
from merkwerk.storage import files
from merkwerk.storage.locks import ProcessLock
from merkwerk.storage.postgres import Postgres

log = logging.getLogger(__name__)

CACHES = "caches"
_SWEEP_SECONDS = 2
_KEPT_SECONDS = 24 * 3600
# A snapshot is due when replaying would take about as long as loading it.
_LEAST_WEIGHT, _SNAPSHOT_BYTES_A_WEIGHT = 300, 100_000
_TRIES = 3
# A space is busy while it is asked for here and written to elsewhere this often.
_BUSY_SECONDS, _TRAIL_SECONDS = 0.25, 0.025


class Replica:
    """Its caches are its own, and go with it. No later process trusts what an earlier one left."""

    def __init__(self, settings: Settings, serves: bool = False) -> None:
        """One that `serves` follows a busy space between calls too."""
        self._serves = serves
        self.postgres = Postgres(settings.database_url or "")
        try:
            schema.prepare(self.postgres)
        except BaseException:
            self.postgres.close()
            raise
        self.logs, self.access = Logs(self.postgres), SharedAccess(self.postgres)
        self.logs.make(Label(OWNER, is_shared=False))
        # Links are resolved once here, so that no call has to.
        self.folder = (settings.home / CACHES).resolve() / new_stamp()
        self._claim = contextlib.ExitStack()
        self._folders = Folders(self.folder, settings)
        own = replace(self._folders.settings(OWNER), database_url=settings.database_url)
        self.home = Home(replace(own, harness=settings.harness), tokens=SharedTokens(self.access))
        """It has the accounts and the model, and no memory."""
        self.trouble: str | None = None
        self._caches: dict[str, Cache] = {}
        self._turns = defaultdict[str, threading.Lock](threading.Lock)
        self._changed, self._closed = threading.Lock(), threading.Event()
        self._claim_folder()
        self._delete_abandoned()
        threading.Thread(target=self._sweep, name="sweeper", daemon=True).start()

    @contextlib.contextmanager
    def borrowed(self, name: str, heads: str | None = None) -> Iterator[Cache]:
        """As new as `heads`, or as the database now. A read of a cache that went bad fails."""
        if self.trouble:
            raise StorageError(self.trouble)
        stamp, before = heads and json.loads(heads).get(name), getattr(commits, "count", 0)
        for attempt in range(1, _TRIES + 1):
            with self._used(name) as cache:
                earlier = cache.followed
                try:
                    cache.catch_up(stamp)
                except Stale:
                    if attempt == _TRIES:
                        raise
                    continue
                is_busy = 0 < cache.followed - earlier < _BUSY_SECONDS
                if is_busy and self._serves and not cache.trailing.locked():
                    threading.Thread(target=self._trail, args=[name, cache], daemon=True).start()
                with cache.open().in_use():
                    yield cache
                if getattr(commits, "count", 0) == before:
                    cache.require_sound()
                return

    def close_idle(self, seconds: float) -> None:
        """A closed cache keeps its files, so that opening it again replays little."""
        now = time.monotonic()
        newest_first = sorted(self._caches.copy().items(), key=lambda pair: -pair[1].used)
        for number, (name, cache) in enumerate(newest_first):
            if now - cache.used > _KEPT_SECONDS:
                self._give_up(name, cache)
            elif cache.is_open and (now - cache.used > seconds or number >= most_open()):
                with self._turns[name]:
                    if not cache.users:
                        cache.close()

    def close(self) -> None:
        self._closed.set()
        for cache in self._caches.copy().values():
            with cache.trailing:
                cache.close()
        self.postgres.close()
        self._claim.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @contextlib.contextmanager
    def _used(self, name: str) -> Iterator[Cache]:
        with self._changed:
            turn = self._turns[name]
        with turn:
            cache = self._caches.get(name)
            if not cache or cache.is_spoilt:
                cache = self._caches[name] = self._new_cache(name)
            cache.open()
            cache.users += 1
        try:
            yield cache
        finally:
            cache.used = time.monotonic()
            self._let_go(name, cache)

    def _let_go(self, name: str, cache: Cache) -> None:
        with self._turns[name]:
            cache.users -= 1
            if cache.is_spoilt and not cache.users:
                cache.delete()

    def _new_cache(self, name: str) -> Cache:
        if (old := self._caches.get(name)) and not old.users:
            old.delete()
        self._claim_folder()
        folder = self.folder / new_stamp()
        try:
            return Cache(self.postgres, name, self._folders.settings_at(folder / handle_of(name)))
        except BaseException as error:
            shutil.rmtree(folder, ignore_errors=True)
            if isinstance(error, OSError):
                raise files.explained(error) from error
            raise

    def _give_up(self, name: str, cache: Cache) -> None:
        with self._turns[name]:
            cache.is_spoilt = True
            if self._caches.get(name) is cache:
                del self._caches[name]
            if not cache.users:
                cache.delete()

    def _claim_folder(self) -> None:
        with self._changed:
            if not (lock := _lock_in(self.folder)).path.exists():
                self._claim.close()
                lock.take(self._claim)

    def _delete_abandoned(self) -> None:
        """Those of processes that were killed. They may hold what has been purged since."""
        for folder in self.folder.parent.glob("*"):
            with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
                if folder != self.folder and _lock_in(folder).take(stack):
                    shutil.rmtree(folder)

    def _sweep(self) -> None:
        while not self._closed.wait(_SWEEP_SECONDS):
            with contextlib.suppress(MerkwerkError, OSError):  # each call says what is wrong
                is_newer = self.postgres.rows(schema.VERSION)[0][0] > len(schema.MIGRATIONS)
                self.trouble = schema.NEWER if is_newer else None
                self._delete_abandoned()
                caches = {name: (c, c.head) for name, c in self._caches.copy().items()}
                heads = {head.name: head for head in self.logs.heads(caches)} if caches else {}
                for name, (cache, own) in caches.items():
                    # A purge or a removal must reach the caches that nobody asks for.
                    if name not in heads or (cache.head is own and heads[name].era != own.era):
                        self._give_up_unless_writing(name, cache, own)
                    elif cache.is_open and not cache.is_spoilt and _is_due(heads[name]):
                        threading.Thread(target=self._snapshot, args=[name], daemon=True).start()

    def _give_up_unless_writing(self, name: str, cache: Cache, seen: Head) -> None:
        """The new era may be its own, committed just now."""
        if not cache.users and cache.head is seen:
            self._give_up(name, cache)

    def _trail(self, name: str, cache: Cache) -> None:
        """While a space is busy, replay before the next call has to wait for it.

        This is no use of the cache: it keeps none open, and the embedder need not make way.
        """
        # The next call says what is wrong, if anything.
        with cache.trailing, contextlib.suppress(MerkwerkError, OSError):
            while not self._closed.wait(_TRAIL_SECONDS):
                with self._turns[name]:
                    rests = time.monotonic() - min(cache.followed, cache.used) > _BUSY_SECONDS
                    if rests or cache.is_spoilt or not cache.is_open:
                        return
                    cache.users += 1
                try:
                    cache.catch_up(None)
                finally:
                    self._let_go(name, cache)

    def _snapshot(self, name: str) -> None:
        with contextlib.suppress(MerkwerkError, OSError), self.borrowed(name) as cache:
            cache.add_snapshot()


def _lock_in(folder: Path) -> ProcessLock:
    return ProcessLock(folder / "in-use.lock")


def _is_due(head: Head) -> bool:
    return head.weight > max(_LEAST_WEIGHT, head.snapshot_bytes // _SNAPSHOT_BYTES_A_WEIGHT)


class StoredSpaces:
    """Spaces in the database. Use it inside a transaction of the accounts, to commit with them."""

    def __init__(self, replica: Replica) -> None:
        self._logs, self._access = replica.logs, replica.access

    def make(self, name: str, is_shared: bool) -> None:
        self._logs.make(Label(name, is_shared, secrets.token_hex(8)), self._access.transaction)

    def copies_of(self, name: str) -> list[Head]:
        heads = self._logs.heads(None, self._access.transaction)
        return [head for head in heads if head.is_set_aside and head.space.name == name]

    def set_aside(self, name: str) -> str:
        self._logs.set_aside(name, self._access.transaction)
        return "the database's spaces that are set aside, which `database dump` writes out"

    def erase(self, name: str) -> None:
        self.set_aside(name)
        for head in self.copies_of(name):
            self._logs.erase(head, self._access.transaction)


class CachedHosting(Hosting):
    def __init__(self, replica: Replica, download: bool = False) -> None:
        super().__init__(replica.home, download)
        self.replica, self.places = replica, StoredSpaces(replica)

    def trouble(self) -> str | None:
        try:
            self.replica.access.check()
        except MerkwerkError as error:
            return str(error)
        return self.replica.trouble

    def close_idle(self, seconds: float = 300) -> None:
        self.replica.close_idle(seconds)

    def close(self) -> None:
        super().close()
        self.replica.close()

    @contextlib.contextmanager
    def _opened(self, name: str, caller: Caller) -> Iterator[Memory]:
        with self.replica.borrowed(name, caller.heads) as cache:
            home = cache.open().home
            yield Memory.of(home, _at_work(caller, home.settings.home))
            if home.index.vectors.model(wait=False):
                self.replica.home.index.vectors.model()  # keeps it loaded while caches come and go


@functools.lru_cache(1024)
def _at_work(caller: Caller, folder: Path) -> Caller:
    """Without its heads, since callers that differ only in them count as equal."""
    return replace(caller, project=folder, heads=None)
