"""What people can do in their private and shared spaces, over HTTP."""

import re

import pytest

from merkwerk.spaces import operator
from merkwerk.spaces.folders import handle_of
from support.clients import TOKEN, serving
from support.graphs import entity, names
from support.spaces import Visitor, listening


@pytest.fixture
def visit(team):
    with serving("--tools", "core,graph,notes,research") as served:
        yield lambda who, path="/mcp": Visitor(served, team.tokens.get(who, who), path)


def test_a_write_is_private_unless_it_names_a_space(team, visit):
    anna = visit(team.token("anna"))
    anna.call("remember", text="The boat is blue.")
    stored = anna.call("remember", text="The boat leaves at nine.", space="team")
    (item,) = visit("ben").call("recall", query="boat")["items"]
    assert (item["ref"], item["space"], item["by"]) == (stored["ref"], "team", "anna/claude")
    assert len(anna.texts("boat")) == 2
    assert visit("dan").texts("boat") == visit(TOKEN).texts("boat") == []


def test_only_who_has_a_shared_space_hears_of_spaces(visit):
    def takers(who):
        tools = visit(who).ask("tools/list")["result"]["tools"]
        return {t["name"] for t in tools if "space" in t["inputSchema"]["properties"]}

    assert takers("anna") == {"remember", "memory_save"}
    assert takers("dan") == takers(TOKEN) == set()


def test_refs_and_changes_of_a_shared_space_work_in_every_verb(team, visit):
    anna, ben = visit("anna"), visit("ben")
    ref = anna.call("remember", text="The boat is blue.", space="team")["ref"]
    assert ben.call("fetch", id=ref)["text"] == "The boat is blue."
    revised = ben.call("revise", match=ref, new_text="The boat is red.")
    assert "only its own" in anna.refusal("undo", change=revised["change"])
    forgotten = ben.call("forget", match=revised["ref"])
    assert anna.texts("boat") == []
    visit(team.token("ben")).call("undo", change=forgotten["change"])
    assert anna.texts("boat") == ["The boat is red."]


def test_a_note_of_a_shared_space_is_read_and_replaced_by_its_id(visit):
    anna, ben = visit("anna"), visit("ben")
    key = anna.call("memory_save", title="Ferry", body="At nine.", space="team")["memory"]["id"]
    assert ben.call("memory_read", id=key)["memory"]["id"] == key
    ben.call("memory_save", title="Ferry", body="At ten.", space="team", replaces=key)
    assert [text for text in anna.texts("ferry") if "nine" in text] == []


def test_replaces_across_spaces_is_refused(visit):
    anna = visit("anna")
    own = anna.call("remember", text="The boat is blue.")["ref"]
    shared = anna.call("remember", text="The ferry is red.", space="team")["ref"]
    assert "another space" in anna.refusal("remember", text="New.", replaces=shared)
    assert "another space" in anna.refusal("remember", text="New.", replaces=own, space="team")
    assert len(anna.texts("boat ferry new")) == 2


def test_a_reader_and_a_former_member_change_nothing(team, visit):
    ref = visit("anna").call("remember", text="The boat is blue.", space="team")["ref"]
    team.home.people.unshare("team", "ben")
    for who in ("cleo", "ben"):
        visit(who).refusal("remember", text="The boat is red.", space="team")
        visit(who).refusal("forget", match=ref)
    assert visit("anna").texts("boat") == visit("cleo").texts("boat") == ["The boat is blue."]
    assert visit("ben").texts("boat") == []


def test_a_shared_space_has_no_profile_of_a_user(visit):
    anna = visit("anna")
    assert "no USER.md" in anna.refusal("remember", text="Sails.", target="user", space="team")


def test_a_bound_connection_works_on_the_graph_of_its_space(visit):
    visit("anna", "/spaces/team/mcp").call("create_entities", entities=[entity("Ada", "Sails.")])
    assert names(visit("cleo", "/spaces/team/mcp").call("read_graph")) == ["Ada"]
    assert names(visit("anna").call("read_graph")) == []
    visit("anna").call("remember", text="Sails alone.")
    assert visit("anna", "/spaces/team/mcp").texts("sails") == ["Sails."]
    assert visit("anna", "/spaces/anna/mcp").texts("sails") == ["Sails alone."]


