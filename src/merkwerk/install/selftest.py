"""Starting a real server from a client's entry, in a throwaway home, and using each store."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import anyio
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from merkwerk.errors import MerkwerkError
from merkwerk.install.catalog import SERVER, known_clients
from merkwerk.install.config import Config
from merkwerk.install.installer import Installer
from merkwerk.settings import Settings

TIMEOUT_SECONDS = 60
Results = dict[str, str | None]
"""For each check, what went wrong, or None."""

_Call = tuple[str, dict[str, Any]]
_CHECKS: dict[str, Callable[[str], tuple[_Call, _Call]]] = {
    "USER.md": lambda text: (
        ("remember", {"text": text, "target": "user"}),
        ("recall", {"query": text, "sources": ["user"]}),
    ),
    "MEMORY.md": lambda text: (
        ("remember", {"text": text}),
        ("recall", {"query": text, "sources": ["memory"]}),
    ),
    "graph": lambda text: (
        ("remember", {"text": text, "about": "Harbour"}),
        ("search_nodes", {"query": text}),
    ),
    "project notes": lambda text: (
        ("memory_save", {"title": text, "body": text}),
        ("memory_search", {"query": text}),
    ),
    "user notes": lambda text: (
        ("memory_save", {"title": text, "body": text, "scope": "user"}),
        ("memory_search", {"query": text, "scopes": ["user"]}),
    ),
}
_WORDS = ("lighthouse", "ferry", "anchor", "compass", "seagull")


def selftest(program: Path) -> Results:
    results: Results = {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch).resolve()
        server = _server(program, folder)
        with (folder / "stderr").open("w+", encoding="utf-8", errors="replace") as log:
            try:
                anyio.run(_check, server, log, results)
            except Exception as error:  # noqa: BLE001 - any failure of the server is a result
                cause: BaseException = error
                while isinstance(cause, BaseExceptionGroup):
                    cause = cause.exceptions[0]
                log.seek(0)
                said = log.read().strip().rpartition("\n")[2]
                results["server"] = f"{program}: {said or repr(cause)}"
    return results


def _server(program: Path, folder: Path) -> StdioServerParameters:
    user, project = folder / "user", folder / "project"
    (project / ".git").mkdir(parents=True)
    env = {"HOME": str(user), "USERPROFILE": str(user), "MERKWERK_MODEL": "off"}
    env["MERKWERK_HOME"] = str(user / ".merkwerk")
    installer = Installer(Settings.load(env), program, env=env)
    client = known_clients(user, env)["claude-code"]
    installer.connect(client, edit := installer.open(client))
    installer.receipts.apply(edit.config, edit.receipt)
    entry = Config(client.path).get([client.key, SERVER])
    return StdioServerParameters(
        command=entry["command"], args=entry["args"], env=env | entry["env"], cwd=project
    )


async def _check(server: StdioServerParameters, log: TextIO, results: Results) -> None:
    with anyio.fail_after(TIMEOUT_SECONDS):
        async with Client(stdio_client(server, errlog=log)) as client:
            results["server"] = None
            for (name, calls), word in zip(_CHECKS.items(), _WORDS, strict=True):
                save, search = calls(word)
                try:
                    await _call(client, save)
                    found = word in await _call(client, search)
                    results[name] = None if found else "what was saved was not found"
                except MerkwerkError as error:
                    results[name] = str(error)


async def _call(client: Client, call: _Call) -> str:
    """The matches in the reply, which may also repeat the query."""
    reply = await client.call_tool(*call)
    if reply.is_error:
        raise MerkwerkError(" ".join(getattr(part, "text", "") for part in reply.content))
    data = reply.structured_content or {}
    return json.dumps([data.get(key) for key in ("items", "entities", "results")])
