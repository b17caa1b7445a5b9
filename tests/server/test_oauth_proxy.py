"""The SDK's own OAuth client, against a real server behind nginx in a tunnel's place."""

import contextlib
import subprocess
import time

import httpx2
import pytest

from support import require
from support.clients import free_port, serving
from support.oauth import SdkClient

CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    uwsgi_temp_path t; scgi_temp_path t;
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass {upstream};
            proxy_http_version 1.1;
            proxy_buffering off;
            proxy_set_header Host $http_host;
            proxy_set_header CF-Connecting-IP 203.0.113.7;
            proxy_set_header X-Forwarded-For 203.0.113.7;
            proxy_set_header X-Forwarded-Proto https;
        }}
    }}
}}
"""


@pytest.fixture
def browser(tmp_path):
    require("nginx")
    port, config = free_port(), tmp_path / "nginx.conf"
    public = f"http://127.0.0.1:{port}"
    with serving(MERKWERK_PUBLIC_URL=public) as server:
        config.write_text(CONFIG.format(port=port, upstream=server.base))
        with (
            subprocess.Popen(["nginx", "-e", "stderr", "-p", tmp_path, "-c", config]) as nginx,
            httpx2.Client(base_url=public, headers={"Origin": public}, trust_env=False) as http,
        ):
            try:
                while nginx.poll() is None:
                    with contextlib.suppress(httpx2.TransportError):
                        http.get("/healthz")
                        break
                    time.sleep(0.02)
                yield http
            finally:
                nginx.terminate()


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
