"""The operator's commands, where spaces meet backup, restore, export, purge and doctor."""

import json
import shutil
import subprocess

import pytest

from merkwerk import MerkwerkError, Spaces
from support.clients import run


def ok(*args, **settings):
    done = run(*args, **settings)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout


def texts(space, **settings):
    found = json.loads(ok("recall", "kiln", "--space", space, "--json", **settings))
    return [item["text"] for item in found["items"]]


@pytest.fixture
def filled(team):
    for space in ("owner", "anna", "team"):
        ok("remember", f"The kiln of {space} is hot.", "--space", space)


def test_people_spaces_and_tokens_are_added_listed_and_removed(home):
    assert set(json.loads(ok("person", "add", "anna", "--json"))) == {"name", "token"}
    ok("space", "add", "Team Nord")
    ok("space", "share", "Team Nord", "anna", "--read-only")
    ok("token", "add", "bot", "--person", "anna", "--spaces", "Team Nord")
    assert "Team Nord (read-only)" in ok("person", "list")
    assert json.loads(ok("token", "list", "--person", "anna", "--json"))[0]["spaces"] == [
        "Team Nord"
    ]
    assert json.loads(ok("token", "list", "--json")) == []
    assert "exists" in run("person", "add", "Team Nord").stderr
    assert "no person" in run("token", "add", "bot", "--person", "ben").stderr
    ok("person", "remove", "anna")
    assert json.loads(ok("space", "list", "--json"))[0]["members"] == []
    assert [path.name for path in home.glob("spaces/.removed/*/*")] == ["anna"]


def test_a_space_shares_nothing_outside_its_folder(team, home, user, tmp_path):
    subprocess.run(["git", "init", "-q", str(home)], check=True)
    outside = {name: str(tmp_path / name) for name in ("MEMORY_FILE_PATH", "ECC_MEMORY_USER_ROOT")}
    outside["ECC_MEMORY_PROJECT_ROOT"] = str(tmp_path / "vault")
    ok("remember", "Has a kiln.", "--about", "Anna", "--space", "anna", **outside)
    for scope in ("project", "team", "user"):
        note = "--title", "Kiln", "--stdin", "--scope", scope
        ok("notes", "save", *note, "--space", "anna", stdin=f"A kiln for {scope}.", **outside)
    holders = [p for p in tmp_path.rglob("*") if p.is_file() and b"kiln" in p.read_bytes()]
    assert len(holders) >= 4
    assert all(path.is_relative_to(home / "spaces/anna") for path in holders)


def test_a_ref_that_names_its_space_needs_no_flag(team):
    done = json.loads(ok("remember", "The kiln is hot.", "--space", "team", "--json"))
    assert "another space" in run("forget", f"team:{done['ref']}", "--space", "anna").stderr
    ok("undo", f"team:{done['change']}")
    assert texts("team") == []


@pytest.mark.parametrize("is_used", [False, True])
def test_a_backup_brings_people_and_spaces_to_a_new_machine(is_used, filled, tmp_path):
    ok("backup", archive := tmp_path / "all.zip")
    other = {"MERKWERK_HOME": str(tmp_path / "other")}
    if is_used:
        ok("remember", "Just trying it out.", **other)
    ok("restore", archive, **other)
    for space in ("owner", "anna", "team"):
        assert texts(space, **other) == [f"The kiln of {space} is hot."]
    assert "cleo (read-only)" in ok("space", "list", **other)
    assert "kiln of anna" in ok("history", "--space", "anna", **other)
    ok("doctor", **other)


def test_a_restore_gives_nobody_the_memory_of_a_former_namesake(filled, tmp_path, home):
    ok("backup", archive := tmp_path / "all.zip")
    ok("person", "remove", "anna", "--erase")
    for name in ("anna", "emil"):
        ok("person", "add", name)
        ok("remember", "The kiln is new.", "--space", name)
    assert "set aside" in ok("restore", archive)
    assert "earlier space" in run("restore", archive, "--space", "anna").stderr
    assert texts("anna") == texts("emil") == ["The kiln is new."]
    ok("person", "remove", "anna")
    ok("person", "remove", "anna", "--erase")
    assert [*home.glob("spaces/.removed/*")] == []


