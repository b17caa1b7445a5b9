"""An OAuth client that goes step by step, and the owner at the consent page."""

import base64
import hashlib
import re
from urllib.parse import parse_qsl, urlsplit

from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from support.clients import TOKEN, over_http

CALLBACK = "https://assistant.example/callback"
VERIFIER = "v" * 50
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode()[:43]


def answer_in(response):
    """What a redirect tells the client."""
    return dict(parse_qsl(urlsplit(response.headers["location"]).query))


def consent(http, authorize_url, **choices):
    """Open the page and send its form. Only paths are followed, so `http` needs a base URL."""
    address = _path(http.get(_path(authorize_url)).headers["location"])
    page = http.get(address).text
    form = {
        "name": re.search(r'name="name" value="(.*?)"', page)[1],
        "tools": re.findall(r'name="tools" value="(\w+)" checked', page),
        "audience": "private",
        "owner_token": TOKEN,
        "decision": "allow",
    }
    return http.post(address, data=form | choices)


def _path(url):
    return urlsplit(str(url))._replace(scheme="", netloc="").geturl()


def register(http, **metadata):
    usual = {
        "client_name": "Quill",
        "redirect_uris": [CALLBACK],
        "token_endpoint_auth_method": "none",
    }
    return http.post("/register", json=usual | metadata)


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


class SdkClient:
    """The SDK's own OAuth client, with someone who answers the consent page through `http`."""

    def __init__(self, http, url, method=None, **choices):
        self.url, self.storage, self.answers = url, Storage(), []

        async def visit(address):
            self.answers.append(answer_in(consent(http, address, **choices)))

        async def callback():
            return AuthorizationCodeResult(**self.answers[-1])

        how = {"token_endpoint_auth_method": method} if method else {}
        metadata = OAuthClientMetadata(client_name="Quill", redirect_uris=[CALLBACK], **how)
        self.auth = OAuthClientProvider(url, metadata, self.storage, visit, callback)

    def connected(self):
        return over_http(self.url, token=None, auth=self.auth)


class Connector:
    def __init__(self, http, **metadata):
        self.http = http
        registered = register(http, **metadata).json()
        self.id, self.secret = registered["client_id"], registered.get("client_secret")

    def url(self, **params):
        usual = {
            "client_id": self.id,
            "redirect_uri": CALLBACK,
            "response_type": "code",
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "state": "s 1&2",
        }
        return self.http.build_request("GET", "/authorize", params=usual | params).url

    def code(self, **choices):
        return answer_in(consent(self.http, self.url(), **choices))["code"]

    def post(self, path, **form):
        secret = {"client_secret": self.secret} if self.secret else {}
        return self.http.post(path, data={"client_id": self.id} | secret | form)

    def redeem(self, code, **form):
        usual = {"code": code, "code_verifier": VERIFIER, "redirect_uri": CALLBACK}
        return self.post("/token", grant_type="authorization_code", **usual | form).json()

    def refresh(self, tokens):
        token = tokens["refresh_token"]
        return self.post("/token", grant_type="refresh_token", refresh_token=token).json()

    def connect(self, **choices):
        return self.redeem(self.code(**choices))
