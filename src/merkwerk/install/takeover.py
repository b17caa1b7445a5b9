"""Recognising the entries of ecc-memory and the reference server, and reading their settings."""

import re
from pathlib import Path
from typing import Any

from merkwerk.errors import NotFound
from merkwerk.install.catalog import SERVER, Client, Entry, command_of

GRAPH = "MEMORY_FILE_PATH"
_REFERENCE = re.compile(
    r"@modelcontextprotocol[/\\]server-memory(?![\w-])|mcp-server-memory(?![\w-])"
    r"|(?<!\S)mcp/memory(?![\w/-])|[/\\]src[/\\]memory[/\\]dist[/\\]index\.js"
)


def predecessors(servers: dict[str, Any]) -> dict[str, Entry]:
    """Local ones only: what a remote server holds cannot be taken over from here."""
    return {
        name: entry
        for name, entry in servers.items()
        if name != SERVER
        and isinstance(entry, dict)
        and not isinstance(entry.get("command"), dict)  # Zed's former shape hides the settings
        and (line := " ".join(command_of(entry)))
        and (name == "ecc-memory" or "ecc-memory" in line or _REFERENCE.search(line))
    }


def settings_of(client: Client, entry: Entry, user: Path) -> dict[str, str]:
    env, command = client.env_of(entry), command_of(entry)
    if Path(command[0]).stem in ("docker", "podman", "wsl", "ssh"):
        raise NotFound("its files are in a container or on another system")
    settings = {
        name: str(value)
        for name, value in env.items()
        if value and (name.startswith("ECC_MEMORY_") or name == "SEARCH_RESULT_LIMIT")
    }
    if _REFERENCE.search(" ".join(command)):
        settings[GRAPH] = _graph(str(env.get(GRAPH) or ""), command, user)
    return settings


def _graph(given: str, command: list[str], user: Path) -> str:
    if Path(given).is_absolute() or given.startswith(("~", "$", "{env:")):
        return given
    # The reference server resolves any other path against the folder of its own script.
    folders = [Path(word).resolve().parent for word in command if Path(word).is_absolute()]
    for cache in (".npm", "AppData/Local/npm-cache"):
        folders += user.glob(
            f"{cache}/_npx/*/node_modules/@modelcontextprotocol/server-memory/dist"
        )
    for name in [given] if given else ["memory.jsonl", "memory.json"]:
        found = {(folder / name).resolve() for folder in folders if (folder / name).is_file()}
        if len(found) == 1:
            return str(found.pop())
        if found:
            raise NotFound(f"its graph is one of {', '.join(sorted(map(str, found)))}")
    raise NotFound(f"its graph file was not found, and it sets no absolute {GRAPH}")
