"""Every version opens the homes of all earlier ones. Mend the code, never an archive."""

import json
import time
import zipfile
from pathlib import Path

import pytest

from merkwerk import Memory
from merkwerk.access.grants import Grants

ARCHIVES = sorted(Path(__file__).with_name("samples").glob("home-*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def facts(request, tmp_path, monkeypatch):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(tmp_path)
    monkeypatch.setenv("ECC_MEMORY_USER_ROOT", str(tmp_path / "home/user-notes"))
    return json.loads((tmp_path / "facts.json").read_bytes())


@pytest.fixture
def memory(facts, tmp_path):
    with Memory(tmp_path / "home", client="assistant", project=tmp_path / "home") as opened:
        yield opened


def observations(memory):
    return {e["name"]: e["observations"] for e in memory.graph.read_graph().as_json()["entities"]}


def test_there_is_a_frozen_home():
    assert ARCHIVES


def test_every_store_has_its_content(memory, facts):
    assert observations(memory) == {
        "Jörg": ["Plays the cello", "Repairs accordions"],
        "Radwerk": [],
    }
    assert memory.graph.read_graph().as_json()["relations"] == [
        {"from": "Jörg", "to": "Radwerk", "relationType": "runs"}
    ]
    assert "Lebt in Lübeck." in memory.user_profile()
    assert [fact.text for fact in memory.pinned()] == ["Allergic to hazelnuts."]
    for scope, note in facts["notes"].items():
        assert memory.fetch(note).text.strip() == f"Body for {scope}."
    assert "Plays the cello" in [fact.text for fact in memory.recall("cello").items]
    assert "tandem" in memory.search_conversations("tandem")[0].text


@pytest.mark.parametrize("database", ["kept", "deleted"])
def test_the_pending_change_reaches_the_file(facts, tmp_path, database):
    home = tmp_path / "home"
    assert b"accordions" not in (home / "memory.jsonl").read_bytes()
    if database == "deleted":
        for path in home.glob("*.db"):
            path.unlink()
    with Memory(home) as memory:
        assert "Repairs accordions" in observations(memory)["Jörg"]
    assert (home / "memory.jsonl").read_bytes().count(b"accordions") == 1


def test_history_is_kept_and_opening_adds_nothing(memory, facts):
    memory.update_index()
    changes = [entry.change for entry in memory.history()]
    assert changes[0].id == facts["changes"]["pending"]
    assert {change.id for change in changes} > set(facts["changes"].values())
    assert {change.by for change in changes} == {"assistant"}


def test_old_changes_can_be_undone(memory, facts):
    for change in facts["changes"].values():
        memory.undo(change)
    assert observations(memory)["Jörg"] == ["Plays the cello", "Owns a canoe"]
    texts = [fact.text for fact in memory.recall("weekly review").items]
    assert "The weekly review is on Monday." in texts
    assert "The weekly review is on Friday." not in texts


def test_the_token_keeps_its_rights(memory, facts):
    token = memory.home.tokens.verify(facts["token"])
    assert (token.name, token.toolsets, token.read_only) == ("phone", {"core"}, True)


def test_the_grant_can_be_refreshed(memory, facts, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: facts["made"])  # a grant ends after 90 days
        grants = Grants(memory.home.tokens)
        issued = grants.rotate(facts["refresh"])
        assert grants.of_access_token(issued.access).client == "web-client"


def test_the_session_keeps_its_profile(memory, facts):
    user = memory.start_session(facts["session"]).user
    assert "Prefers short answers." in user
    assert "Lübeck" not in user


def test_what_was_reviewed_stays_reviewed(memory, facts):
    queue = memory.review.queue()
    assert "Repairs accordions" in [card.fact.text for card in queue.cards]
    assert memory.fetch(facts["reviewed"]).text == "The shop closes at six."
    assert "The shop closes at six." not in [card.fact.text for card in queue.cards]
