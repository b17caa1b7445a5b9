"""Purges, drift and faults: nothing is lost, applied twice or brought back."""

import itertools
import json
import shutil

import pytest

from merkwerk.erasing import Needle
from merkwerk.errors import MerkwerkError
from merkwerk.journal.traces import Seeker, Trace
from merkwerk.stores.notes.drafts import Draft
from merkwerk.sync.remote import Unreachable
from merkwerk.transfer.backup import back_up, restore
from proof import facts
from support import faults
from support.graphs import entity, write_graph
from support.sync import Machine

TEXT = "Zanzibar Quokka"


def holders(world):
    return [path for m in (world.server, *world.devices) for path in m.files_holding("quokka")]


def test_a_trace_finds_its_text_in_any_spelling_and_holds_none_of_it():
    trace, other = Trace.of(Needle("Größe  der QUOKKA")), Trace.of(Needle("not there"))
    seeker = Seeker([trace, other])
    seeker.in_text("x" * 600_000 + json.dumps("die größe\nder Quokka!"))
    assert {key: found.folded for key, found in seeker.found().items()} == {
        trace: "grösse der quokka"
    }
    assert "quokka" not in repr(trace).lower()


def test_a_purge_reaches_every_file_of_every_machine_and_every_outbox(world):
    laptop, away = world.machine("laptop"), world.machine("away")
    laptop.profile.write_text(f"## {TEXT}\n\n- Outlives its heading.\n")
    away.do("forget", away.do("remember", f"Only history has {TEXT}.").ref)
    world.join(laptop)
    world.join(away)
    laptop.do("remember", f"Met the {TEXT}.", about="Ada")
    laptop.do("save_note", Draft("Trip", f"To the {TEXT}.", scope="user"))
    world.settle()
    away.do("remember", f"Unsent: {TEXT.upper()}.")
    away.do("remember", "Unsent and harmless.")
    world.server.do("remember", f"Not yet fetched: {TEXT}.")
    purged = laptop.run("purge", TEXT, "--yes", "--json")
    assert json.loads(purged.stdout)["left"] == []
    laptop.sync()
    assert laptop.files_holding("quokka") == world.server.files_holding("quokka") == []
    away.sync()
    world.settle()
    assert holders(world) == []
    assert away.texts() == ["Outlives its heading.", "Unsent and harmless."]
    (backup,) = json.loads(purged.stdout)["backups"]
    assert backup in laptop.run("sync", "status").stdout


def test_a_text_may_be_said_again_after_its_purge(world, pair):
    laptop, desktop = pair
    laptop.do("remember", f"First: {TEXT}.")
    world.settle()
    laptop.do("purge", TEXT)
    laptop.do("remember", f"On purpose: {TEXT}.")
    world.settle()
    world.join("new")
    world.settle()
    assert desktop.texts() == [f"On purpose: {TEXT}."]
    assert desktop.do("notices") == world.server.do("notices") == []


def test_a_purge_that_cannot_be_finished_stops_the_round_and_says_why(world, pair, monkeypatch):
    laptop, desktop = pair
    laptop.do("remember", TEXT)
    world.settle()
    laptop.do("purge", TEXT)
    laptop.sync()
    with monkeypatch.context() as patch:
        patch.setattr("merkwerk.storage.files.is_writable", lambda path: path != desktop.profile)
        with pytest.raises(MerkwerkError, match=r"purge cannot be finished.*read-only"):
            desktop.sync()
    world.settle()
    assert holders(world) == []


def test_a_purged_text_in_a_vault_that_turns_up_later_does_not_spread(world, pair):
    laptop, desktop = pair
    laptop.do("purge", TEXT)
    world.settle()
    desktop.clone()
    (desktop.vault / "notes").mkdir(parents=True)
    (desktop.vault / "notes/old.md").write_text(f"About the {TEXT}.\n")
    desktop.do("recall", "anything")
    desktop.sync()
    assert world.server.files_holding("quokka") == []
    assert "Purge it again" in desktop.do("notices")[0]


