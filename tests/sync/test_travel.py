"""What travels, what stays, and what two machines make of the same item."""

import json
import shutil
import subprocess
from datetime import UTC, datetime

import pytest

from merkwerk import Relation
from merkwerk.stores.notes.drafts import Draft
from support.graphs import entity, relation, write_graph

PROFILE = """# Memory

<!-- Kept by hand. -->

## Pinned

- Answer in German.

## Mara

- Plays the cello.
- Lives in Graz.

## Later
"""
KEY = "AKIA" + "IOSFODNN7QWERTYU"


def note(machine, body, scope="project", project=None):
    with machine.open(project=project) as memory:
        return memory.notes.save(Draft("Title", body, scope=scope)).note.id


def test_each_store_arrives_with_its_author_and_history(world, pair):
    laptop, desktop = pair
    laptop.clone()
    desktop.clone()
    desktop.do("recall", "anything")
    with laptop.open("codex") as memory:
        change = memory.remember("Likes tea.", target="user").change
        memory.remember("Uses pnpm.", target="project")
        memory.remember("Plays the cello.", about="Mara", type="person")
        memory.graph.create_relations([Relation("Mara", "Graz", "lives in")])
    ids = note(laptop, "Deploy on Fridays."), note(laptop, "Dislikes emoji.", "user")
    world.settle()
    assert len(desktop.texts()) == 5
    assert [(f.text, f.by) for f in desktop.do("recall", "pnpm").items] == [("Uses pnpm.", "codex")]
    assert (desktop.vault / f"notes/{ids[0]}.md").read_bytes() == (
        laptop.vault / f"notes/{ids[0]}.md"
    ).read_bytes()
    histories = [[e.change for e in machine.do("history")] for machine in pair]
    assert histories[0] == histories[1]
    desktop.do("undo", change)
    world.settle()
    assert "Likes tea." not in laptop.texts()


def test_a_profile_arrives_to_the_byte_and_its_hand_edits_too(world):
    (laptop := world.machine("laptop")).profile.write_text(PROFILE)
    world.join(laptop)
    desktop = world.join("desktop")
    assert desktop.profile.read_text() == world.server.profile.read_text() == PROFILE
    edited = PROFILE.replace("## Mara", "## Mara Lind").replace("<!-- Kept by hand. -->\n\n", "")
    desktop.profile.write_text(edited)
    world.settle()
    assert laptop.profile.read_text() == edited


def test_files_that_both_have_added_to_end_in_one_order_with_all_comments(world, pair):
    laptop, desktop = pair
    laptop.profile.write_text(PROFILE)
    world.settle()
    for machine, text in zip(pair, ("Has a cat.", "Has a dog."), strict=True):
        added = PROFILE.replace("Graz.\n", f"Graz.\n- {text}\n")
        machine.profile.write_text(f"{added}\n<!-- {machine.folder.name} -->\n")
    world.settle()
    text = laptop.profile.read_text()
    assert text == desktop.profile.read_text() == world.server.profile.read_text()
    assert all(text.count(part) == 1 for part in ("cat.", "dog.", "laptop", "desktop", "by hand"))


def test_joining_makes_a_backup_and_a_union_with_nothing_twice(world):
    laptop, server = world.machine("laptop"), world.server
    write_graph(server.graph, entity("Ada", "Both know this.", "Only the server."))
    write_graph(laptop.graph, entity("Ada", "Both know this.", "Only the laptop."))
    server.profile.write_text("- Likes tea.\n")
    laptop.profile.write_text("Likes tea.\n\nLikes jam.\n")
    world.join(laptop)
    world.settle()
    assert laptop.texts() == [
        *("Both know this.", "Likes jam.", "Likes tea.", "Only the laptop.", "Only the server.")
    ]
    assert len([*laptop.home.glob("before-sync-*.zip")]) == 1


def test_team_notes_conversations_and_withheld_text_stay(world, pair):
    laptop, desktop = pair
    laptop.clone()
    note(laptop, "Git carries this.", "team")
    laptop.profile.write_text(f"- The key is {KEY}\n- Harmless.\n")
    write_graph(laptop.graph, entity("Ada", f"key {KEY}", "Open."), relation("Ada", KEY, "has"))
    laptop.sync()
    desktop.sync()
    assert desktop.texts() == ["Harmless.", "Open."]
    assert [world.server.files_holding(text) for text in (KEY, "Git carries")] == [[], []]
    desktop.do("remember", "From the desktop.")
    desktop.sync()
    assert laptop.sync().agrees
    assert KEY in laptop.profile.read_text()


