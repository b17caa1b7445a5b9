"""Learning the project from a client that was started outside it."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import mcp_types as types

from merkwerk.projects import first_project
from merkwerk.settings import Settings

_PATIENCE_SECONDS = 1
_CUES = ("notifications/initialized", "notifications/roots/list_changed")


class Roots:
    """Asks a client for its roots, which is how VS Code tells where the project is.

    An answer counts however late it comes. A client of the 2026 revision is not asked: there the
    question would take the place of a call's result, so one that does not answer would lose it.
    """

    def __init__(self, settings: Settings) -> None:
        self.project: Path | None = None
        self._settings = settings
        self._declared = False
        self._asked: str | None = None
        self._deadline = 0.0
        self._answered = asyncio.Event()
        self._turn = asyncio.Lock()

    def follow(self, message: object) -> types.JSONRPCRequest | None:
        """Returns the question to send, if this message calls for one."""
        match message:
            case types.JSONRPCRequest(method="initialize", params={"capabilities": {"roots": {}}}):
                self._declared = True
            case types.JSONRPCNotification(method=cue) if self._declared and cue in _CUES:
                # Not counted, since another process may have served this client before.
                self._asked = f"roots-{secrets.token_hex(4)}"
                self._deadline = time.monotonic() + _PATIENCE_SECONDS
                self._answered.clear()
                return types.JSONRPCRequest(jsonrpc="2.0", id=self._asked, method="roots/list")
            case types.JSONRPCResponse(id=self._asked, result={"roots": list(roots)}):
                self.project = first_project(_folders(roots), self._settings)
                self._answered.set()
            case types.JSONRPCResponse(id=self._asked) | types.JSONRPCError(id=self._asked):
                self._answered.set()
        return None

    def is_settled(self) -> bool:
        return self._answered.is_set() or self._deadline < time.monotonic()

    async def settled(self) -> None:
        """Wait for an answer that is due. The lock keeps the waiting calls in their order."""
        async with self._turn:
            if (left := self._deadline - time.monotonic()) > 0:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        await self._answered.wait()


def _folders(roots: list[Any]) -> Iterator[str]:
    """Those on this computer. One odd root does not spoil the others."""
    for root in roots:
        match root:
            case {"uri": str(uri)}:
                with contextlib.suppress(ValueError, OSError):
                    parts = urlsplit(uri)
                    if parts.scheme == "file" and parts.netloc in ("", "localhost"):
                        yield url2pathname(parts.path)
