"""Starting a real server from a client's entry, in a throwaway home, and using each store."""

import json
import tempfile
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
# For each store, a call that saves a word and one that searches for it.
_CHECKS: dict[str, tuple[_Call, _Call]] = {
    "USER.md": (
        ("remember", {"text": "lighthouse", "target": "user"}),
        ("recall", {"query": "lighthouse", "sources": ["user"]}),
    ),
    "MEMORY.md": (
        ("remember", {"text": "ferry"}),
        ("recall", {"query": "ferry", "sources": ["memory"]}),
    ),
    "graph": (
        ("remember", {"text": "anchor", "about": "Harbour"}),
        ("search_nodes", {"query": "anchor"}),
    ),
    "project notes": (
        ("memory_save", {"title": "compass", "body": "compass"}),
        ("memory_search", {"query": "compass"}),
    ),
    "user notes": (
        ("memory_save", {"title": "seagull", "body": "seagull", "scope": "user"}),
        ("memory_search", {"query": "seagull", "scopes": ["user"]}),
    ),
}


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
    env |= {"MERKWERK_HOME": str(user / ".merkwerk"), "MERKWERK_RESIDENT": "off"}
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
            for name, (save, (search, arguments)) in _CHECKS.items():
                try:
                    await _call(client, *save)
                    found = arguments["query"] in await _call(client, search, arguments)
                    results[name] = None if found else "what was saved was not found"
                except MerkwerkError as error:
                    results[name] = str(error)


async def _call(client: Client, tool: str, arguments: dict[str, Any]) -> str:
    """The matches in the reply, which may also repeat the query."""
    reply = await client.call_tool(tool, arguments)
    if reply.is_error:
        raise MerkwerkError(" ".join(getattr(part, "text", "") for part in reply.content))
    data = reply.structured_content or {}
    return json.dumps([data.get(key) for key in ("items", "entities", "results")])
