import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from merkwerk import Memory
from merkwerk.errors import BadInput, NotAllowed, NotFound, StorageError
from merkwerk.stores.notes.drafts import Draft


def git(folder, *arguments):
    options = ["-c", "user.name=T", "-c", "user.email=t@example.org"]
    command = ["git", *options, "-c", "protocol.file.allow=always", *map(str, arguments)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture
def repository(tmp_path):
    def make(name, remote=None):
        (folder := tmp_path / name).mkdir(parents=True)
        git(folder, "init")
        git(folder, "commit", "--allow-empty", "-m", name)
        if remote:
            git(folder, "remote", "add", "origin", remote)
        return folder

    return make


@pytest.fixture
def at():
    opened = []

    def open_at(folder, **options):
        opened.append(Memory(project=folder, **options))
        return opened[-1]

    yield open_at
    for memory in opened:
        memory.close()


@pytest.fixture
def two(repository, at):
    return at(repository("shop")), at(repository("blog"))


def texts(memory, query="package manager", **options):
    return [fact.text.removeprefix("- ") for fact in memory.recall(query, **options).items]


def keep(memory, text="The package manager is pnpm.", **options):
    return memory.remember(text, target="project", **options)


def names(memory):
    return [project.name for project in memory.projects.all()]


@pytest.mark.parametrize(
    "remote",
    [
        "git@example.org:team/shop.git",
        "example.org:team/shop",
        "ssh://git@example.org:2222/team/shop.git/",
        "https://ada:s3cr3t@word@Example.org/Team/shop",
    ],
)
def test_a_remote_is_the_same_however_it_is_written(repository, at, home, remote):
    keep(at(repository("one", remote)))
    other = at(repository("two", "https://example.org/team/shop.git"))
    assert texts(other) == ["The package manager is pnpm."]
    assert [(p.name, p.keys) for p in other.projects.all()] == [
        ("shop", ["remote:example.org/team/shop"])
    ]
    assert "s3cr3t" not in (home / "projects.json").read_text()
    assert "pnpm" in (home / "projects/shop/MEMORY.md").read_text()


def test_clones_and_worktrees_without_a_remote_are_one_project(repository, at, tmp_path):
    keep(at(first := repository("shop")))
    git(tmp_path, "clone", first, "clone")
    git(first, "worktree", "add", tmp_path / "tree")
    assert texts(at(tmp_path / "clone")) == texts(at(tmp_path / "tree")) == texts(at(first)) != []
    assert names(at(first)) == ["shop"]


def test_a_moved_folder_and_a_changed_remote_lose_nothing(repository, at, tmp_path):
    keep(at(folder := repository("shop", "git@example.org:a/shop")))
    folder = folder.rename(tmp_path / "moved")
    git(folder, "remote", "set-url", "origin", "git@example.net:b/store")
    assert texts(at(folder))
    assert texts(at(repository("fresh", "https://example.net/b/store")))
    assert names(at(folder)) == ["shop"]


def test_a_plain_folder_keeps_its_facts_when_it_moves_and_becomes_a_repository(at, tmp_path):
    (folder := tmp_path / "thesis").mkdir()
    keep(at(folder))
    folder = folder.rename(tmp_path / "book")
    assert texts(at(folder))
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "x")
    assert texts(at(folder))


def test_unrelated_folders_of_one_name_are_two_projects(repository, at):
    first, second = at(repository("a/api")), at(repository("b/API"))
    keep(first)
    assert (texts(second), names(second)) == ([], ["api", "API-2"])


def test_a_configured_name_joins_repositories_and_parts_a_clone(repository, at):
    folders = [repository(name, "git@example.org:a/template") for name in ("one", "two")]
    keep(at(folders[0]))
    assert texts(at(folders[1]))
    for folder in (folders[1], other := repository("three")):
        git(folder, "config", "merkwerk.project", "../Garten Haus")
    assert texts(at(folders[1])) == []
    keep(at(other), "The package manager is uv.")
    assert texts(at(folders[1])) == ["The package manager is uv."]
    assert names(at(other)) == ["Garten-Haus", "template"]


