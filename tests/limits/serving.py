"""The rows under "HTTP", but for those of sync. The server is the ASGI app, in this process."""

import contextlib
import json
import os
import re
import time

import anyio
from starlette.testclient import TestClient

import merkwerk.web.oauth  # noqa: F401 - so that no case pays for importing it
from limits import KIB, MIB, inputs, refused_if, row
from merkwerk import Memory, Spaces
from merkwerk.access.tokens import Token
from merkwerk.caller import DEFAULT_TOOLSETS
from merkwerk.mcp.service import Service
from merkwerk.settings import HttpSettings
from merkwerk.spaces import operator
from merkwerk.web.app import build_app
from merkwerk.web.credentials import Credentials
from merkwerk.web.endpoint import caller_of
from support import oauth
from support.clients import TOKEN, rpc
from support.graphs import entity, eventually

PUBLIC = "https://memory.example"
READ = json.dumps(rpc(1, "read_graph", {})).encode()


@contextlib.contextmanager
def server():
    os.environ["MERKWERK_PUBLIC_URL"] = PUBLIC
    with contextlib.closing(Service(memory := Memory(), caller_of)) as service:
        credentials = Credentials(service, HttpSettings.load(), TOKEN, DEFAULT_TOOLSETS)
        app = build_app(service, credentials, PUBLIC)
        with TestClient(app, PUBLIC, follow_redirects=False) as http:
            http.home = memory.home
            yield http


def headers(token=TOKEN, **more):
    return {
        "authorization": f"Bearer {token}",
        "content-type": "application/json",
        "accept": "application/json, text/event-stream",
        "mcp-protocol-version": "2025-11-25",
    } | more


def call(http, body=READ, token=TOKEN):
    return http.post("/mcp", content=body, headers=headers(token))


def sign_in(http, token=TOKEN):
    """Returns the `csrf` for the session's forms."""
    page = http.post("/sign-in", data={"token": token}, follow_redirects=True).text
    return re.search(r'name="csrf" value="(.*?)"', page)[1]


async def _request(app, path, fields, chunks, send):
    """Unlike the test client, it holds neither the request nor the reply whole."""
    chunks, is_sent = iter(chunks), False

    async def receive():
        nonlocal is_sent
        if is_sent:
            await anyio.sleep_forever()
        is_sent = (chunk := next(chunks, None)) is None
        return {"type": "http.request", "body": chunk or b"", "more_body": not is_sent}

    fields = [(k.encode(), v.encode()) for k, v in (fields | {"host": "localhost"}).items()]
    scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": fields}
    await app(scope, receive, send)


def status_of(http, path, size, start, token=TOKEN):
    """Of a request that spaces fill up to this size, with no Content-Length to give it away."""
    sent = []

    async def send(message):
        sent.append(message)

    chunks = (chunk for part in ([start], inputs.spaces(size - len(start))) for chunk in part)
    http.portal.call(_request, http.app, path, headers(token), chunks, send)
    return sent[0]["status"]


@row("A request's body", usual=100 * KIB, beyond=[4 * MIB + 1, 1024 * MIB])
def request_bytes(size, measured):
    count = size // 1100 if size <= 4 * MIB else 1
    entities = [entity(word, inputs.prose(1000)) for word in inputs.words(count)]
    start = json.dumps(rpc(1, "create_entities", {"entities": entities})).encode()
    with server() as http:
        with measured():
            assert status_of(http, "/mcp", size, start) == (413 if size > 4 * MIB else 200)
        assert ("kiln" in call(http).text) == (size <= 4 * MIB)


@row("An OAuth request's body", usual=800, beyond=[8 * KIB + 1, 1024 * MIB])
def oauth_request_bytes(size, measured):
    start = json.dumps({"redirect_uris": [oauth.CALLBACK]}).encode()
    with server() as http, measured():
        assert status_of(http, "/register", size, start) == (413 if size > 8 * KIB else 201)


@row("Requests of one token", usual=100)
def requests(size, measured):
    with server() as http, measured():
        assert {call(http).status_code for _ in range(size)} == {200}


@row("Requests of one token", beyond=[100])
def requests_at_one_a_second(size, measured):
    """The setting is lowered, since no client in this process sends 2,000 requests a second."""
    assert HttpSettings.load().rate_limit == 2000
    os.environ["MERKWERK_RATE_LIMIT"] = "1"
    with server() as http:
        bot = http.home.tokens.add(Token("bot"))
        _allows_only(5, 200, size, lambda: call(http, token=bot), measured)
        assert call(http).status_code == 200


def _allows_only(burst, status, size, send, measured):
    """The first requests get this status. After them only one a second does, and the rest 429."""
    started = time.monotonic()
    with measured():
        statuses = [send().status_code for _ in range(size)]
    assert set(statuses[:burst]) == {status}
    assert statuses.count(429) == size - statuses.count(status)
    assert statuses.count(status) <= burst + time.monotonic() - started


@row("Wrong tokens from one address", usual=60, beyond=[200])
def wrong_tokens(size, measured):
    with server() as http:
        _allows_only(60, 401, size, lambda: call(http, token="wrong"), measured)
        assert call(http).status_code == 200