def test_notes_wait_for_their_clone_and_can_be_asked_for_by_name(world, pair):
    laptop, desktop = pair
    laptop.clone()
    key = note(laptop, "Deploy on Fridays.")
    world.settle()
    with desktop.open(project=desktop.folder / "user") as memory:
        assert [fact.ref for fact in memory.recall("deploy", project="shop").items] == [key]
        assert memory.recall("deploy").items == []
        memory.save_note(Draft("Title", "Written without a clone."), "shop")
    desktop.clone()
    assert [fact.ref for fact in desktop.do("recall", "deploy").items] == [key]
    world.settle()
    assert len([*desktop.vault.glob("*/*.md")]) == len([*laptop.vault.glob("*/*.md")]) == 2
    assert not [*desktop.home.glob("waiting/*/*/*.md")]


def test_a_note_of_no_project_on_the_server_is_found_everywhere(world, pair):
    key = note(world.server, "Said in the browser.", project=world.server.home)
    pair[0].clone()
    pair[0].sync()
    assert [fact.ref for fact in pair[0].do("recall", "browser").items] == [key]


def test_a_project_that_two_homes_know_by_different_first_keys_is_one(world, pair):
    laptop, desktop = pair
    git = ["git", "-C", laptop.project, "-c", "user.name=A", "-c", "user.email=a@example.org"]
    subprocess.run(["git", "init", "-q", laptop.project], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "First"], check=True)
    laptop.do("remember", "Uses pnpm.", target="project")
    subprocess.run([*git, "remote", "add", "origin", "git@example.org:us/shop.git"], check=True)
    laptop.do("recall", "pnpm")
    desktop.clone()
    desktop.do("remember", "Uses Vite.", target="project")
    for machine in (*pair, *pair):
        machine.sync()
    desktop.do("forget", "Uses pnpm.")
    for machine in (desktop, laptop):
        assert machine.sync().agrees
        assert machine.texts() == ["Uses Vite."]


def test_a_merge_of_projects_travels(world, pair):
    laptop, desktop = pair
    for name in ("old", "new"):
        with laptop.open(project=laptop.clone(name, f"git@example.org:us/{name}.git")) as memory:
            memory.remember(f"From {name}.", target="project")
    world.settle()
    with laptop.open() as memory:
        memory.projects.merge("old", "new")
    world.settle()
    with desktop.open() as memory:
        assert [(known.name, known.facts) for known in memory.projects.all()] == [("new", 2)]


@pytest.mark.parametrize("where", [{}, {"about": "Mara"}, "note"])
def test_two_revisions_both_stay_until_one_machine_settles_it(world, pair, where):
    laptop, desktop = pair
    if where == "note":
        ref = note(laptop, "Lives in Graz.", "user")
    else:
        ref = laptop.do("remember", "Lives in Graz.", **where).ref
    world.settle()
    laptop.do("revise", laptop.do("revise", ref, "Lives in Wien.").ref, "Lives in Vienna.")
    desktop.do("revise", ref, "Lives in Linz.")
    world.settle()
    for machine in (*pair, world.server):
        with machine.open() as memory:
            (found,) = memory.review.queue().conflicts
        assert {found.older.text, found.newer.text} == {"Lives in Vienna.", "Lives in Linz."}
        assert machine.texts() == ["Lives in Linz.", "Lives in Vienna."]
    assert laptop.counts().conflicts == 1
    if where:
        desktop.do("forget", found.older.ref)
    else:
        assert desktop.run("review", "--keep-both", found.older.ref).returncode == 0
    assert desktop.counts().conflicts == 0
    world.settle()
    assert laptop.counts().conflicts == 0


def test_two_hand_edits_of_one_note_become_two_notes(world, pair):
    key = note(pair[0], "Lives in Graz.", "user")
    world.settle()
    for machine, city in zip(pair, ("Linz", "Vienna"), strict=True):
        path = machine.folder / f"user/.ecc/memory/notes/{key}.md"
        path.write_text(path.read_text().replace("Graz", city))
    world.settle()
    assert pair[0].texts() == ["Lives in Linz.", "Lives in Vienna."]
    assert [machine.counts().conflicts for machine in pair] == [1, 1]


@pytest.mark.parametrize("remover", [0, 1])
def test_a_revision_beats_a_removal_whoever_is_first(world, pair, remover):
    pair[0].do("remember", "Lives in Graz.", about="Mara", type="person")
    world.settle()
    with pair[remover].open() as memory:
        memory.graph.delete_entities(["Mara"])
    pair[1 - remover].do("revise", "Graz", "Lives in Linz.")
    world.settle()
    assert {row[3:] for row in pair[0].content()} == {
        ("Mara", "person"),
        ("Mara", "Lives in Linz."),
    }
    assert pair[0].counts().conflicts == 0