def test_a_fact_and_a_pin_show_only_in_their_project_unless_asked_for(two):
    shop, blog = two
    keep(shop)
    keep(shop, "Never push to main.", pinned=True)
    assert [(f.source, f.project) for f in shop.recall("manager").items] == [("memory", "shop")] * 2
    assert (texts(blog), blog.pinned(), blog.hints("Which package manager?")) == ([], [], [])
    assert blog.remember("The package manager is npm.").similar == []
    assert "The package manager is pnpm." in texts(blog, project="SHOP")
    assert "The package manager is pnpm." in texts(blog, project="*")


def test_the_same_text_in_two_places_has_two_refs(two):
    shop, blog = two
    done = [keep(shop), keep(blog), shop.remember("The package manager is pnpm.")]
    assert len({each.ref for each in done}) == 3


def test_a_submodule_sees_its_own_fact_before_the_one_around_it(repository, at):
    outer = repository("shop")
    git(outer, "submodule", "add", repository("lib"), "vendor/lib")
    keep(inner := at(outer / "vendor/lib"), "The package manager is cargo.")
    keep(at(outer))
    assert texts(inner) == ["The package manager is cargo.", "The package manager is pnpm."]
    assert texts(at(outer)) == ["The package manager is pnpm."]


def test_outside_a_project_and_for_an_unknown_one_nothing_is_stored(two, at, user):
    keep(two[0])
    for project, error in ((None, BadInput), ("shpo", NotFound)):
        with pytest.raises(error, match="shop"):
            keep(at(user), project=project)
    with pytest.raises(BadInput, match="one project"):
        keep(two[0], project="*")
    assert len(two[0].history()) == 1


@pytest.mark.parametrize("about", [None, "Tooling"])
def test_a_global_fact_keeps_where_it_was_said(two, at, home, about):
    shop, blog = two
    said = shop.remember("This repo uses pnpm as its package manager.", about=about)
    blog.remember("This repo uses yarn as its package manager.", about=about)
    blog.undo(blog.forget(said.ref).change)
    for memory in two:
        memory.close()
    for path in home.glob("index.db*"):
        path.unlink()
    shop, blog = at(shop.caller.project), at(blog.caller.project)
    found = [(f.said_in, f.newer, "pnpm" in f.text) for f in shop.recall("package manager").items]
    assert found == [(None, None, True), ("blog", None, False)]
    hinted = blog.hints("Which package manager does this repo use?")
    assert ["yarn" in fact.text for fact in hinted] == [True]


def test_no_project_out_of_reach_is_named(two):
    shop, blog = two
    ref = keep(shop).ref
    shop.remember("Builds are slow.")
    for caller in (
        replace(blog.caller, reach=frozenset()),
        replace(blog.caller, audience="shared"),
    ):
        narrow = Memory.of(blog.home, caller)
        assert [fact.said_in for fact in narrow.recall("builds").items] == [None]
        with pytest.raises((NotFound, NotAllowed)) as refusal:
            narrow.recall("x", project="nothing")
        assert "shop" not in str(refusal.value)
        with pytest.raises(NotFound):
            narrow.forget(ref)


def test_what_was_stored_by_name_can_be_revised_and_undone_from_there(two):
    shop, blog = two
    keep(shop, "Deploy on Fridays.")
    done = blog.revise(keep(blog, project="shop").ref, "The package manager is bun.")
    assert texts(shop) == ["The package manager is bun."]
    blog.undo(done.change)
    assert texts(shop) == ["The package manager is pnpm."]


def test_a_rename_takes_the_file_along_and_other_processes_follow(two, home):
    shop, blog = two
    ref = keep(shop).ref
    for bad in ("blog", "../x", "all", "CON", ""):
        with pytest.raises(BadInput):
            blog.projects.rename("shop", bad)
    blog.projects.rename("shop", "Laden")
    assert [(f.ref, f.project) for f in shop.recall("pnpm").items] == [(ref, "Laden")]
    assert ([p.name for p in (home / "projects").iterdir()], shop.notices()) == (["Laden"], [])


