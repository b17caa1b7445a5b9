"""Every tool, resource, route and page, as everyone else, with Anna's own refs and change ids."""

import io
import json
import re
import zipfile
from urllib.parse import quote

import pytest

from merkwerk import Draft, Entity, Relation
from merkwerk.caller import TOOLSETS, Caller
from merkwerk.mcp.catalog import RESOURCES, TOOLS
from merkwerk.mcp.service import Service
from merkwerk.memory import Memory
from merkwerk.settings import HttpSettings
from merkwerk.spaces.folders import Folders
from merkwerk.spaces.operator import open_space
from merkwerk.web.app import build_app
from merkwerk.web.credentials import Credentials
from support import ROOT
from support.clients import TOKEN, rpc, serving
from support.spaces import Visitor, signed_in

MARKER = "Zirpelwurz"
# Whatever a page may read from its address or its form.
FIELDS = {"q", "name", "ref", "id", "item", "change", "as", "by", "space", "spaces", "text"} | {
    name
    for path in (ROOT / "src/merkwerk/web/dashboard").glob("*.py")
    for name in re.findall(r'request\.\w+\("(\w+)"', path.read_text(encoding="utf-8"))
}


@pytest.fixture
def keys(team, tmp_path):
    """Plants the marker in every store. Returns what leads to it, and does not hold it."""
    team.token("anna", MARKER.lower())
    folders = Folders.of_server(team.home.settings)
    with open_space(folders, "anna", Caller.owner(MARKER.lower(), None)) as anna:
        done = [
            anna.remember(f"The lighthouse key is with {MARKER}.", target="user"),
            anna.remember(f"The lighthouse lamp is called {MARKER}.", pinned=True),
            anna.remember(f"The lighthouse is kept by {MARKER}.", about="lighthouse"),
        ]
        anna.graph.create_entities([Entity(MARKER, "lighthouse")])
        anna.graph.create_relations([Relation("lighthouse", MARKER, "near")])
        note = anna.notes.save(Draft(f"The lighthouse of {MARKER}", MARKER, tags=[MARKER]))
        message = {"sender": "human", "text": f"Is the lighthouse {MARKER} open?"}
        export = tmp_path / "conversations.json"
        export.write_text(json.dumps([{"uuid": "1", "name": MARKER, "chat_messages": [message]}]))
        anna.conversations.import_from([export])
        session, chat = anna.start_session().id, anna.home.conversations.ids()[0]
    refs = [done[2].ref, done[0].ref, note.note.id, done[2].change, session, chat]
    qualified = [f"{space}:{ref}" for space in ("anna", "team") for ref in refs[:4]]
    return ["lighthouse", "anna", "../anna", "anna/owner", "*", "user", *refs, *qualified]


@pytest.fixture
def served():
    public = {"MERKWERK_PUBLIC_URL": "https://memory.example", "ECC_MEMORY_ALLOW_USER_SCOPE": "1"}
    with serving("--tools", ",".join(TOOLSETS), **public) as server:
        yield server


def filled(schema, key):
    """A value of this schema with the key wherever there is text."""
    if "enum" in schema:
        return schema["enum"][0]
    if "properties" in schema:
        return {
            name: filled(schema["properties"][name], key) for name in schema.get("required", ())
        }
    return [filled(schema["items"], key)] if schema.get("type") == "array" else key


def calls(tools, key):
    for tool in tools:
        schema = tool.listing.input_schema
        least, texts = filled(schema, key), schema.get("properties", {})
        yield tool.name, least
        for name in [*(n for n, own in texts.items() if own.get("type") == "string"), "space"]:
            query = {"query": "lighthouse"} if "query" in texts else {}
            yield tool.name, least | query | {name: key}


def over_mcp(served, token, keys, tools):
    for path in ("/mcp", "/spaces/team/mcp", "/spaces/anna/mcp"):
        visitor = Visitor(served, token, path)
        for method in ("tools/list", "resources/list", "prompts/list"):
            yield method, str(visitor.ask(method))
        for uri in RESOURCES:
            yield uri, str(visitor.ask("resources/read", uri=uri))
        for key in keys if path == "/mcp" else keys[:1]:
            for name, arguments in calls(tools, key):
                yield name, visitor.post(rpc(1, name, arguments)).text


def routes(team):
    service = Service(Memory.of(team.home, Caller("owner")), identify=None)
    try:
        credentials = Credentials(service, HttpSettings(), TOKEN, frozenset(TOOLSETS))
        app = build_app(service, credentials, "https://memory.example")
    finally:
        service.close()
    found = [(r.path, method) for r in app.routes for method in getattr(r, "methods", None) or ()]
    return [(path, method) for path, method in found if method != "HEAD" and path != "/sign-out"]


def in_the_browser(served, token, keys, routes):
    with signed_in(served, token) as browser:
        browser.headers["Authorization"] = f"Bearer {token}"
        for key in keys:
            values = dict.fromkeys(FIELDS - {"since", "until", "source", "before"}, key)
            for path, method in routes:
                address = re.sub(r"\{.*?\}", quote(key, safe=""), path)
                if method == "POST":
                    yield (
                        path,
                        unpacked(browser.post(address, data=values | {"csrf": browser.csrf})),
                    )
                # Without a key in it, a request is worth making only before and after the others.
                is_news = address != path or key in (keys[0], keys[-1])
                for query in [*[{}] * is_news, values] if method == "GET" else ():
                    yield path, browser.get(address, params=query).text


def unpacked(response):
    if "attachment" not in response.headers.get("content-disposition", ""):
        return response.text
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        return str([archive.read(name) for name in archive.namelist()])


def meeting(replies):
    return {where for where, text in replies if MARKER.lower() in text.lower()}


def files_of(folder):
    plain = (p for p in folder.rglob("*") if p.suffix in (".md", ".jsonl", ".json"))
    return {path: path.read_bytes() for path in plain}


@pytest.mark.parametrize("person", ["ben", "cleo", "dan", "owner"])
def test_nobody_else_meets_the_marker(person, team, keys, served, home):
    team.home.people.share("team", "owner", read_only=False)
    token, before = team.tokens.get(person, TOKEN), files_of(home / "spaces/anna")
    anna = Visitor(served, team.token("anna", MARKER.lower() + "2"))
    assert MARKER in str(
        anna.texts("lighthouse")
    )  # so her space is open, and she is in the metrics

    assert meeting(over_mcp(served, token, keys, TOOLS.values())) == set()
    assert meeting(in_the_browser(served, token, keys, routes(team))) == set()
    assert files_of(home / "spaces/anna") == before
    assert len(team.home.tokens.all("anna")) == 2
    assert MARKER in str(Visitor(served, team.tokens["anna"]).texts("lighthouse"))


def test_the_same_sweep_meets_it_as_anna(team, keys, served):
    token, reading = team.tokens["anna"], [t for t in TOOLS.values() if t.effect == "reads"]
    met = meeting(over_mcp(served, token, keys, reading))
    assert met >= {*RESOURCES, *(tool.name for tool in reading)} - {"memory_doctor"}
    pages = [route for route in routes(team) if route[1] == "GET" or "export" in route[0]]
    met = meeting(in_the_browser(served, token, keys, pages))
    assert met >= {"/", "/profile", "/graph", "/entity", "/notes", "/history", "/conversation"}
    assert met >= {"/review", "/preview", "/access", "/access/export", "/item/{ref}"}
