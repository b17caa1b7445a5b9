"""Every route there is, tried without the right credentials."""

import contextlib
import re

from starlette.routing import Mount
from starlette.testclient import TestClient

from merkwerk import Memory
from merkwerk.access.tokens import Token
from merkwerk.mcp.service import Service
from merkwerk.settings import HttpSettings
from merkwerk.web.app import build_app
from merkwerk.web.credentials import Credentials
from merkwerk.web.endpoint import caller_of
from support.clients import TOKEN

PUBLIC = "https://m.example"
# These hold nothing of the user's, and are how a client gets its credentials.
OPEN = re.compile(r"/healthz|/\.well-known/.*|/sign-in|/static.*")


def paths_of(routes, prefix=""):
    for route in routes:
        if isinstance(route, Mount) and route.routes:
            yield from paths_of(route.routes, prefix + route.path)
        else:
            yield prefix + re.sub(r"\{.*?\}", "x", route.path)


def test_no_route_answers_without_the_right_credentials(monkeypatch):
    monkeypatch.setattr("merkwerk.web.credentials.FAILURES_A_MINUTE", 10**6)
    memory = Memory()
    memory.remember("Has a quokka.", about="Ada")
    named = memory.home.tokens.add(Token("bot"))
    with contextlib.closing(Service(memory, caller_of)) as service:
        credentials = Credentials(service, HttpSettings(public_url=PUBLIC), TOKEN, frozenset())
        app = build_app(service, credentials, PUBLIC)
        paths = list(paths_of(app.routes))
        assert {"/mcp", "/metrics", "/token"} <= set(paths)
        with TestClient(app, PUBLIC, follow_redirects=False) as browser:
            for path in paths:
                tokens = [None, "wrong"] + [named] * (not path.startswith("/mcp"))
                for method, token in ((m, t) for m in ("GET", "POST", "DELETE") for t in tokens):
                    headers = {"Authorization": f"Bearer {token}"} if token else {}
                    reply = browser.request(method, path, params={"q": "Ada"}, headers=headers)
                    assert "quokka" not in reply.text
                    turned_away = reply.headers.get("location", "").startswith("/sign-in")
                    assert 400 <= reply.status_code < 500 or turned_away or OPEN.fullmatch(path), (
                        path
                    )