def test_a_space_out_of_reach_is_refused_like_one_that_is_not_there(team, visit):
    operator.add_space(team.home, "board")
    others = "board", "ben", "owner", "nowhere"
    replies = [visit("anna", f"/spaces/{name}/mcp").post({}) for name in others]
    assert {(reply.status_code, reply.text) for reply in replies} == {(404, replies[0].text)}
    assert len({visit("anna").refusal("remember", text="A.", space=n) for n in others}) == 1


def test_a_token_reaches_the_spaces_that_it_names(team, visit):
    team.home.people.share("team", "owner", read_only=False)
    visit("anna").call("remember", text="The boat is blue.")
    visit(TOKEN).call("remember", text="The boat is old.")
    visit("anna").call("remember", text="The boat is shared.", space="team")
    only = visit(team.token("anna", "bot", spaces=frozenset({"team"})))
    assert only.texts("boat") == ["The boat is shared."]
    assert "Send space" in only.refusal("remember", text="Where to?")
    only.refusal("forget", match="blue")
    assert visit(team.token("owner", "old")).texts("boat") == ["The boat is old."]
    assert len(visit(team.token("owner", spaces=frozenset({"owner", "team"}))).texts("boat")) == 2


@pytest.mark.parametrize("name", ["../x", "CON", "Team", "x" * 300, "⛵ Jörg: a/b"], ids=len)
def test_any_name_is_safe(name, team, visit, home):
    operator.add_space(team.home, name)
    team.home.people.share(name, "anna", read_only=False)
    ref = visit("anna").call("remember", text="The boat is blue.", space=name)["ref"]
    bound = visit("anna", f"/spaces/{handle_of(name)}/mcp")
    assert bound.call("fetch", id=ref)["metadata"]["space"] == name
    assert visit("ben").texts("boat") == []
    assert [p.parents[2] for p in home.parents[1].rglob("MEMORY.md")] == [home / "spaces"]


def test_a_shared_note_names_its_person_and_a_private_one_says_so(team, visit):
    anna, note = visit(team.token("anna")), {"title": "Boat", "body": "The boat is blue."}
    anna.call("memory_save", **note, space="team")
    assert visit("ben").call("recall", query="boat")["items"][0]["by"] == "anna.claude"
    assert "private" in anna.call("memory_save", **note, scope="team")["notice"]


def test_a_bound_connection_says_that_every_write_is_shared(visit):
    tools = visit("anna", "/spaces/team/mcp").ask("tools/list")["result"]["tools"]
    (remember,) = (tool for tool in tools if tool["name"] == "remember")
    assert "Every member" in remember["description"]
    assert "space" not in remember["inputSchema"]["properties"]


def test_a_member_undoes_a_loss_by_the_id_in_its_notice(visit, home):
    visit("anna").call("remember", text="The boat is blue.", space="team")
    (home / "spaces/team/memory/MEMORY.md").write_text("")
    notice = visit("ben").call("recall", query="boat")["notice"]
    change = re.search(r"merkwerk undo (\w+) --space team", notice)[1]
    assert "only read" in visit("cleo").refusal("undo", change=change)
    visit("ben").call("undo", change=change)
    assert visit("cleo").texts("boat") == ["The boat is blue."]


def test_a_stream_sends_nothing_after_an_unshare(team):
    with serving() as served:
        anna = Visitor(served, team.tokens["anna"], "/spaces/team/mcp")
        with listening(served, team.tokens["ben"], "/spaces/team/mcp") as lines:
            anna.call("create_entities", entities=[entity("Boat")])
            assert any("resources/updated" in line for line in lines)
            team.home.people.unshare("team", "ben")
            anna.call("create_entities", entities=[entity("Kiln")])
            assert not any("resources/updated" in line for line in lines)