def test_a_restored_server_gets_back_writes_removals_and_purges(world, pair, tmp_path):
    laptop, desktop = pair
    for text in ("Stays.", "Removed later.", TEXT):
        laptop.do("remember", text)
    world.settle()
    with world.server.open() as memory:
        back_up(memory.home, tmp_path / "old.zip")
    laptop.do("forget", "Removed later.")
    laptop.do("remember", "Written later.")
    laptop.do("purge", TEXT)
    laptop.sync()
    with world.server.open() as memory:
        shutil.rmtree(restore(memory.home, tmp_path / "old.zip").kept_in)
    world.server.do("remember", "After the restore.")
    desktop.sync()
    world.settle()
    assert desktop.texts() == ["After the restore.", "Stays.", "Written later."]
    assert holders(world) == []


@pytest.mark.parametrize("loser", ["laptop", "server"])
def test_a_lost_database_is_mended_by_a_union(world, pair, loser):
    laptop, desktop = pair
    for text in ("Stays.", "Removed meanwhile."):
        laptop.do("remember", text, about="Ada")
    world.settle()
    machine = laptop if loser == "laptop" else world.server
    desktop.do("forget", "Removed meanwhile.")
    machine.do("remember", "Unsent.")
    facts.delete_database(machine.folder)
    desktop.sync()
    world.settle()
    assert desktop.texts() == ["Stays.", "Unsent."]


def test_a_copied_home_is_one_more_device(world, pair):
    laptop, _ = pair
    laptop.do("remember", "Sent.")
    world.settle()
    laptop.do("remember", "Unsent in both.")
    world.devices.append(twin := Machine(world.folder / "twin"))
    shutil.copytree(laptop.home, twin.home, dirs_exist_ok=True)
    laptop.do("forget", "Unsent in both.")
    twin.do("remember", "Only the twin.")
    world.settle()
    assert laptop.texts() == ["Only the twin.", "Sent."]


def test_the_digest_notices_a_version_that_went_missing(world, pair):
    laptop, _ = pair
    laptop.do("remember", "Stays.")
    world.settle()
    with laptop.open() as memory:
        database = memory.home.journal.database
        database.run(lambda: database.execute("UPDATE versions SET value = NULL, weight = 0"))
    assert laptop.sync().received > 0
    laptop.do("forget", "Stays.")
    world.settle()
    assert world.server.texts() == []


def test_a_hand_edit_while_the_index_is_lost_travels(world, pair):
    laptop, desktop = pair
    facts.delete_database(laptop.folder, ["index.db"])
    write_graph(laptop.graph, entity("Ada", "Never in the journal."))
    world.settle()
    assert desktop.texts() == ["Never in the journal."]


def test_a_push_whose_reply_is_lost_is_applied_once(world, pair):
    laptop, _ = pair
    change = laptop.do("remember", "Once.").change

    def network(step, send):
        reply = send()
        if step == "push":
            raise Unreachable("Lost.")
        return reply

    usual, world.network = world.network, network
    with pytest.raises(Unreachable):
        laptop.sync()
    world.network = usual
    world.server.do("forget", "Once.")
    world.settle()
    assert laptop.texts() == []
    assert [entry.change.id for entry in world.server.do("history")].count(change) == 1


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_fault_at_each_write_of_a_round_loses_nothing(world, fault):
    laptop, server, wanted = world.join("laptop"), world.server, []
    for step in itertools.count(0, 3):
        for machine in (laptop, server):
            wanted += (texts := [f"{machine.folder.name} {step} {n}" for n in range(3)])
            with machine.open() as memory:
                memory.remember(texts[0])
                memory.remember(texts[1], about="Ada")
                memory.save_note(Draft("Title", texts[2], scope="user"))
        if fault == "kill":
            struck = faults.killed_at(step, laptop.sync)
        else:
            with faults.fault_at(step, faults.full_disk) as struck:
                failure = failure_of(laptop.sync)
            assert not failure or "No space left" in failure
        world.settle()
        assert laptop.texts() == sorted(wanted)
        if not struck:
            break
    assert step > 20