async def _listen(app, tokens):
    """Open a stream for each token and keep it open. Returns the first message of each."""
    version, method = "2026-07-28", "subscriptions/listen"
    meta = {"protocolVersion": version, "clientCapabilities": {}}
    params = {
        "_meta": {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()},
        "notifications": {"resourceSubscriptions": ["memory://knowledge-graph"]},
    }
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    firsts = []

    async def stream(token, task_status):
        has_begun = False

        async def send(message):
            nonlocal has_begun
            if not has_begun and (found := re.search(rb"\{.*\}", message.get("body", b""))):
                has_begun = True
                task_status.started(json.loads(found[0]))

        fields = headers(token, **{"mcp-protocol-version": version, "mcp-method": method})
        await _request(app, "/mcp", fields, [body], send)

    async with anyio.create_task_group() as group:
        firsts += [await group.start(stream, token) for token in tokens]
        group.cancel_scope.cancel()
    return firsts


def _refused_streams(owners, measured):
    with server() as http:
        tokens = {name: http.home.tokens.add(Token(f"bot{name}")) for name in set(owners)}
        with measured():
            firsts = http.portal.call(_listen, http.app, [tokens[name] for name in owners])
    assert all("error" in first or "acknowledged" in first["method"] for first in firsts)
    return [number for number, first in enumerate(firsts) if "error" in first]


@row("Subscription streams", beyond=[65])
def streams_of_one_token(size, measured):
    assert _refused_streams([0] * size + [1], measured) == list(range(64, size))


@row("Subscription streams", usual=100, beyond=[1025])
def streams(size, measured):
    assert _refused_streams([n // 64 for n in range(size)], measured) == list(range(1024, size))


@row("Redirect addresses of an OAuth client", usual=1, beyond=[11, 200])
def redirect_addresses(size, measured):
    addresses = [f"https://assistant.example/{n}" for n in range(size)]
    with server() as http, measured():
        reply = oauth.register(http, redirect_uris=addresses)
    assert reply.json().get("error") == ("invalid_redirect_uri" if size > 10 else None)


@row("The name of an OAuth client", usual=8, beyond=[81, 7000])
def client_name_characters(size, measured):
    with server() as http, measured():
        asked = http.get(oauth.Connector(http, client_name="Q" * size).url(), follow_redirects=True)
    assert max(map(len, re.findall("Q+", asked.text))) == min(size, 80)


@row("OAuth clients without a grant", usual=100, beyond=[1001])
def oauth_clients(size, measured):
    with server() as http:
        tokens = (granted := oauth.Connector(http)).connect()
        with measured():
            clients = [oauth.Connector(http) for _ in range(size)]
        known = [http.get(client.url()).is_redirect for client in clients[:2]]
        assert known == [size <= 1000, size <= 1001]
        assert "access_token" in granted.refresh(tokens)


@row("Dashboard sessions", usual=20, beyond=[201])
def dashboard_sessions(size, measured):
    def cookies_for(token):
        http.cookies.clear()
        return http.post("/sign-in", data={"token": token}).cookies

    def is_signed_in(cookies):
        http.cookies = cookies
        return http.get("/").status_code == 200

    with server() as http:
        annas = cookies_for(operator.add_person(http.home, "anna"))
        with measured():
            own = [cookies_for(TOKEN) for _ in range(size)]
        assert [*map(is_signed_in, [annas, *own[:2]])] == [True, size <= 200, size <= 201]


@row("The name of a person or a space", usual=30, beyond=[301, 1_000_000])
def space_name_characters(size, measured):
    home, spaces = Memory().home, Spaces("spaces")
    with measured():
        for add, letter in ((operator.add_person, "p"), (operator.add_space, "s")):
            with refused_if(size > 300, "1 to 300 printable characters"):
                add(home, letter * size)
        spaces.open("n" * size).close()
    assert spaces.names() == ["n" * size]


@row("Open spaces", usual=12, beyond=[129], mebibytes=2048)
def open_spaces(size, measured):
    _visit_spaces(size, measured, files=128 * 24, most=128)


@row("Open spaces", beyond=[6])
def spaces_with_120_files(size, measured):
    _visit_spaces(size, measured, files=120, most=5)


def _visit_spaces(size, measured, files, most):
    import resource  # not on Windows

    resource.setrlimit(
        resource.RLIMIT_NOFILE, (files, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    write = json.dumps(rpc(1, "create_entities", {"entities": [entity("Kiln")]}))

    def open_folders():
        return {path.parent for path in inputs.home().glob("spaces/*/index.db-wal")}

    with server() as http:
        tokens = [operator.add_person(http.home, f"p{number}") for number in range(size)]
        with measured():
            assert "Kiln" in call(http, write, tokens[0]).text
            (first,) = open_folders()
            assert all("Kiln" in call(http, write, token).text for token in tokens[1:])
        eventually(lambda: len(open_folders()) == min(size, most))
        assert (first in open_folders()) == (size <= most)
        assert "Kiln" in call(http, READ, tokens[0]).text
