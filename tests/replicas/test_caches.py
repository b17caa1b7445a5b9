"""Each replica answers as if it were the only one, whatever becomes of its cache."""

import contextlib
import itertools
import json
import random
import shutil
import threading
import time
import zlib

import psycopg
import pytest

from merkwerk.errors import BadInput, Conflict, NotFound, StorageError
from merkwerk.replicas import logs
from merkwerk.settings import DEFAULT_MODEL
from merkwerk.storage.postgres import Away, Transaction
from merkwerk.stores.notes.drafts import Draft
from proof import facts
from proof.life import Life, NothingThere


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def whole(local):
    with local.open() as memory:
        notes = memory.notes.newest(["project", "team", "user"], limit=9999)
        history = [(e.change.id, e.change.by, e.edit_count) for e in memory.history(limit=9999)]
        queue, files = memory.review.queue(), [memory.profile.whole(t) for t in facts.PROFILES]
        graph = memory.graph.read_graph().as_json()
        return facts.indexed(memory), sorted(notes, key=repr), history, queue.new, files, graph


class Served(Life):
    """Nobody edits a cache by hand."""

    def __dir__(self):
        return [name for name in super().__dir__() if "by_hand" not in name]

    def do_save_other_note(self):
        self.memory.notes.save(Draft("Title", self.text(), scope=self.pick(["team", "user"])))

    def do_review(self):
        self.memory.review.keep(self.pick(self.memory.review.queue().cards).fact.ref)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, 12))]
)
def test_any_verbs_on_any_replicas_leave_all_the_same(fleet, tmp_path, seed):
    replicas, life = (
        [fleet.local(), fleet.local()],
        Served(tmp_path, random.Random(seed), itertools.count()),
    )
    for number in range(120):
        refusals = contextlib.suppress(BadInput, Conflict, NotFound, NothingThere)
        with life.pick(replicas).open(life.pick(["claude", "codex"])) as memory, refusals:
            life.act(memory)
        if number % 40 == 20:
            with replicas[0].replica.borrowed("owner") as cache:
                cache.add_snapshot()
    for first, *others in zip(*map(whole, [*replicas, fleet.local()]), strict=True):
        for other in others:
            assert other == first
    positions = [
        position for (position,) in fleet.ask("SELECT position FROM space_events ORDER BY 1")
    ]
    assert positions == list(range(positions[0], positions[-1] + 1))
    assert positions[0] > 1


def test_a_session_goes_on_at_another_replica(fleet):
    one, other = fleet.local(), fleet.local()
    one.do("remember", "Likes tea.", target="user")
    session = one.do("start_session")
    one.do("remember", "Likes jam.", target="user")
    assert other.do("start_session", session.id) == session


def test_a_change_too_large_for_an_event_arrives_under_its_own_id(fleet, monkeypatch):
    monkeypatch.setattr("merkwerk.replicas.cache._LARGEST_PARCEL", 300)
    one, other = fleet.local(), fleet.local()
    assert other.texts() == []
    other.do("undo", one.do("remember", "word " * 100).change)
    assert one.texts() == []


@pytest.mark.parametrize("reaches", [False, True])
def test_a_failed_commit_leaves_no_trace_unless_it_was_made(fleet, monkeypatch, reaches):
    one, end = fleet.local(), Transaction.end
    one.do("remember", "Before.")

    def fail(transaction, statement):
        end(transaction, statement if reaches else "ROLLBACK")
        raise Away

    with one.open() as memory, monkeypatch.context() as patch:
        patch.setattr(Transaction, "end", fail)
        with pytest.raises(Away, match="may or may not"):
            memory.remember("In doubt.")
    one.do("remember", "After.")
    assert one.texts() == fleet.local().texts() == ["After.", "Before.", *["In doubt."] * reaches]


def test_a_server_follows_a_busy_space_between_calls_and_stops_when_it_rests(fleet, monkeypatch):
    monkeypatch.setattr("merkwerk.replicas.replica._BUSY_SECONDS", 600)
    writer, server = fleet.local(), fleet.local(serves=True)
    with server.replica.borrowed("owner") as cache:
        pass
    for text in ("One.", "Two."):
        writer.do("remember", text)
        assert not cache.trailing.locked()
        assert text in server.texts()
    used = cache.used
    writer.do("remember", "Three.")
    eventually(lambda: cache.head.stamp == writer.replica.logs.heads(["owner"])[0].stamp)
    assert cache.used == used
    monkeypatch.setattr("merkwerk.replicas.replica._BUSY_SECONDS", 0)
    eventually(lambda: not cache.trailing.locked())
    assert server.texts() == ["One.", "Three.", "Two."]


