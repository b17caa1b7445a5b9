"""The life of the index, with the real model."""

import copy
import gc
import json
import subprocess
import time
from collections import Counter

import pytest

from merkwerk import Memory, model
from merkwerk.items import Item, timestamp
from merkwerk.search.matrix import Matrix
from merkwerk.settings import DEFAULT_MODEL
from support import MERKWERK
from support.clients import free_port, in_process, run
from support.graphs import entity, eventually, relation, write_graph
from support.notes import save, titles
from support.recall import texts

FACTS = ["Her dog is called Bruno.", "She drives an old Volvo.", "Allergisch gegen Erdnüsse."]


@pytest.fixture
def with_model(monkeypatch, home):
    model.fetch(DEFAULT_MODEL, home)
    monkeypatch.setenv("MERKWERK_MODEL", DEFAULT_MODEL)


def waiting():
    with Memory() as memory:
        return memory.home.index.vectors.waiting()


def many(count):
    return entity("Log", *(f"Entry number {number} of the long list." for number in range(count)))


@pytest.mark.usefixtures("with_model")
def test_a_fact_just_stored_is_found_by_meaning_even_behind_a_backlog(graph_file):
    write_graph(graph_file, many(3000))
    with in_process() as client:
        for fact in FACTS:
            client.call("remember", text=fact)
        save(client, "Deploy", "Ship a new version to production on Fridays.")
        found = client.call("recall", query="Welches Auto fährt sie?")
        assert (found["mode"], found["items"][0]["text"]) == ("hybrid", FACTS[1])
        assert titles(client, "Wann wird eine neue Version ausgeliefert?") == ["Deploy"]


@pytest.mark.usefixtures("with_model")
def test_a_write_does_not_load_the_model():
    with Memory() as memory:
        memory.remember(FACTS[0])
        assert memory.home.index.vectors.model(wait=False) is None


@pytest.mark.usefixtures("with_model")
def test_a_backlog_is_resumed_after_a_kill(graph_file):
    write_graph(graph_file, many(800))
    with subprocess.Popen([MERKWERK, "index"]) as process:
        eventually(lambda: 0 < waiting() < 800, 60)
        process.kill()
    with in_process():
        assert eventually(lambda: not waiting(), 90)


@pytest.mark.usefixtures("with_model")
def test_another_model_rebuilds_the_vectors(monkeypatch):
    old = Memory()
    time.sleep(0.002)  # the process that started later decides
    with old, Memory() as new:
        old.remember(FACTS[0])
        assert old.recall("pet").mode == "hybrid"
        another = copy.copy(old.home.index.vectors.model())
        another.identity = "another"
        monkeypatch.setattr(model, "load", lambda *_: another)
        new.home.index.vectors.model()
        new.home.index.vectors.next_batch()
        assert waiting() == 1
        assert (new.recall("pet").mode, old.recall("pet").mode, waiting()) == ("hybrid", "words", 0)


@pytest.mark.usefixtures("with_model")
def test_the_past_is_searched_by_meaning_and_leaves_no_trace():
    with in_process() as client:
        for fact in FACTS:
            client.call("remember", text=fact)
        moment = timestamp()
        time.sleep(0.002)
        client.call("forget", match="Volvo")
        assert texts(client, "Welches Auto?", as_of=moment)[0] == FACTS[1]
        client.call("remember", text="She plays the cello.")
        assert texts(client, "Musikinstrument")[0] == "She plays the cello."


@pytest.mark.usefixtures("with_model")
def test_deleted_items_do_not_crowd_out_the_rest(graph_file):
    write_graph(graph_file, many(700), entity("Ada", "Keeps a register."))
    assert run("index").returncode == 0
    with in_process() as client:
        client.call("recall", query="Eintrag in der langen Liste")
        client.call("delete_entities", entityNames=["Log"])
        assert texts(client, "Eintrag in der langen Liste") in (["Keeps a register."], [])
        assert texts(client, "Wer führt ein Verzeichnis?") == ["Keeps a register."]


def test_without_a_network_everything_works_by_words(monkeypatch, tmp_path):
    monkeypatch.setenv("MERKWERK_MODEL", DEFAULT_MODEL)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    run("remember", FACTS[0])
    done = run("index")
    assert (done.returncode, "words only" in done.stderr) == (0, True)
    found = json.loads(run("recall", "dog", "--json").stdout)
    assert (found["mode"], len(found["items"])) == ("words", 1)
    assert "by words only" in run("doctor").stdout


def test_a_question_follows_one_relation(client, graph_file):
    people = [
        entity(name, f"lives in {town}") for name, town in zip("BCDEFGH", "bcdefgh", strict=True)
    ]
    link = relation("Jonas", "Ada", "manages")
    write_graph(graph_file, entity("Jonas", "lives in Kiel"), entity("Ada", "codes"), *people, link)
    found = client.call("recall", query="Where does Ada's manager live?", limit=2)
    assert found["relations"] == [link]
    assert "lives in Kiel" in [item["text"] for item in found["items"]]


def test_a_missing_model_folder_is_a_problem_for_doctor_only(monkeypatch, tmp_path):
    monkeypatch.setenv("MERKWERK_MODEL", str(tmp_path / "gone"))
    assert run("remember", FACTS[0]).returncode == 0
    assert FACTS[0] in run("recall", "dog").stdout
    assert "no such folder" in run("doctor").stdout


@pytest.mark.usefixtures("with_model")
def test_what_a_look_at_the_past_had_hidden_is_found_by_meaning_afterwards():
    with Memory() as memory:
        memory.remember(FACTS[0])
        time.sleep(0.01)
        before = timestamp()
        time.sleep(0.01)
        memory.remember(FACTS[1])
        memory.recall("Welches Auto fährt sie?", as_of=before)
        assert memory.recall("Welches Auto fährt sie?").items[0].text == FACTS[1]


@pytest.mark.usefixtures("with_model")
def test_a_closed_home_frees_what_its_searches_have_kept(graph_file):
    def kept():
        gc.collect()
        return Counter(type(own) for own in gc.get_objects() if type(own) in (Item, Matrix))

    write_graph(graph_file, entity("Ada", *FACTS))
    before = kept()
    with Memory() as memory:
        memory.recall("Welches Auto fährt Ada?")
        assert set(kept() - before) == {Item, Matrix}
    assert not kept() - before
    with memory:
        assert memory.recall("Welches Auto fährt Ada?").items[0].text == FACTS[1]
