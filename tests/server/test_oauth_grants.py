"""What depends on the clock or on numbers."""

import contextlib

import pytest

from merkwerk.access import grants as module
from merkwerk.access.grants import Grants
from merkwerk.access.tokens import Token
from merkwerk.memory.home import Home
from merkwerk.settings import Settings


@pytest.fixture
def tokens():
    with contextlib.closing(Home(Settings.load())) as home:
        yield home.tokens


@pytest.fixture
def grants(tokens):
    return Grants(tokens)


def approve(grants):
    return grants.approve(Token("quill", client="Quill"), "client", "{}")


def test_an_expired_code_fails_and_frees_its_name(grants, monkeypatch):
    monkeypatch.setattr(module, "CODE_SECONDS", -1)
    assert grants.redeem(approve(grants)) is None
    assert grants.free_name("Quill") == "quill"


def test_an_expired_access_token_fails_and_can_be_refreshed(grants, tokens, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(module, "ACCESS_SECONDS", -1)
        issued = grants.redeem(approve(grants))
    assert tokens.verify(issued.access) is None
    assert tokens.verify(grants.rotate(issued.refresh).access).name == "quill"


def test_an_expired_refresh_token_fails(grants, monkeypatch):
    monkeypatch.setattr(module, "REFRESH_SECONDS", -1)
    assert grants.rotate(grants.redeem(approve(grants)).refresh) is None


def test_late_reuse_of_a_refresh_token_ends_the_grant(grants, tokens, monkeypatch):
    monkeypatch.setattr(module, "RETRY_SECONDS", -1)
    first = grants.redeem(approve(grants))
    assert grants.rotate(first.refresh)
    assert grants.rotate(first.refresh) is None
    assert tokens.all() == []


def test_revoking_kills_a_code_even_when_the_name_returns(grants, tokens):
    code = approve(grants)
    tokens.revoke("quill")
    secret = tokens.add(Token("quill"))
    assert grants.redeem(code) is None
    assert tokens.verify(secret)


def test_registrations_push_out_only_clients_without_a_grant(grants, monkeypatch):
    monkeypatch.setattr(module, "MOST_UNUSED_CLIENTS", 2)
    grants.register("client", None, "{}")
    approve(grants)
    for key in "abcd":
        grants.register(key, None, "{}")
    assert [key for key in ("client", *"abcd") if grants.metadata(key)] == ["client", "c", "d"]
