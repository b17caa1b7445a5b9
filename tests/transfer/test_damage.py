"""What each of the three databases costs when it is lost, and that `restore` works over it."""

import pytest

from merkwerk import Draft, Memory
from merkwerk.access.tokens import Token
from merkwerk.transfer.backup import back_up, restore
from support.clients import over_stdio, run
from support.damage import damage
from support.recall import texts

TABLES = {"index.db": "items", "merkwerk.db": "changes", "access.db": "tokens"}


def lose(path, how):
    if how == "deleted":
        path.unlink()
    elif how == "emptied":
        path.write_bytes(b"")
    else:
        damage(path, TABLES[path.name] if how == "table" else None)


@pytest.fixture(params=["deleted", "emptied", "header", "table"])
def how(request):
    return request.param


@pytest.fixture
def secrets(home, tmp_path):
    """A used home and its backup. One of its two tokens was revoked since."""
    with Memory(client="assistant") as memory:
        memory.remember("The boat is blue.")
        memory.review.keep(memory.remember("Owns a boat.", about="Ada").ref)
        secrets = {name: memory.home.tokens.add(Token(name)) for name in ("kept", "revoked")}
        back_up(memory.home, tmp_path / "b.zip")
        memory.home.tokens.revoke("revoked")
    return secrets


def assert_whole(memory, secrets):
    assert [fact.by for fact in memory.recall("boat").items] == ["assistant"] * 2
    assert [entry.change.by for entry in memory.history()] == ["assistant"] * 2
    assert [card.fact.text for card in memory.review.queue().cards] == ["The boat is blue."]
    assert [name for name in secrets if memory.home.tokens.verify(secrets[name])] == ["kept"]
    assert (memory.notices(), memory.doctor().problems) == ([], [])


def test_a_lost_index_costs_nothing_else(home, secrets, how):
    lose(home / "index.db", how)
    with Memory() as memory:
        assert_whole(memory, secrets)


@pytest.mark.parametrize("name", ["merkwerk.db", "access.db"])
def test_a_loss_is_told_until_it_is_seen(home, secrets, name, how):
    lose(home / name, how)
    for _ in range(2):
        with Memory() as memory:
            memory.history()  # damage inside a table shows only when that is read
            recalled = memory.recall("boat")
            assert (len(recalled.items), name in " ".join(recalled.notices)) == (2, True)
            assert [name in problem.message for problem in memory.doctor().problems] == [True]
    with Memory() as memory:
        memory.review.see_losses()
        assert (memory.notices(), memory.doctor().problems) == ([], [])


@pytest.mark.parametrize("names", [*([name] for name in TABLES), TABLES], ids="+".join)
def test_restore_works_over_any_damage(home, secrets, names, how, tmp_path):
    for name in names:
        lose(home / name, how)
    with Memory() as memory:
        restore(memory.home, tmp_path / "b.zip")
        assert_whole(memory, secrets)


@pytest.mark.parametrize("how", ["deleted", "table"])
def test_a_running_server_follows_a_restore_over_damage(home, secrets, how, tmp_path):
    with over_stdio() as client:
        client.call("remember", text="The boat has sunk.")
        for name in TABLES:
            lose(home / name, how)
        assert run("restore", tmp_path / "b.zip").returncode == 0
        assert sorted(texts(client, "boat")) == ["Owns a boat.", "The boat is blue."]
    with Memory() as memory:
        assert_whole(memory, secrets)


def test_a_lost_journal_does_not_bring_the_last_token_back(home, secrets, tmp_path):
    with Memory() as memory:
        memory.home.tokens.revoke("kept")
    lose(home / "merkwerk.db", "deleted")
    with Memory() as memory:
        restore(memory.home, tmp_path / "b.zip")
        assert memory.home.tokens.all() == []


def test_a_backup_of_a_damaged_home_can_be_restored(home, secrets, tmp_path):
    damage(home / "merkwerk.db", "sessions")
    with Memory() as memory:
        back_up(memory.home, tmp_path / "later.zip")
        restore(memory.home, tmp_path / "later.zip")
        assert len(memory.recall("boat").items) == 2


def test_a_project_that_is_newer_than_the_backup_stays_known(secrets, tmp_path):
    (other := tmp_path / "other").mkdir()
    with Memory(project=other) as memory:
        memory.notes.save(Draft("Health", "Has xanthoquill.", scope="project"))
    with Memory() as memory:
        kept = restore(memory.home, tmp_path / "b.zip").kept_in
        assert memory.purge("xanthoquill").left == [f"{kept / 'merkwerk.db'} still holds the text."]
    assert not list(other.rglob("*.md"))