def test_between_its_statements_a_writer_is_idle_so_that_its_lock_can_time_out(fleet, monkeypatch):
    one, execute, states = fleet.local(), psycopg.Connection.execute, set()
    holders = "SELECT state FROM pg_stat_activity WHERE datname = %s AND backend_xid IS NOT NULL"

    def execute_and_look(connection, *arguments, **options):
        cursor = execute(connection, *arguments, **options)
        if threading.current_thread() is threading.main_thread():
            states.update(execute(observer, holders, [fleet.name]).fetchall())
        return cursor

    with psycopg.connect(fleet.cluster.url("postgres", pooled=False), autocommit=True) as observer:
        monkeypatch.setattr(psycopg.Connection, "execute", execute_and_look)
        one.do("remember", "The kiln is hot.")
    assert states == {("idle in transaction",)}


@pytest.mark.parametrize(
    "gone", ["MEMORY.md", "*.pending", "mem_*.md", "index.db", "merkwerk.db", "*"]
)
def test_a_cache_that_is_half_deleted_is_never_believed_or_committed(fleet, gone):
    one = fleet.local()
    one.do("remember", "A block.")
    one.do("save_note", Draft("Title", "A note."))
    one.do("remember", "A fact.", about="Ada")
    paths = [path for path in one.replica.folder.rglob(gone) if path.is_file()]
    for path in paths:
        path.unlink(missing_ok=True)
    with contextlib.suppress(StorageError):
        assert len(one.texts()) == 3
    one.do("remember", "Later.")
    assert one.texts() == fleet.local().texts() == ["A block.", "A fact.", "A note.", "Later."]


def test_a_database_that_went_back_in_time_is_followed(fleet):
    one, other = fleet.local(), fleet.local()
    one.do("remember", "Kept.")
    ((stamp,),) = fleet.ask("SELECT stamp FROM space_heads")
    one.do("remember", "Lost in a failover.")
    fleet.ask("DELETE FROM space_events WHERE position = 2")
    fleet.ask(f"UPDATE space_heads SET position = 1, stamp = '{stamp}'")
    other.do("remember", "Written afterwards.")
    assert one.texts() == ["Kept.", "Written afterwards."]


def test_a_purge_reaches_the_database_and_an_idle_cache(fleet):
    one, idle = fleet.local(), fleet.local()
    one.do("remember", "About the quokka.")
    one.do("remember", "Harmless.")
    assert len(idle.texts()) == 2
    assert json.loads(fleet.run("purge", "quokka", "--yes", "--json").stdout)["left"] == []
    assert fleet.ask("SELECT body FROM space_events") == []
    parts = [zlib.decompress(data) for (data,) in fleet.ask("SELECT data FROM space_snapshots")]
    assert [(b"Harmless" in part, b"quokka" in part) for part in parts] == [(True, False)]
    eventually(lambda: not (idle.files_holding("quokka") or one.files_holding("quokka")))
    assert idle.texts() == ["Harmless."]


def test_a_snapshot_from_before_a_purge_is_dropped(fleet):
    one, other = fleet.local(), fleet.local()
    one.do("remember", "About the quokka.")
    with contextlib.suppress(StorageError), one.replica.borrowed("owner") as cache:
        other.do("purge", "quokka")
        cache.add_snapshot()
    assert fleet.local().texts() == []
    assert fleet.ask("SELECT count(*) FROM space_snapshots") == [(1,)]


def test_a_snapshot_is_made_by_itself(fleet, monkeypatch):
    monkeypatch.setattr("merkwerk.replicas.replica._LEAST_WEIGHT", 2)
    one = fleet.local()
    for number in range(3):
        one.do("remember", f"Fact {number}.")
    eventually(lambda: fleet.ask("SELECT snapshot_position, weight FROM space_heads") == [(3, 0)])


def test_a_killed_process_leaves_no_cache_for_long(fleet):
    one = fleet.local()
    shutil.copytree(one.replica.folder, abandoned := one.replica.folder.with_name("killed"))
    eventually(lambda: not abandoned.exists())
    assert one.replica.folder.exists()


def test_a_text_is_embedded_once_and_never_under_the_lock(fleet, monkeypatch):
    one, other = (fleet.local(MERKWERK_MODEL=DEFAULT_MODEL) for _ in range(2))
    with one.open() as memory:
        memory.home.index.vectors.fetch()
        loaded = memory.home.index.vectors.model()
    embedded, embed, locked, lock = [], type(loaded).embed, [], logs.Logs.locked

    def counting(self, texts):
        embedded.extend((text, bool(locked)) for text in texts)
        return embed(self, texts)

    @contextlib.contextmanager
    def noting(*arguments):
        with lock(*arguments) as found, contextlib.ExitStack() as stack:
            locked.append(stack.callback(locked.clear))
            yield found

    monkeypatch.setattr(type(loaded), "embed", counting)
    monkeypatch.setattr(logs.Logs, "locked", noting)
    for text in ("Drinks espresso.", "Rides a bicycle."):
        one.do("remember", text)
    for replica in (one, other):
        assert replica.do("recall", "Kaffee").items[0].text == "Drinks espresso."
    assert [text for text, _ in embedded].count("Drinks espresso.") == 1
    assert not any(is_locked for _, is_locked in embedded)
