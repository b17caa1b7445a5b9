import pytest
from playwright.sync_api import expect

from merkwerk.access.tokens import Token
from merkwerk.memory import Memory
from support.clients import over_http


@pytest.fixture
def tokens(home):
    with Memory() as memory:
        yield memory.home.tokens


def test_add_and_revoke(tokens, page, check):
    page.goto("/access")
    page.get_by_label("Name of the assistant").fill("Kitchen Tablet")
    page.get_by_label("Notes", exact=True).uncheck()
    page.get_by_label("May only read").check()
    page.get_by_label("Valid for").select_option("30d")
    page.get_by_role("button", name="Create token").click()
    secret = page.get_by_label("The token for kitchen-tablet").input_value()
    token = tokens.verify(secret)
    assert token.read_only
    assert token.expires
    assert token.toolsets == {"core", "graph"}
    assert secret not in page.url
    check(page)
    page.goto("/access")
    assert secret not in page.content()
    page.locator("#tokens summary").click()
    page.get_by_role("button", name="Shut out kitchen-tablet").click()
    expect(page.get_by_text("No tokens yet")).to_be_visible()
    assert tokens.verify(secret) is None


def test_only_a_token_expires_and_a_grant_does_not(tokens, page, check):
    past = "2020-01-01T00:00:00.000Z"
    tokens.add(Token("grant", expires=past, client="<img src=x onerror=alert(1)>"))
    tokens.add(Token("old", expires=past))
    page.goto("/access")
    grant, old = page.locator("#tokens li").all()
    expect(old).to_contain_text("Expired")
    expect(grant).to_contain_text("<img src=x")
    expect(grant).not_to_contain_text("Expired")
    check(page)


def test_clients_are_the_assistants_in_history(client, page):
    client.call("remember", text="Grows tomatoes")
    with Memory(client="cli") as memory:
        memory.remember("Owns a kayak")
    page.goto("/access")
    expect(page.locator("#clients a")).to_have_text(["tester"])


def test_what_is_unticked_is_closed_to_recall(client, served, page):
    client.call("remember", text="Paddles a kayak", about="Ada")
    client.call("memory_save", title="Kayak", body="The kayak needs wax.")
    client.call("remember", text="The kayak is red")
    page.goto("/access")
    page.get_by_label("Name of the assistant").fill("narrow")
    for label in ("Notes", "People and things"):
        page.get_by_label(label, exact=True).uncheck()
    page.get_by_role("button", name="Create token").click()
    with over_http(served.url, page.get_by_label("The token for").input_value()) as narrow:
        found = narrow.call("recall", query="kayak")["items"]
    assert [item["text"] for item in found] == ["The kayak is red"]
    expect(page.locator("#tokens")).to_contain_text("pinned · Past conversations")
