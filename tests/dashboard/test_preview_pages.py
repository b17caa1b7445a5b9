import pytest
from playwright.sync_api import expect

from merkwerk.access.tokens import Token
from merkwerk.memory import Memory
from support.clients import over_http
from support.graphs import entity, relation


@pytest.fixture
def tokens(home):
    with Memory() as memory:
        yield memory.home.tokens


def test_the_reply_is_that_of_the_tool_with_reasons(client, served, page, check):
    client.call("remember", text="Kayak <img src=x onerror=alert(1)> is red")
    client.call("remember", text="The kayak club meets at the old boathouse by the weir in summer")
    page.goto("/preview")
    page.get_by_label("Question").fill("kayak")
    page.get_by_label("Budget").fill("50")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#seen")).to_contain_text("words of the question: kayak")
    expect(page.locator("#left-out")).to_contain_text("did not fit")
    expect(page.locator("main img")).to_have_count(0)
    with over_http(served.url) as owner:
        sent = owner.result("recall", query="kayak", budget=50).content[0].text
    assert page.locator("details pre").text_content() == sent
    check(page)


def test_a_shared_token_does_not_see_the_profile(client, tokens, page):
    client.call("remember", text="Allergic to walnuts", target="user")
    tokens.add(Token("family", audience="shared"))
    page.goto("/preview?q=walnuts")
    expect(page.locator("#seen")).to_contain_text("Allergic")
    page.get_by_label("Asked by").select_option("family")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#seen")).to_contain_text("stays hidden")
    assert "Allergic" not in page.content()


def test_a_private_token_without_the_profile_is_not_called_shared(client, tokens, page):
    client.call("remember", text="The walnuts are in the cellar")
    tokens.add(Token("narrow", stores=frozenset({"memory"})))
    page.goto("/preview?q=walnuts&as=narrow")
    expect(page.locator("#seen")).to_contain_text("cellar")
    expect(page.locator("#seen")).not_to_contain_text("Others may read along")


def test_a_token_that_cannot_recall_says_why(tokens, page):
    tokens.add(Token("narrow", frozenset({"graph"})))
    tokens.add(Token("old", expires="2020-01-01T00:00:00.000Z"))
    for name, why in {"narrow": "not include recall", "old": "expired", "x": "no longer"}.items():
        page.goto(f"/preview?q=tea&as={name}")
        expect(page.locator("main .warning")).to_contain_text(why)
        expect(page.locator("#seen")).to_have_count(0)


def test_a_fact_reached_by_a_relation_says_so(client, page):
    people = [entity("Mira", "Plays the cello."), entity("Nordwerk", "Has its office in Kiel.")]
    client.call("create_entities", entities=people)
    client.call("create_relations", relations=[relation("Mira", "Nordwerk", "works at")])
    page.goto("/preview?q=Where is the office that Mira works at?")
    reason = page.locator("li", has_text="in Kiel").locator(".preview-why")
    expect(reason).to_contain_text("Mira → works at → Nordwerk")
