import html
import json
from urllib.parse import urlsplit

import httpx2
import pytest

from support.clients import TOKEN, over_http, run, serving
from support.oauth import CALLBACK, Connector, answer_in, consent, register

PUBLIC = "https://memory.example"


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    return tmp_path_factory.mktemp("oauth")


@pytest.fixture(scope="module")
def server(shared_home):
    places = dict.fromkeys(("HOME", "USERPROFILE", "MERKWERK_HOME"), str(shared_home))
    # Module fixtures start before the one that cleans the environment.
    clean = {"MEMORY_FILE_PATH": "", "MCP_HOST": "", "MERKWERK_MODEL": "off"}
    with serving(MERKWERK_PUBLIC_URL=PUBLIC, **places, **clean) as served:
        yield served


@pytest.fixture
def app(server):
    return Connector(server.http)


def status(server, tokens):
    headers = {"Authorization": f"Bearer {tokens['access_token']}"}
    return server.post(("recall", {"query": "kiln"}), headers=headers).status_code


def test_discovery(server):
    for suffix, path in [("", "/mcp"), ("/mcp", "/mcp"), ("/mcp/", "/mcp/")]:
        found = server.http.get(f"/.well-known/oauth-protected-resource{suffix}").json()
        assert (found["resource"], found["authorization_servers"]) == (PUBLIC + path, [PUBLIC])
    found = server.http.get("/.well-known/oauth-authorization-server").json()
    assert found["issuer"] == PUBLIC
    assert found["code_challenge_methods_supported"] == ["S256"]
    assert found["authorization_response_iss_parameter_supported"] is True


def test_offline_access_is_offered_and_needs_no_asking(server, app):
    found = server.http.get("/.well-known/oauth-authorization-server").json()
    assert found["scopes_supported"] == ["offline_access"]
    asked = answer_in(consent(app.http, app.url(scope="offline_access")))["code"]
    for code in (asked, app.code()):
        form = {"grant_type": "refresh_token", "refresh_token": app.redeem(code)["refresh_token"]}
        assert status(server, app.post("/token", scope="offline_access", **form).json()) == 200


@pytest.mark.parametrize("origin", ["https://claude.ai", "https://chatgpt.com"])
def test_a_hosted_connector_may_send_its_origin_but_not_to_the_owners_pages(server, origin):
    with httpx2.Client(
        base_url=server.http.base_url, headers={"Origin": origin}, trust_env=False
    ) as http:
        assert http.get("/.well-known/oauth-authorization-server").status_code == 200
        app = Connector(http)
        assert http.get(app.url()).status_code == 302
        tokens = app.redeem(answer_in(consent(server.http, app.url()))["code"])
        call, bearer = ("recall", {"query": "kiln"}), f"Bearer {tokens['access_token']}"
        for sent, expected in [(origin, 200), (f"{origin}.example", 403), (f"{origin}:8", 403)]:
            reply = server.post(call, headers={"Authorization": bearer, "Origin": sent})
            assert reply.status_code == expected
        assert server.post(call, headers={"Origin": origin}).status_code == 401
        assert app.post("/revoke", token=tokens["access_token"]).status_code == 200
        for path in ("/", "/sign-in", "/consent", "/metrics"):
            assert "Origin is not allowed" in http.post(path).text


def test_header_and_url_tokens_keep_working(server):
    call = ("recall", {"query": "kiln"})
    assert server.post(call).status_code == 200
    assert server.post(call, f"/mcp?token={TOKEN}", headers={}).status_code == 200
    assert server.post(call, headers={}).status_code == 401


@pytest.mark.parametrize(
    "uris",
    [
        ["http://assistant.example/cb"],
        ["http://localhost.assistant.example/cb"],
        ["javascript:void(0)"],
        [f"{CALLBACK}#part"],
        ["https://known.example@assistant.example/"],
        [f"{CALLBACK}/{n}" for n in range(11)],
        None,
    ],
)
def test_registration_refuses_addresses(server, uris):
    assert register(server.http, redirect_uris=uris).json()["error"] == "invalid_redirect_uri"


def test_registration_is_bounded_in_size(server):
    assert register(server.http, client_name="x" * 9000).status_code == 413


@pytest.mark.parametrize(
    ("registered", "asked"),
    [
        ("http://localhost/callback", "http://localhost:50123/callback"),
        ("http://[::1]:1/callback", "http://[::1]:50123/callback"),
        ("quill://auth/done", "quill://auth/done"),
    ],
)
def test_native_apps(server, registered, asked):
    app = Connector(server.http, redirect_uris=[registered])
    back = consent(server.http, app.url(redirect_uri=asked))
    assert back.headers["location"].startswith(f"{asked}?")
    assert status(server, app.redeem(answer_in(back)["code"], redirect_uri=asked)) == 200


@pytest.mark.parametrize(
    "uri", ["https://other.example/callback", f"{CALLBACK}/x", CALLBACK.replace("e/", "e:8/")]
)
def test_foreign_redirect_addresses_get_no_redirect(app, uri):
    refused = app.http.get(app.url(redirect_uri=uri))
    assert (refused.status_code, refused.headers.get("location")) == (400, None)
    query = answer_in(app.http.get(app.url()))
    query["request"] = query["request"].replace(CALLBACK, uri)
    refused = app.http.post("/consent", params=query, data={"decision": "deny"})
    assert (refused.status_code, refused.headers.get("location")) == (400, None)


