import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

from merkwerk.memory import Memory
from support.clients import TOKEN, free_port, run, serving
from support.oauth import Connector


@pytest.fixture
def served():
    port = free_port()
    with serving(port=port, MERKWERK_PUBLIC_URL=f"http://127.0.0.1:{port}") as server:
        yield server


@pytest.fixture
def callback():
    """The client's own address, and the codes that reach it."""
    codes = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            codes.extend(p[5:] for p in self.path.partition("?")[2].split("&") if p[:5] == "code=")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"Back at the client")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/back", codes
        server.shutdown()


def test_a_double_click_makes_one_grant_which_the_view_shows(served, page, callback, check):
    address, codes = callback
    run("remember", "Allergic to walnuts", "--target", "user")
    run("remember", "Walnuts are in the cellar")
    connector = Connector(served.http, redirect_uris=[address])
    with page.context.browser.new_page(locale="de-AT") as german:
        german.goto(str(connector.url(redirect_uri=address)))
        check(german)
        german.locator("[name=name]").fill("Claude Desktop")
        german.get_by_label("Über dich").uncheck()
        german.locator("[name=owner_token]").fill(TOKEN)
        german.get_by_role("button", name="Erlauben").dblclick()
        expect(german.locator("body")).to_have_text("Back at the client")
    (code,) = set(codes)
    assert "access_token" in connector.redeem(code, redirect_uri=address)
    with Memory() as memory:
        assert [token.name for token in memory.home.tokens.all()] == ["claude-desktop"]
    page.goto("/preview?q=walnuts&as=claude-desktop")
    expect(page.locator("#seen")).to_contain_text("cellar")
    assert "Allergic" not in page.content()
