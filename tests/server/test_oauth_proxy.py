"""The SDK's own OAuth client, against a real server behind nginx in a tunnel's place."""

import httpx2
import pytest

from support.clients import free_port, serving
from support.nginx import proxying
from support.oauth import SdkClient


@pytest.fixture
def browser(tmp_path):
    public = f"http://127.0.0.1:{(port := free_port())}"
    with (
        serving(MERKWERK_PUBLIC_URL=public) as server,
        proxying(tmp_path, port, server.base),
        httpx2.Client(base_url=public, headers={"Origin": public}, trust_env=False) as http,
    ):
        yield http


@pytest.mark.parametrize("method", ["none", "client_secret_basic"])
def test_the_sdk_signs_in_calls_a_tool_and_refreshes(browser, method):
    sdk = SdkClient(browser, str(browser.base_url.join("/mcp")), method)
    auth, storage, answers = sdk.auth, sdk.storage, sdk.answers
    with sdk.connected() as client:
        client.call("remember", text="The kiln is fired on Tuesdays.")
        first = storage.tokens
        auth.context.token_expiry_time = 1
        assert "Tuesdays" in str(client.call("recall", query="kiln"))
    assert storage.tokens.refresh_token != first.refresh_token
    assert len(answers) == 1