@pytest.mark.parametrize(
    ("params", "error"),
    [
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge": ""}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
    ],
)
def test_errors_carry_issuer_and_state(app, params, error):
    answer = answer_in(app.http.get(app.url(**params)))
    assert (answer["error"], answer["iss"], answer["state"]) == (error, PUBLIC, "s 1&2")


def test_denial_needs_no_token(app):
    answer = answer_in(consent(app.http, app.url(), decision="deny", owner_token=""))
    assert answer == {"error": "access_denied", "iss": PUBLIC, "state": "s 1&2"}


def test_page_names_client_and_host(server):
    app = Connector(server.http, client_name="<i>Quill\x1b")
    address = urlsplit(app.http.get(app.url()).headers["location"])
    page = app.http.get(f"{address.path}?{address.query}")
    assert "&lt;i&gt;Quill</bdi>" in page.text
    assert "<strong>assistant.example</strong>" in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]


def test_page_explains_refusals(app):
    tokens = app.connect(name="taken")
    for choices, problem in [
        ({"owner_token": "wrong"}, "not the owner's token"),
        ({"owner_token": tokens["access_token"]}, "not the owner's token"),
        ({"name": "taken"}, "exists"),
        ({"name": "!?"}, "at least one letter"),
        ({"tools": []}, "Choose one or more"),
    ]:
        page = consent(app.http, app.url(), **choices)
        assert page.status_code in (400, 403)
        assert problem in html.unescape(page.text)
        assert TOKEN not in page.text


def test_chosen_rights_hold(server, app):
    tokens = app.connect(tools=["graph"], read_only="on")
    with over_http(server.url, tokens["access_token"]) as client:
        assert "read_graph" in client.tools()
        assert not {"recall", "create_entities"} & set(client.tools())


def test_code_is_bound_and_works_once(server, app):
    code = app.code()
    assert app.redeem(code, code_verifier="w" * 50)["error"] == "invalid_grant"
    assert app.redeem(code, redirect_uri=f"{CALLBACK}/x")["error"] == "invalid_request"
    assert app.redeem(code, resource="https://other.example/mcp")["error"] == "invalid_target"
    assert Connector(server.http).redeem(code)["error"] == "invalid_grant"
    tokens = app.redeem(code, resource=f"{PUBLIC}/mcp")
    assert status(server, tokens) == 200
    assert app.redeem(code)["error"] == "invalid_grant"
    assert status(server, tokens) == 401
    assert app.refresh(tokens)["error"] == "invalid_grant"


def test_refresh_rotates(server, app):
    first = app.connect()
    assert Connector(server.http).refresh(first)["error"] == "invalid_grant"
    second = app.refresh(first)
    assert app.refresh(first)["error"] == "invalid_grant"
    assert (status(server, first), status(server, second)) == (401, 200)
    third = app.refresh(second)
    assert app.refresh(first)["error"] == "invalid_grant"
    assert status(server, third) == 401


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_a_client_revokes_only_its_own_grant(server, app, kind):
    tokens = app.connect()
    Connector(server.http).post("/revoke", token=tokens[kind])
    assert status(server, tokens) == 200
    assert app.post("/revoke", token=tokens[kind]).status_code == 200
    assert status(server, tokens) == 401
    assert app.refresh(tokens)["error"] == "invalid_grant"


def test_confidential_clients_and_nothing_stored_in_the_clear(server, shared_home):
    app = Connector(server.http, token_endpoint_auth_method="client_secret_post")
    code = app.code()
    for wrong in ("", "wrong"):
        assert app.redeem(code, client_secret=wrong)["error"] == "invalid_client"
    form = {"grant_type": "refresh_token", "refresh_token": app.redeem(code)["refresh_token"]}
    tokens = server.http.post("/token", data=form, auth=(app.id, app.secret)).json()
    assert status(server, tokens) == 200
    stored = b"".join(path.read_bytes() for path in shared_home.glob("*.db*"))
    assert app.id.encode() in stored
    for secret in (app.secret, code, tokens["access_token"], *tokens["refresh_token"].split(".")):
        assert secret.encode() not in stored


def test_grants_survive_a_restart_until_the_owner_revokes_them():
    with serving(MERKWERK_PUBLIC_URL=PUBLIC) as server:
        app = Connector(server.http)
        tokens, code = app.connect(), app.code()
        assert tokens["access_token"] not in server.stop()
    with serving(MERKWERK_PUBLIC_URL=PUBLIC) as server:
        app.http = server.http
        assert status(server, tokens) == status(server, app.redeem(code)) == 200
        tokens = app.refresh(tokens)
        listed = json.dumps(json.loads(run("token", "list", "--json").stdout))
        assert '"quill-2"' in listed
        assert "Quill via assistant.example" in listed
        assert run("token", "revoke", "quill").returncode == 0
        successor = app.connect(name="quill")
        assert app.refresh(tokens)["error"] == "invalid_grant"
        assert (status(server, tokens), status(server, successor)) == (401, 200)
