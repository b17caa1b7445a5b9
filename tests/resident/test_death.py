"""Open windows outlive the resident. No call goes unanswered, and none is applied twice."""

import os
import random
import signal
import sys
import threading

import pytest
from filelock import FileLock

from merkwerk.resident import control
from support.clients import Refused, over_stdio, run
from support.graphs import entity, eventually, filler, records_in, write_graph
from support.residents import RawWindow, freeze, is_alive, pid_of

only_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere such a call fails")


def kill(home):
    os.kill(pid := pid_of(home), signal.SIGKILL)
    eventually(lambda: not is_alive(pid))


def test_a_window_carries_on_as_who_it_was(home):
    with RawWindow("--tools", "core", ECC_MEMORY_HARNESS="") as window:
        window.ask("resources/subscribe", {"uri": "memory://user"})
        kill(home)
        window.call("remember", text="Likes boats.", target="user")
        assert window.call("recall", query="boats")["items"][0]["by"] == "raw"
        eventually(lambda: window.unasked)
    assert {message["method"] for message in window.unasked} == {"notifications/resources/updated"}


def test_a_client_of_the_newest_revision_carries_on(home):
    with over_stdio("--client", "tester") as client:
        client.call("remember", text="The boat is blue.")
        kill(home)
        assert client.call("recall", query="boat")["items"]


@only_linux
def test_a_write_that_had_begun_is_an_error_and_what_waited_behind_it_is_done(home):
    with RawWindow() as window, RawWindow() as other:
        window.call("remember", text="Seed.")
        with FileLock(home / "write.lock"):
            begun = window.begin("remember", text="The boat is blue.")
            waiting = window.begin("remember", text="The ferry is red.")
            assert other.texts("seed") == ["Seed."]  # and it stalls no other window
            window.ask("ping", {})
            kill(home)
            assert begun.result(60)["result"]["_meta"] == {"merkwerk/code": "interrupted"}
        assert not waiting.result(60)["result"]["isError"]
        assert window.texts("boat ferry") == ["The ferry is red."]


def test_kills_among_writes_lose_and_double_nothing(home):
    chance, acknowledged, number = random.Random(5), [], 0
    with RawWindow() as window:
        for _ in range(4):
            window.ask("ping", {})
            killer = threading.Timer(chance.uniform(0.1, 0.5), kill, [home])
            killer.start()
            while killer.is_alive():
                number += 1
                try:  # a note is never taken for one that is there already
                    window.call("memory_save", title=f"Note {number}", body="Text.")
                    acknowledged.append(f"Note {number}")
                except Refused as error:
                    assert "whole or not at all" in str(error)  # noqa: PT017
    notes = [path.read_text() for path in home.parents[1].glob("project/.ecc/**/*.md")]
    titles = [note.partition('title: "')[2].partition('"')[0] for note in notes]
    assert len(titles) == len(set(titles))
    assert set(titles) >= set(acknowledged) > set()


@only_linux
def test_a_stopped_resident_never_does_what_the_window_took_back(home):
    with RawWindow() as window:
        window.call("remember", text="Seed.")
        freeze(pid := pid_of(home))
        window.call("memory_save", title="Once", body="Text.")
        os.kill(pid, signal.SIGCONT)
        eventually(lambda: control.running(home)[0].windows == 0)
        assert len(window.call("memory_search", query="Once")["results"]) == 1


def test_a_stop_among_writes_fails_none_of_them(home, graph_file):
    write_graph(graph_file, *filler())
    with RawWindow() as window:
        stopper = threading.Thread(target=control.stop, args=[home])
        stopper.start()
        calls = [window.begin("create_entities", entities=[entity(str(n))]) for n in range(200)]
        assert not any(call.result(60)["result"]["isError"] for call in calls)
        stopper.join()
    assert [record["name"] for record in records_in(graph_file)[100:]] == [*map(str, range(200))]


@pytest.mark.parametrize("ending", ["input", "signal", "killed resident"])
def test_the_graph_file_is_up_to_date_when_stdio_has_exited(ending, home, graph_file):
    write_graph(graph_file, *filler())
    with RawWindow() as window:
        pid = pid_of(home)
        window.call("create_entities", entities=[entity("last")])
        if ending == "signal":
            window.process.terminate()
            window.process.wait(60)
        elif ending == "killed resident":
            os.kill(pid, signal.SIGKILL)
    assert window.process.returncode == 0
    assert records_in(graph_file)[-1]["name"] == "last"
    assert bool(control.running(home)) == (ending != "killed resident")


def test_a_setting_that_has_gone_bad_is_the_answer_until_it_is_mended(home, graph_file):
    with RawWindow() as window:
        run("resident", "stop")
        graph_file.mkdir()
        reply = window.begin("recall", query="boat").result(60)
        assert "MEMORY_FILE_PATH must be a file" in reply["error"]["message"]
        graph_file.rmdir()
        assert window.texts("boat") == []
