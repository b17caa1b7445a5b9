"""A person at the dashboard and at the consent page."""

import io
import re
import zipfile

import pytest

from merkwerk.spaces import operator
from support.clients import TOKEN, free_port, run, serving
from support.oauth import Connector, SdkClient, consent
from support.spaces import Visitor, signed_in


@pytest.fixture
def served(team):
    port = free_port()
    with serving(port=port, MERKWERK_PUBLIC_URL=f"http://127.0.0.1:{port}") as server:
        yield server


def through_oauth(served, token, path="/mcp"):
    return SdkClient(served.http, served.base + path, owner_token=token).connected()


def texts(client, query):
    return [item["text"] for item in client.call("recall", query=query)["items"]]


def add(browser, text, csrf=None):
    return browser.post("/profile/add", data={"csrf": csrf or browser.csrf, "text": text})


def test_two_people_complete_oauth_and_each_gets_their_own_memory(team, served):
    tokens = team.tokens
    with through_oauth(served, tokens["anna"]) as anna, through_oauth(served, tokens["ben"]) as ben:
        anna.call("remember", text="The kiln is fired on Tuesdays.")
        ben.call("remember", text="The kiln is rented.")
        assert texts(anna, "kiln") == ["The kiln is fired on Tuesdays."]
        assert texts(ben, "kiln") == ["The kiln is rented."]
    with through_oauth(served, tokens["anna"], "/spaces/team/mcp") as bound:
        bound.call("remember", text="The kiln is shared.")
    assert team.home.tokens.named("anna/quill-2").spaces == {"team"}
    (item,) = Visitor(served, tokens["cleo"]).call("recall", query="kiln")["items"]
    assert item["by"] == "anna/quill-2"
    assert Visitor(served, TOKEN).texts("kiln") == []


def test_a_grant_reaches_the_spaces_that_were_chosen(team, served):
    Visitor(served, team.tokens["anna"]).call("remember", text="The kiln is mine.")
    connector = Connector(served.http)
    granted = connector.connect(owner_token=team.tokens["anna"], spaces="team")["access_token"]
    assert Visitor(served, granted).texts("kiln") == []
    refused = consent(served.http, connector.url(), owner_token=team.tokens["dan"], spaces="team")
    assert refused.status_code == 400


def test_the_token_of_an_assistant_signs_nobody_in(team, served):
    token = team.token("anna")
    assert served.http.post("/sign-in", data={"token": token}).status_code == 401
    assert consent(served.http, Connector(served.http).url(), owner_token=token).status_code == 403


@pytest.mark.parametrize("command", ["reset", "remove"])
def test_a_new_token_or_a_removal_signs_a_person_out(command, team, served):
    with signed_in(served, team.tokens["anna"]) as browser:
        assert run("person", command, "anna").returncode == 0
        assert browser.get("/profile").url.path == "/sign-in"


def test_a_form_writes_to_the_space_of_its_page(team, served):
    with signed_in(served, team.tokens["anna"]) as browser:
        page = browser.post("/switch", data={"csrf": browser.csrf, "space": "team"}).text
        of_the_team = re.search(r'name="csrf" value="(.*?)"', page)[1]
        add(browser, "The kiln is mine.")
        add(browser, "The kiln is shared.", of_the_team)
        team.home.people.unshare("team", "anna")
        assert add(browser, "The kiln is cold.", of_the_team).status_code == 403
        assert "shared" not in browser.get("/profile").text
    assert Visitor(served, team.tokens["anna"]).texts("kiln") == ["The kiln is mine."]
    assert Visitor(served, team.tokens["ben"]).texts("kiln") == ["The kiln is shared."]


def test_a_link_to_an_item_leads_into_its_space(team, served):
    anna = Visitor(served, team.tokens["anna"])
    shared = anna.call("remember", text="Is shared.", about="Kiln", space="team")["ref"]
    private = anna.call("remember", text="Is mine.", about="Kiln")["ref"]
    with signed_in(served, team.tokens["anna"]) as browser:
        assert "Is shared." in browser.get(f"/item/{shared}").text
        assert "Is mine." in browser.get(f"/item/{private}").text


def test_a_person_makes_and_revokes_only_their_own_tokens(team, served):
    team.token("owner", "bot")
    with signed_in(served, team.tokens["anna"]) as browser:
        form = {"csrf": browser.csrf, "name": "bot", "tools": "core", "spaces": "team"}
        secret = re.search(r"mwk_\w+", browser.post("/access/add", data=form).text)[0]
        assert "only shared spaces" in Visitor(served, secret).refusal("remember", text="Is hot.")
        assert browser.post("/access/add", data=form | {"spaces": "ben"}).status_code == 400
        browser.post("/access/revoke", data=form)
        assert browser.post("/access/revoke", data=form).status_code == 404
    assert (team.home.tokens.all("anna"), len(team.home.tokens.all())) == ([], 1)


def test_what_a_person_downloads_imports_again(team, served, tmp_path):
    anna = Visitor(served, team.tokens["anna"])
    anna.call("remember", text="The kiln is mine.", target="user")
    anna.call("forget", match=anna.call("remember", text="The kiln is cold.")["ref"])
    with signed_in(served, team.tokens["anna"]) as browser:
        data = browser.post("/access/export", data={"csrf": browser.csrf}).content
    zipfile.ZipFile(io.BytesIO(data)).extractall(folder := tmp_path / "export")
    assert "The kiln is cold." in (folder / "history.json").read_text()
    assert run("import", folder, "--space", "dan").returncode == 0
    assert Visitor(served, team.tokens["dan"]).texts("kiln") == ["The kiln is mine."]


def test_a_new_person_of_an_old_name_gets_nothing_of_the_former(team, served, home):
    Visitor(served, team.tokens["anna"]).call("remember", text="Is mine.", about="Kiln")
    operator.remove(team.home, "anna", is_shared=False, erase=True)
    anna = Visitor(served, operator.add_person(team.home, "anna"))
    assert (anna.texts("kiln"), anna.call("read_graph")["entities"]) == ([], [])
    served.stop()
    assert not [p for p in home.rglob("*") if p.is_file() and b"Is mine." in p.read_bytes()]


def test_a_person_is_forbidden_to_manage_people(team, served):
    with signed_in(served, team.tokens["anna"]) as browser:
        form = {"csrf": browser.csrf, "do": "add_person", "new_name": "eve"}
        assert browser.get("/people").status_code == 403
        assert browser.post("/people", data=form).status_code == 403
    assert not team.home.people.find("eve")