@pytest.mark.parametrize("flags", [(), ("--space", "anna")], ids=["whole", "own"])
def test_one_space_is_restored_alone(flags, filled, home, tmp_path):
    ok("backup", archive := tmp_path / "a.zip", *flags)
    shutil.rmtree(home / "spaces/anna")
    assert "is gone" in run("doctor").stdout
    assert "anna" in run("backup", tmp_path / "later.zip").stderr
    ok("forget", "kiln", "--space", "team")
    ok("restore", archive, "--space", "anna")
    assert (texts("anna"), texts("team")) == (["The kiln of anna is hot."], [])


def test_the_backup_of_a_space_goes_into_no_other(filled, tmp_path):
    ok("backup", archive := tmp_path / "a.zip", "--space", "anna")
    assert "--space" in run("restore", archive).stderr
    assert "holds no space" in run("restore", archive, "--space", "team").stderr
    assert texts("owner") == ["The kiln of owner is hot."]


def test_an_export_holds_one_space_and_says_so(filled, tmp_path):
    assert "5 other spaces" in run("export", tmp_path / "own").stderr
    ok("export", tmp_path / "team", "--space", "team")
    for space, folder in (("owner", "own"), ("team", "team")):
        assert (tmp_path / folder / "memory/MEMORY.md").read_text().count("kiln") == 1
        assert space in (tmp_path / folder / "memory/MEMORY.md").read_text()


def test_a_purge_stays_in_its_space_unless_told(filled, home):
    done = run("purge", "kiln", "--yes")
    assert (done.returncode, "anna" in done.stdout, "--all-spaces" in done.stderr) == (
        0,
        False,
        True,
    )
    ok("purge", "kiln", "--yes", "--space", "team")
    assert (texts("team"), texts("anna")) == ([], ["The kiln of anna is hot."])
    ok("person", "remove", "anna")
    ok("purge", "kiln", "--yes", "--all-spaces")
    assert not [p for p in home.rglob("*") if p.is_file() and b"kiln" in p.read_bytes()]


def test_doctor_counts_the_problems_of_a_space_and_tells_them_when_asked(filled, home):
    (home / "spaces/anna/memory.jsonl").write_text("not a record\n")
    whole, own = run("doctor"), run("doctor", "--space", "anna")
    assert (whole.returncode, own.returncode) == (1, 1)
    assert "doctor --space anna" in whole.stdout
    assert ("wrong file" in whole.stdout, "wrong file" in own.stdout) == (False, True)


def test_any_string_names_a_space_of_the_library(tmp_path):
    names = ["", ".", "..", "../x", "CON", "a", "A", "x" * 300, "⛵", "a\0b", "\ud800", ".shared"]
    spaces = Spaces(folder := tmp_path / "app/users")
    for number, name in enumerate(names):
        with spaces.open(name) as memory:
            memory.remember(f"The kiln has the number {number}.")
    for number, name in enumerate(names):
        with spaces.open(name) as memory:
            found = [fact.text for fact in memory.recall("kiln").items]
        assert found == [f"The kiln has the number {number}."]
    assert spaces.names() == sorted(names)
    assert {path.parents[2] for path in tmp_path.rglob("MEMORY.md")} == {folder}
    for name in names:
        spaces.remove(name)
    assert (spaces.names(), [*tmp_path.rglob("MEMORY.md")]) == ([], [])
    with pytest.raises(MerkwerkError, match="no space"):
        spaces.remove("a")


def test_an_import_into_a_shared_space_leaves_out_what_is_personal(filled, tmp_path):
    ok("remember", "Fears the kiln.", "--target", "user", "--space", "anna")
    ok("export", tmp_path / "anna", "--space", "anna")
    said = ok("import", tmp_path / "anna", "--space", "team")
    assert "Skipped USER.md" in said
    assert sorted(texts("team")) == ["The kiln of anna is hot.", "The kiln of team is hot."]
    ok(*said.split("merkwerk ")[-1].split())
    assert texts("team") == ["The kiln of team is hot."]


def test_a_read_only_token_makes_the_owner_a_reader_and_says_so(team):
    assert "member" in run("token", "add", "bot", "--spaces", "team", "--read-only").stderr
    assert team.home.people.members("team")["owner"] is True
