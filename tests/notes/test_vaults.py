from pathlib import Path

import pytest

from support.clients import in_process
from support.notes import git, put, save, titles


def test_two_projects_never_see_each_others_notes(client, tmp_path):
    note = save(client, "First", "shared word")
    (tmp_path / "second").mkdir()
    with in_process(project=tmp_path / "second") as other:
        assert titles(other, "shared word") == []
        assert other.refusal("memory_read", id=note)


def test_only_team_notes_show_in_git_and_a_branch_switch_is_seen(client):
    git("init", "-b", "main")
    git("commit", "--allow-empty", "-m", "start")
    git("switch", "-c", "feature")
    save(client, "Private")
    team = save(client, "Team", scope="team")
    assert git("status", "--short", "-uall") == f"?? .ecc/memory/team/notes/{team}.md\n"
    git("add", ".")
    git("commit", "-m", "note")
    git("switch", "main")
    assert titles(client) == ["Private"]
    git("switch", "feature")
    assert titles(client) == ["Team", "Private"]


def test_worktrees_and_subfolders_share_the_project_vault(client, tmp_path):
    git("init")
    git("commit", "--allow-empty", "-m", "start")
    git("worktree", "add", str(tmp_path / "tree"))
    (tmp_path / "tree/sub").mkdir()
    with in_process(project=tmp_path / "tree/sub") as other:
        save(other, "From the worktree")
    assert titles(client) == ["From the worktree"]


def bare_worktrees(repository, *trees):
    git("init")
    git("commit", "--allow-empty", "-m", "start")
    git("clone", "--bare", ".", str(repository))
    for tree in trees:
        git("--git-dir", str(repository), "worktree", "add", str(tree))


@pytest.mark.parametrize("name", ["bare.git", ".bare", ".git"])
def test_a_note_outlasts_its_worktree_of_a_bare_repository(tmp_path, name):
    repository, one, two = (tmp_path / "all" / part for part in (name, "one", "two"))
    bare_worktrees(repository, one, two)
    if name == ".bare":
        (tmp_path / "all/.git").write_text("gitdir: ./.bare\n")
    with in_process(project=one) as client:
        save(client, "Shared")
    git("--git-dir", str(repository), "worktree", "remove", str(one))
    for folder in (two, repository if name == "bare.git" else repository.parent):
        with in_process(project=folder) as client:
            assert titles(client) == ["Shared"]


def test_notes_inside_a_worktree_of_a_bare_repository_are_found_from_all(tmp_path, monkeypatch):
    trees = [tmp_path / name for name in ("one", "two", "linking")]
    bare_worktrees(tmp_path / "bare.git", *trees)
    with monkeypatch.context() as patch:
        patch.setenv("ECC_MEMORY_PROJECT_ROOT", str(trees[0] / ".ecc/memory"))
        with in_process() as client:
            note = save(client, "Earlier")
    (trees[2] / ".ecc").symlink_to(trees[0] / ".ecc")
    for tree in trees[:2]:
        with in_process(project=tree) as client:
            assert titles(client) == ["Earlier"]
            assert client.call("memory_read", id=note)["memory"]["title"] == "Earlier"


def test_the_home_folder_is_no_project(user):
    with in_process(project=user) as client:
        assert "user" in client.refusal("memory_save", title="T", body="B")
        assert titles(client, "word") == titles(client) == []
    assert not (user / ".ecc").exists()


def test_the_roots_can_be_moved(monkeypatch):
    monkeypatch.setenv("ECC_MEMORY_PROJECT_ROOT", "p")
    monkeypatch.setenv("ECC_MEMORY_USER_ROOT", "~")
    with in_process(user_scope=True) as client:
        assert Path(f"p/team/notes/{save(client, scope='team')}.md").exists()
        assert Path(f"~/notes/{save(client, scope='user')}.md").exists()


def test_a_gitignore_may_have_crlf_but_must_ignore_everything(client):
    put(".gitignore", "*\r\n!.gitignore\r\n", scope="project")
    save(client)
    put(".gitignore", "*.tmp\n", scope="project")
    assert ".gitignore" in client.refusal("memory_save", title="Other", body="B")
    assert not client.call("memory_doctor")["ok"]


def test_symlinks_below_a_root_are_never_followed(client, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a.md").write_text("Outside")
    root = put("good.md", "Good").parent
    (root / "notes").symlink_to(tmp_path / "outside")
    (root / "b.md").symlink_to(tmp_path / "outside/a.md")
    found = client.call("memory_search")
    assert len(found["results"]) == 1
    assert found["diagnostics"]["skippedSymlinks"] == ["team:b.md", "team:notes"]
    assert "symlink" in client.refusal("memory_save", title="T", body="B", scope="team")


@pytest.mark.parametrize("link", [".ecc", ".ecc/memory/project"])
def test_a_root_that_leads_elsewhere_fails_the_call(client, tmp_path, link):
    (tmp_path / "outside").mkdir()
    Path(link).parent.mkdir(parents=True, exist_ok=True)
    Path(link).symlink_to(tmp_path / "outside")
    assert "MEMORY_SEARCH_FAILED" in client.refusal("memory_search")
    assert "symlink" in client.refusal("memory_save", title="T", body="B")
    assert not list((tmp_path / "outside").iterdir())