def failure_of(work):
    try:
        work()
    except MerkwerkError as error:
        return str(error)
    return None


def test_a_join_goes_on_where_it_was_cut_off(world, monkeypatch):
    monkeypatch.setattr("merkwerk.sync.serving._PAGE_BYTES", 1)
    for number in range(6):
        world.server.do("remember", f"Fact {number}.")
    pulls = itertools.count()

    def network(step, send):
        if step == "pull" and next(pulls) == 4:
            raise Unreachable("Lost.")
        return send()

    world.network = network
    with pytest.raises(Unreachable):
        world.join("laptop")
    assert world.devices[0].sync().received == 2
    assert len(world.devices[0].texts()) == 6


def team_note(machine, body):
    machine.do("save_note", Draft("Title", body, scope="team"))


def test_a_home_that_joins_after_a_purge_is_told_and_keeps_its_team_notes(world, pair):
    pair[0].do("purge", TEXT)
    world.settle()
    (late := world.machine("late")).clone()
    late.do("remember", f"An old copy: {TEXT}.")
    team_note(late, f"In git: {TEXT}.")
    world.join(late)
    assert [path.parent.parent.name for path in holders(world)] == ["team"]
    assert "before-sync" in late.do("notices")[0]


@pytest.mark.parametrize("accident", ["restore", "loss"])
def test_a_purge_is_not_repeated_on_what_was_written_after_it(world, pair, tmp_path, accident):
    (laptop := pair[0]).clone()
    laptop.do("remember", f"Before: {TEXT}.")
    with laptop.open() as memory:
        back_up(memory.home, tmp_path / "old.zip")
    laptop.do("purge", TEXT)
    world.settle()
    team_note(laptop, f"In git: {TEXT}.")
    if accident == "restore":
        with laptop.open() as memory:
            restore(memory.home, tmp_path / "old.zip")
    else:
        laptop.do("remember", f"Unsent: {TEXT}.")
        facts.delete_database(laptop.folder)
    laptop.sync()
    assert len([path for path in holders(world) if "team" in path.parts]) == 1
    assert laptop.texts() == [f"Unsent: {TEXT}."] * (accident == "loss")


def test_purges_stay_with_the_server_that_was_left(world, pair):
    laptop, _ = pair
    laptop.do("purge", TEXT)
    world.settle()
    with laptop.device() as device:
        device.leave()
    world.server, world.devices = world.machine("work"), []
    world.server.do("remember", f"At work: {TEXT}.")
    world.join(laptop)
    assert laptop.texts() == world.server.texts() == [f"At work: {TEXT}."]


def test_an_unreadable_file_holds_up_only_what_is_meant_for_it(world, pair):
    laptop, desktop = pair
    laptop.do("remember", TEXT)
    world.settle()
    desktop.graph.write_text("no graph\n")
    laptop.do("purge", TEXT)
    laptop.do("remember", "Waits.", about="Ada")
    laptop.sync()
    desktop.do("remember", "Still sent.")
    assert "memory.jsonl" in desktop.sync().obstacles[0]
    assert (holders(world), "Still sent." in world.server.texts()) == ([], True)
    desktop.graph.unlink()
    world.settle()
    assert desktop.texts() == ["Still sent.", "Waits."]


def test_an_item_too_large_to_send_stays_and_holds_up_nothing(world, pair, monkeypatch):
    monkeypatch.setattr("merkwerk.sync.checking._LARGEST_EDIT", 1000)
    laptop, desktop = pair
    laptop.profile.write_text(f"- {'word ' * 300}\n- Small.\n")
    assert [machine.sync().agrees for machine in pair] == [True, True]
    assert desktop.texts() == ["Small."]
    assert "stays on this machine" in laptop.do("notices")[0]


@pytest.mark.parametrize("damage", [{"graph": None}, {"spaces": [[None, "id", False]]}])
def test_a_null_in_the_link_is_named(world, damage):
    path = (laptop := world.join("laptop")).home / "sync.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    assert "must be text" in laptop.run("sync", "status").stderr
