"""Reading ahead changes no answer, and keeps out of everyone's way."""

import shutil
import time
from contextlib import ExitStack, closing

import pytest

from merkwerk import Memory
from merkwerk.memory.home import Home
from merkwerk.search import ahead, backlog, ranking, versions, wording, writer
from merkwerk.search.ahead import reading_ahead
from merkwerk.search.backlog import Embedder
from merkwerk.spaces.hosting import Hosting
from support.graphs import entity, eventually, write_graph

FACTS = [f"The van number {number} is parked in row {number % 7}." for number in range(40)]
QUESTION = "Where is the van number 12 parked?"
CACHES = writer._terms, ranking._traits, versions._bare, wording._wording


@pytest.fixture
def memory(hybrid, graph_file):
    write_graph(graph_file, entity("Depot", *FACTS))
    hybrid.recall("anything")  # embeds them
    hybrid.remember("Lena drinks tea.")  # and drops what that search has read
    hybrid.recall("What did I store today?")
    return hybrid


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(backlog, "_LOOK_EVERY_SECONDS", 0.01)
    monkeypatch.setattr(backlog, "_QUIET_SECONDS", 0.01)


def read_from_now_on(index, monkeypatch):
    texts, get = [], index.get

    def noting(ids):
        items = get(ids)
        texts.extend(item.text for item in items)
        return items

    monkeypatch.setattr(index, "get", noting)
    return texts


def test_a_search_afterwards_analyses_no_item_and_answers_alike(memory, home, monkeypatch):
    for cache in CACHES:
        cache.cache_clear()
    read = read_from_now_on(memory.home.index, monkeypatch)
    list(reading_ahead(memory.home.index))
    assert sorted(read) == sorted([*FACTS, "Lena drinks tea."])
    read.clear()
    analysed = [cache.cache_info().misses for cache in CACHES]
    recalled = memory.recall(QUESTION, explain=True)
    assert (read, analysed) == ([], [cache.cache_info().misses for cache in CACHES])
    with Memory(home) as fresh:
        assert recalled == fresh.recall(QUESTION, explain=True)


def test_a_change_between_two_steps_is_seen(memory, home):
    steps = reading_ahead(memory.home.index)
    next(steps), next(steps)
    with Memory(home) as other:
        for gone in (FACTS[12], FACTS[-1]):
            other.forget(gone)
    list(steps)
    texts = [fact.text for fact in memory.recall("van parked", limit=50, budget=9000).items]
    assert sorted(texts) == sorted(set(FACTS) - {FACTS[12], FACTS[-1]})


def test_a_large_index_is_left_alone(memory, monkeypatch):
    monkeypatch.setattr(ahead, "MOST_KEPT", len(FACTS))
    read = read_from_now_on(memory.home.index, monkeypatch)
    list(reading_ahead(memory.home.index))
    assert read == []


@pytest.mark.usefixtures("impatient")
def test_a_server_reads_ahead_once_it_has_searched(memory, monkeypatch):
    with closing(Hosting(home := Home(memory.home.settings))) as hosting:
        read = read_from_now_on(home.index, monkeypatch)
        time.sleep(0.2)
        assert read == []
        with hosting.open(memory.caller) as served:
            served.recall("What did I store today?")
        assert eventually(lambda: set(read) >= set(FACTS))


@pytest.mark.usefixtures("impatient")
def test_no_step_is_taken_during_a_call_or_without_a_home(memory, home):
    taken = []

    def steps():
        while True:
            yield taken.append(time.sleep(0.002))

    def stand_still():
        time.sleep(0.1)  # for a step that had begun
        count = len(taken)
        time.sleep(0.1)
        return len(taken) == count

    with closing(Embedder(memory.home.index.vectors, False, steps=steps())) as embedder:
        assert eventually(lambda: taken)
        with embedder.making_way():
            assert eventually(stand_still)
        taken.clear()
        assert eventually(lambda: taken)
        shutil.rmtree(home)
        assert eventually(stand_still)


@pytest.mark.usefixtures("impatient")
def test_steps_go_on_in_the_next_pause_and_not_at_the_next_look(memory, monkeypatch):
    taken, made, call = [], [], ExitStack()

    def steps():
        monkeypatch.setattr(backlog, "_LOOK_EVERY_SECONDS", 3600)
        call.enter_context(eventually(lambda: made)[0].making_way())
        yield taken.append("before the call ends")
        yield taken.append("after it")

    with closing(Embedder(memory.home.index.vectors, False, steps=steps())) as embedder:
        made.append(embedder)
        assert eventually(lambda: taken) == ["before the call ends"]
        time.sleep(0.1)
        call.close()
        assert eventually(lambda: len(taken) == 2)