def test_a_merge_keeps_facts_pins_authors_comments_and_grants(two, at, home):
    shop, blog = two
    keep(at(shop.caller.project, client="codex"))
    keep(shop, "Never push to main.", pinned=True)
    keep(blog, "Posts are Markdown.")
    shop.remember("Builds are slow.")
    with (home / "projects/shop/MEMORY.md").open("a") as file:
        file.write("\n<!-- ask Ada -->\n")
    granted = frozenset(p.id for p in blog.projects.all() if p.name == "shop")
    blog.projects.merge("shop", "blog")
    for memory in two:
        found = [(f.pinned, f.by, f.project) for f in memory.recall("pnpm").items]
        assert found == [(True, "python", "blog"), (False, "codex", "blog")]
        assert memory.recall("builds").items[-1].said_in is None
    assert (names(shop), shop.notices()) == (["blog"], [])
    assert "ask Ada" in (home / "projects/blog/MEMORY.md").read_text()
    outside = Memory.of(blog.home, replace(blog.caller, project=None, reach=granted))
    assert "Posts are Markdown." in texts(outside, "posts", project="blog")


def test_a_hand_edit_is_seen_and_a_purge_reaches_every_project(two, home):
    shop, blog = two
    keep(shop)
    (path := home / "projects/shop/MEMORY.md").write_text("- The package manager is zanzibar.\n")
    assert texts(shop) == ["The package manager is zanzibar."]
    assert (blog.purge("zanzibar").left, path.read_text(), texts(shop)) == ([], "", [])


@pytest.mark.parametrize(
    "damage", ["{", '[{"id": "1", "name": "x", "keys": [], "folders": [], "merged": []}]']
)
def test_a_damaged_list_is_told_and_a_lost_one_is_made_again(two, home, damage):
    shop, blog = two
    keep(shop)
    (home / "projects.json").write_text(damage)
    assert "projects.json" in blog.remember("Builds are slow.").notices[0]
    with pytest.raises(StorageError, match=r"projects\.json"):
        keep(blog)
    (home / "projects.json").unlink()
    assert texts(blog, project="shop") == texts(shop) == ["The package manager is pnpm."]
    assert {row["name"] for row in json.loads((home / "projects.json").read_text())} >= {"shop"}


def test_facts_stay_with_their_project_when_the_list_is_lost(repository, at, home):
    first, second = (repository(f"{n}/api", f"git@example.org:{n}/api") for n in "xy")
    keep(at(first))
    keep(at(second), "The package manager is uv.")
    (home / "projects.json").unlink()
    assert texts(at(second)) == ["The package manager is uv."]
    (home / "projects/api").rename(home / "projects/store")
    assert [(f.project, "pnpm" in f.text) for f in at(first).recall("manager").items] == [
        ("store", True)
    ]


def test_a_folder_of_facts_made_by_hand_can_be_merged(two, home):
    (path := home / "projects/old/MEMORY.md").parent.mkdir(parents=True)
    path.write_text("- The package manager is bun.\n")
    two[0].projects.merge("old", "shop")
    assert (texts(two[0]), names(two[0])) == (["The package manager is bun."], ["shop"])


def test_a_repository_does_not_inherit_from_a_deleted_folder(repository, at, tmp_path):
    (folder := tmp_path / "work").mkdir()
    keep(at(folder))
    shutil.rmtree(folder)
    assert texts(at(repository("work", "git@example.org:a/blog"))) == []


def test_this_repo_keeps_its_meaning(two):
    shop, blog = two
    ref = shop.remember("In this repo never push to main.", pinned=True).ref
    assert "another project" in blog.remember("In this repo never push to main.").notices[-1]
    blog.revise(ref, "In this repo never push to trunk.")
    assert [len(memory.pinned(unasked=True)) for memory in two] == [1, 0]
    assert [fact.said_in for fact in blog.pinned()] == ["shop"]


@pytest.mark.parametrize("others", [60, 130])
def test_what_is_said_of_other_repos_does_not_crowd_out_this_one(two, others):
    shop, blog = two
    own = shop.remember("Tests are run with pytest.").ref
    for number in range(others):
        blog.remember(f"In this repo the tests are run with make suite{number}.")
    assert shop.recall("How are tests run in this repo?").items[0].ref == own


def test_plain_questions_may_name_this_project_and_resume_no_other(two):
    shop, blog = two
    shop.remember("Builds are slow.")
    assert texts(shop, "What did we do in this project today?") == ["Builds are slow."]
    assert blog.recall("Where did we leave off?").weak


def test_an_outdated_pin_names_the_newer_fact_and_hands_its_pin_on(two):
    shop = two[0]
    old = shop.remember("The staging port is 8080.", pinned=True)
    new = shop.remember("The staging port is 9090.")
    assert shop.recall("staging port").items[0].newer == new.ref
    shop.remember("The staging port is 9090.", replaces=old.ref)
    assert [fact.ref for fact in shop.pinned()] == [new.ref]


