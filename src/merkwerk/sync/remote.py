"""A device's requests, and plain words for each way in which they fail."""

import contextlib
import json
import re
import ssl
from typing import Any, TypeVar

import httpx2
from pydantic import ValidationError

from merkwerk.access import is_loopback
from merkwerk.access.link import LINK, Link
from merkwerk.errors import BadSetting, MerkwerkError
from merkwerk.sync.protocol import VERSION, Message
from merkwerk.text import compact_json, quoted, shortened

M = TypeVar("M", bound=Message)

_TIMEOUT = httpx2.Timeout(120, connect=10)
_MOST_REPLY_BYTES = 64 * 1024 * 1024


class Unreachable(MerkwerkError):
    """No answer of the server's has come. The request may still have arrived."""

    code = "unreachable"


class TooLarge(MerkwerkError):
    code = "too-large"


def is_token(text: str) -> bool:
    """Whether the text can be sent as a bearer token."""
    return bool(re.fullmatch("[!-~]+", text))


def _host_of(url: str) -> str:
    with contextlib.suppress(httpx2.InvalidURL, UnicodeError):
        if (parts := httpx2.URL(url)).scheme in ("http", "https") and parts.host:
            return parts.host
    raise BadSetting(f"{quoted(url)} is no address such as https://memory.example.org.")


def _trust(link: Link, host: str) -> ssl.SSLContext | bool:
    if link.ca_file:
        return ssl.create_default_context(cafile=link.ca_file)
    # Reading the system's certificates takes longer than a round, and here none is ever met.
    is_plain = link.url.startswith("http://") and is_loopback(host)
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else True


class Remote:
    """The connection to the server that a home has joined."""

    def __init__(self, link: Link) -> None:
        self._url, host = link.url, _host_of(link.url)
        if not is_token(link.token):
            raise BadSetting(f"The token in {LINK} is damaged. Run `merkwerk sync join` again.")
        try:
            trust = _trust(link, host)
            # No redirect is followed, since it could lead the token elsewhere.
            self._client = httpx2.Client(
                headers={"Authorization": f"Bearer {link.token}"},
                verify=trust,
                timeout=_TIMEOUT,
                trust_env=not is_loopback(host),
            )
        except OSError as error:
            place = link.ca_file or "SSL_CERT_FILE"
            raise BadSetting(f"The certificates in {place} cannot be used: {error}") from None
        except (ValueError, ImportError, httpx2.InvalidURL):  # its text may hold a proxy's password
            raise BadSetting(
                "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. Write it like "
                "http://proxy.example.org:3128, or unset it."
            ) from None

    def ask(self, step: str, message: Message, reply: type[M]) -> M:
        status, body = self._post(step, compact_json(vars(message)).encode())
        try:
            data = json.loads(body)
        except (ValueError, RecursionError):
            data = None
        if not (isinstance(data, dict) and isinstance(data.get("protocol"), int)):
            raise self._not_the_server(status, data)
        if data["protocol"] != VERSION:
            older = "this Merkwerk" if data["protocol"] > VERSION else "the server"
            problem = (
                f"The server speaks version {data['protocol']} of sync, and this home {VERSION}"
            )
            raise MerkwerkError(f"{problem}. Upgrade {older}.", "protocol")
        if status != 200:
            failure = TooLarge if status == 413 else MerkwerkError
            reason = shortened(str(data.get("error")), 600)
            raise failure(f"The server refuses: {reason}", shortened(str(data.get("code")), 30))
        try:
            return reply.model_validate(data)
        except ValidationError:
            raise Unreachable(f"The reply from {self._url} is malformed.") from None

    def close(self) -> None:
        self._client.close()

    def _post(self, step: str, content: bytes) -> tuple[int, bytes]:
        url, body = f"{self._url}/sync/{step}", bytearray()
        headers = {"Content-Type": "application/json"}
        try:
            with self._client.stream("POST", url, content=content, headers=headers) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > _MOST_REPLY_BYTES:
                        raise Unreachable(f"The reply from {self._url} is larger than 64 MiB.")
                return response.status_code, bytes(body)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            advice = " If it has its own CA, join with --ca-file." * ("CERTIFICATE" in str(error))
            reason = str(error).rstrip(".") or "it does not answer"
            raise Unreachable(f"Cannot reach {self._url}: {reason}.{advice}") from None
        except httpx2.TimeoutException:
            raise Unreachable(f"{self._url} has not answered in time.") from None
        except httpx2.HTTPError:
            raise Unreachable(f"The reply from {self._url} was cut off.") from None

    def _not_the_server(self, status: int, data: Any) -> MerkwerkError:
        url = self._url
        if status == 413:
            advice = "Raise its limit: for nginx, client_max_body_size."
            return TooLarge(f"A proxy at {url} refuses a change as too large (413). {advice}")
        if status in (502, 503, 504):
            return Unreachable(f"The proxy at {url} cannot reach the server ({status}).")
        if isinstance(data, dict) and isinstance(data.get("error"), str):
            return Unreachable(f"{url} refuses ({status}): {shortened(data['error'], 300)}")
        if status in (404, 405):
            return Unreachable(f"{url} has no sync ({status}). Check the address, or upgrade it.")
        return Unreachable(
            f"What answers at {url} ({status}) is no Merkwerk, or its reply was cut off. "
            "The network may want you to sign in first."
        )
