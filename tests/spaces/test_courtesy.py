import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from merkwerk.storage import courtesy
from merkwerk.storage.database import Database


@pytest.mark.parametrize("waits_for_it", [False, True])
def test_long_work_pauses_for_a_call_unless_that_waits_for_it(monkeypatch, waits_for_it):
    monkeypatch.setattr(courtesy, "_SHORT_SECONDS", 60)
    done = threading.Event()

    def call():
        pool.submit(lambda: (courtesy.make_way(), done.set()))
        if waits_for_it:
            courtesy.must_wait()
        return done.wait(30 if waits_for_it else 0.2)

    with ThreadPoolExecutor(2) as pool:
        assert pool.submit(courtesy.as_call, call).result() == waits_for_it
        assert done.wait(30)


def test_nobody_pauses_for_a_call_that_waits_for_the_database(monkeypatch, tmp_path):
    monkeypatch.setattr(courtesy, "_SHORT_SECONDS", 60)
    database, began = Database(tmp_path / "test.db", ""), threading.Event()

    def call():
        began.set()
        database.run(lambda: None)

    # As when a thread has just got its turn, and has yet to begin its operation.
    with ThreadPoolExecutor(2) as pool, database._turn:
        pool.submit(courtesy.as_call, call)
        began.wait()
        pool.submit(courtesy.make_way).result(30)
    database.close()