def many(world, pair):
    laptop = pair[0]
    laptop.profile.write_text("".join(f"- Block {n}.\n" for n in range(6)))
    write_graph(laptop.graph, *(entity(f"E{n}", f"Fact {n}.") for n in range(5)))
    world.settle()
    return pair


def test_ten_outside_removals_travel(world, pair):
    laptop, desktop = many(world, pair)
    laptop.profile.write_text("- Block 0.\n")
    laptop.graph.write_text("")
    world.settle()
    assert desktop.texts() == ["Block 0."]


@pytest.mark.parametrize("ending", ["accept", "undo", "put back"])
def test_more_are_held_while_all_else_travels(world, pair, ending):
    laptop, desktop = many(world, pair)
    everything, graph = desktop.texts(), laptop.graph.read_bytes()
    laptop.profile.write_text("")
    laptop.graph.write_text("")
    assert laptop.counts().held == 11
    changes = [entry.change.id for entry in laptop.do("history", limit=2)]
    laptop.do("remember", "From the laptop.", target="user")
    desktop.do("remember", "From the desktop.", target="user")
    desktop.sync()
    assert not laptop.sync().agrees
    desktop.sync()
    new = ["From the desktop.", "From the laptop."]
    assert (laptop.texts(), desktop.texts()) == (new, sorted(everything + new))
    assert "11 items" in laptop.do("start_session").notices[0]
    assert json.loads(laptop.run("sync", "status", "--json").stdout)["held"] == 11
    if ending == "accept":
        laptop.sync(accept_removals=True)
    elif ending == "undo":
        for change in changes:
            laptop.do("undo", change)
    else:
        laptop.graph.write_bytes(graph)
        laptop.profile.write_bytes(desktop.profile.read_bytes())
    world.settle()
    assert desktop.texts() == (new if ending == "accept" else sorted(everything + new))
    assert laptop.do("start_session").notices == []


def test_removals_by_a_tool_are_never_held(world, pair):
    laptop, desktop = many(world, pair)
    for text in laptop.texts():
        laptop.do("forget", text)
    world.settle()
    assert desktop.texts() == []


@pytest.mark.parametrize("gone", ["project/.ecc", "project", "user/.ecc"])
def test_a_missing_vault_or_an_empty_clone_removes_nothing(world, pair, gone):
    laptop, desktop = pair
    laptop.clone()
    note(laptop, "Of the project.")
    note(laptop, "Of the user.", "user")
    world.settle()
    with laptop.open(project=laptop.clone("second")) as memory:
        memory.recall("project")
    shutil.rmtree(laptop.folder / gone)
    laptop.do("recall", "project")
    world.settle()
    assert laptop.texts() == desktop.texts() == ["Of the project.", "Of the user."]


def test_the_past_is_by_when_a_change_was_made_and_not_when_it_came(world, pair):
    laptop, desktop = pair
    laptop.do("remember", "Tea came first.")
    moment = datetime.now(UTC)
    desktop.do("remember", "Tea came later.")
    world.settle()
    assert [f.text for f in desktop.do("recall", "tea", as_of=moment).items] == ["Tea came first."]


def test_a_change_too_large_for_one_request_arrives_in_parts(world, pair):
    laptop, desktop = pair
    write_graph(laptop.graph, *(entity(f"E{n}", f"{n} " + "word " * 400) for n in range(400)))
    world.settle()
    assert len(desktop.texts()) == 400
    assert max(size for _, size in world.requests) < 1_000_000


def test_a_round_with_nothing_to_do_is_one_small_request(world, pair):
    many(world, pair)
    world.requests.clear()
    pair[0].sync()
    assert [(step, size < 100) for step, size in world.requests] == [("states", True)]


def test_a_second_home_keeps_its_empty_sections_at_joining(world):
    for name, text in (("laptop", PROFILE), ("desktop", "- Likes jam.\n\n## Books\n")):
        (machine := world.machine(name)).profile.write_text(text)
        world.join(machine)
    world.settle()
    assert all(part in world.server.profile.read_text() for part in ("## Later", "## Books", "jam"))


def test_removals_from_the_servers_own_files_are_held_and_told(world, pair):
    laptop, _ = many(world, pair)
    world.server.profile.write_text("")
    world.server.graph.write_text("")
    assert "The server holds back" in laptop.sync().obstacles[0]
    assert len(laptop.texts()) == 11
    assert world.server.run("sync", "now", "--accept-removals").returncode == 0
    world.settle()
    assert laptop.texts() == []