def test_a_folder_cannot_claim_the_project_of_a_repository(repository, at, tmp_path):
    keep(at(repository("shop", "git@example.org:a/shop")))
    (marker := tmp_path / "download/.ecc/memory/.project").parent.mkdir(parents=True)
    marker.write_text("remote:example.org/a/shop\n")
    assert texts(at(tmp_path / "download")) == []


def test_another_repository_in_the_same_folder_is_another_project(repository, at):
    keep(at(folder := repository("work", "git@example.org:a/shop")))
    shutil.rmtree(folder)
    assert texts(at(repository("work", "git@example.org:a/blog"))) == []


@pytest.mark.parametrize("old", [{}, {"about": "Ada"}, {"target": "user"}, {"target": "project"}])
@pytest.mark.parametrize("new", [{}, {"about": "Ada"}, {"target": "project"}])
def test_replaces_is_one_change_across_stores(two, old, new):
    shop = two[0]
    ref = shop.remember("Lives in Bonn.", **old).ref
    done = shop.remember("Lives in Kiel.", replaces=ref, **new)
    assert texts(shop, "lives") == ["Lives in Kiel."]
    with pytest.raises(NotFound, match="Nothing was stored"):
        shop.remember("Lives in Ulm.", replaces=ref, **new)
    shop.undo(done.change)
    assert texts(shop, "lives") == ["Lives in Bonn."]


def test_replacing_by_a_known_fact_retires_the_old_one_but_never_itself(two):
    shop = two[0]
    old, new = shop.remember("Lives in Bonn.", about="Ada"), shop.remember("Lives in Kiel.")
    assert shop.remember("Lives in Kiel.", replaces=new.ref).change is None
    assert shop.remember("Lives in Kiel.", replaces=old.ref).change
    assert texts(shop, "lives") == ["Lives in Kiel."]


def test_a_new_entity_takes_its_type_and_a_short_form_is_offered_the_long_one(two):
    shop = two[0]
    shop.remember("Plays cello.", about="Lena Hoffmann", type="person")
    assert "stays" in shop.remember("Tall.", about="Lena Hoffmann", type="dog").notices[0]
    offer = shop.remember("Likes tea.", about="Lena H.").notices[0]
    assert 'If you meant "Lena Hoffmann"' in offer
    assert texts(shop, "", kind="person")


@pytest.mark.parametrize("text", ["## Pinned\n", "## Pinned\n\n## Notes\n\n- Old.\n"])
def test_a_pin_goes_under_the_heading_that_its_project_has(two, home, text):
    keep(shop := two[0])
    (path := home / "projects/shop/MEMORY.md").write_text(text)
    keep(shop, "Never push to main.", pinned=True)
    assert path.read_text().count("## Pinned") == 1
    assert [fact.text for fact in shop.pinned()] == ["Never push to main."]


def test_a_pin_stays_when_it_moves_to_a_file_that_has_the_same_fact(two):
    keep(shop := two[0], "Never push to main.")
    pin = shop.remember("Never push to main.", pinned=True)
    (ref,) = shop.profile.move(pin.ref, "shop").done
    assert [(fact.ref, fact.project) for fact in shop.pinned()] == [(ref, "shop")]


def test_a_revised_user_note_keeps_where_it_was_said(two):
    shop, blog = two
    saved = shop.notes.save(Draft("Tooling", "This repo uses pnpm.", scope="user"))
    revised = shop.revise(saved.note.id, "This repo uses yarn.")
    assert [fact.said_in for fact in blog.recall("yarn").items] == ["shop"]
    assert blog.fetch(revised.ref).said_in == "shop"
    blog.notes.edit(revised.ref, "", "", Draft("Tooling", "This repo uses bun."))
    assert [fact.said_in for fact in blog.recall("bun").items] == ["shop"]


def test_a_list_that_is_deleted_right_after_the_first_recall_is_made_again(repository, at, home):
    shop = at(repository("shop"))
    shop.recall("tea")
    (home / "projects.json").unlink()
    shop.recall("tea")
    assert [row["name"] for row in json.loads((home / "projects.json").read_text())] == ["shop"]
