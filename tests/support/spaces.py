"""A server's people: Anna and Ben write in the space `team`, Cleo reads it, and Dan is outside."""

import contextlib
import json
import re

import httpx2

from merkwerk.access.tokens import Token
from merkwerk.spaces import operator
from support.clients import PLAIN_HTTP, Refused, rpc

_PLAIN = {"accept": "application/json, text/event-stream", "mcp-protocol-version": "2025-11-25"}


class Team:
    def __init__(self, home):
        self.home = home
        self.tokens = {n: operator.add_person(home, n) for n in ("anna", "ben", "cleo", "dan")}
        operator.add_space(home, "team")
        for name in ("anna", "ben", "cleo"):
            home.people.share("team", name, read_only=name == "cleo")

    def token(self, person, name="claude", **rights):
        return self.home.tokens.add(Token(name, person=person, **rights))


@contextlib.contextmanager
def signed_in(served, token):
    """A client with a person's cookie, and with the `csrf` of their private space."""
    with httpx2.Client(base_url=served.base, follow_redirects=True, **PLAIN_HTTP) as browser:
        page = browser.post("/sign-in", data={"token": token}).text
        browser.csrf = re.search(r'name="csrf" value="(.*?)"', page)[1]
        yield browser


@contextlib.contextmanager
def listening(served, token, path):
    """The lines of a stream that watches the graph, from its acknowledgement on."""
    version, method = "2026-07-28", "subscriptions/listen"
    meta = {"protocolVersion": version, "clientCapabilities": {}}
    params = {
        "_meta": {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()},
        "notifications": {"resourceSubscriptions": ["memory://knowledge-graph"]},
    }
    headers = _PLAIN | {"mcp-protocol-version": version, "mcp-method": method}
    headers["Authorization"] = f"Bearer {token}"
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    with served.http.stream("POST", path, json=message, headers=headers) as response:
        lines = response.iter_lines()
        assert any("acknowledged" in line for line in lines)
        yield lines


class Visitor:
    """Calls a running server with one token."""

    def __init__(self, served, token, path="/mcp"):
        self._served, self._path = served, path
        self._headers = _PLAIN | {"Authorization": f"Bearer {token}"}

    def post(self, message):
        return self._served.post(json.dumps(message), self._path, headers=self._headers)

    def ask(self, method, **params):
        return self.post({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).json()

    def call(self, tool, /, **arguments):
        result = self.post(rpc(1, tool, arguments)).json()["result"]
        if result.get("isError"):
            raise Refused(result["content"][0]["text"])
        return result["structuredContent"]

    def refusal(self, tool, /, **arguments):
        result = self.post(rpc(1, tool, arguments)).json()["result"]
        assert result.get("isError"), f"{tool} went through: {result}"
        return result["content"][0]["text"]

    def texts(self, query, **arguments):
        return [item["text"] for item in self.call("recall", query=query, **arguments)["items"]]
