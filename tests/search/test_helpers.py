"""The thread that works beside a search."""

import gc
import os
import threading
import time

import pytest

from merkwerk.errors import BadInput
from merkwerk.search.helpers import beside, first
from support.graphs import eventually


def test_work_may_wait_for_earlier_work():
    earlier = beside(lambda: 20)
    assert beside(lambda: earlier.result() + 1).result(10) == 21


def test_a_head_start_lets_the_work_begin(monkeypatch):
    monkeypatch.setattr("merkwerk.search.helpers._HEAD_START_SECONDS", 30)
    beside(lambda: time.sleep(0.05))
    may_end = threading.Event()
    assert first(lambda: may_end.wait(30)).running()
    may_end.set()


def test_a_head_start_does_not_wait_for_a_busy_helper():
    busy = threading.Event()
    beside(lambda: busy.wait(30))
    later = first(lambda: 21)
    assert not later.done()
    busy.set()
    assert later.result(10) == 21


def test_a_helper_ends_with_its_thread():
    helpers = []
    caller = threading.Thread(target=lambda: helpers.append(beside(threading.current_thread)))
    caller.start()
    caller.join()
    gc.collect()
    assert eventually(lambda: not helpers[0].result(10).is_alive())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_process_gets_a_helper_of_its_own():
    beside(int).result(10)
    if not (child := os.fork()):
        try:
            os._exit(beside(int).result(20))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def test_lists_and_refusals_leave_the_model_no_work(hybrid, real_model, monkeypatch):
    hybrid.remember("Lena drinks tea.")
    hybrid.recall("tea")
    embedded, busy = [], threading.Event()
    beside(lambda: busy.wait(30))
    monkeypatch.setattr(real_model, "prepared", lambda text: lambda: embedded.append(text))
    assert hybrid.recall("What did I store today?").items
    with pytest.raises(BadInput):
        hybrid.recall("Who drinks tea?", kind="recipe")
    busy.set()
    beside(int).result(30)
    assert embedded == []
