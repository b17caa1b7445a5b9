"""Taking over the entries of ecc-memory and the reference server, with their settings and data."""

import json
import os
import re
from pathlib import Path
from typing import Any

from merkwerk.errors import NotFound
from merkwerk.install.catalog import SERVER, Client, Entry, command_of
from merkwerk.install.receipts import Receipts
from merkwerk.settings import ADOPTABLE, ADOPTED_FILE, Settings
from merkwerk.storage import files
from merkwerk.stores.notes.vaults import vaults_of

GRAPH = "MEMORY_FILE_PATH"
_REFERENCE_PACKAGE = "@modelcontextprotocol/server-memory"
_REFERENCE = re.compile(
    r"@modelcontextprotocol[/\\]server-memory(?![\w-])|mcp-server-memory(?![\w-])"
    r"|(?<!\S)mcp/memory(?![\w/-])|[/\\]src[/\\]memory[/\\]dist[/\\]index\.js"
)


def predecessors(servers: dict[str, Any]) -> dict[str, Entry]:
    """Returns the entries of local memory servers. A remote one's data cannot be taken over."""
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
        folders += user.glob(f"{cache}/_npx/*/node_modules/{_REFERENCE_PACKAGE}/dist")
    for name in [given] if given else ["memory.jsonl", "memory.json"]:
        found = {(folder / name).resolve() for folder in folders if (folder / name).is_file()}
        if len(found) == 1:
            return str(found.pop())
        if found:
            raise NotFound(f"its graph is one of {', '.join(sorted(map(str, found)))}")
    raise NotFound(f"its graph file was not found, and it sets no absolute {GRAPH}")


def adopt(settings: Settings, receipts: Receipts) -> list[str]:
    """Make data that was taken over from one client the default of all clients and commands.

    Returns advice for what cannot be adopted, since the default holds data of its own.
    """
    user_notes = vaults_of(None, settings)[-1].root
    pending = Path(f"{settings.graph_path}.pending")
    graph_used = any(files.Signature.of(path).size for path in (settings.graph_path, pending))
    defaults = (settings.graph_path, graph_used), (user_notes, any(user_notes.rglob("*.md")))
    adopted, advice = {}, []
    for name, (default, in_use) in zip(ADOPTABLE, defaults, strict=True):
        taken = {r.settings[name] for r in receipts.all.values() if name in r.settings}
        paths = {Path(os.path.expandvars(text)).expanduser() for text in taken}
        only = min(paths) if len(paths) == 1 else None
        if only and only.is_absolute() and (only == default or not in_use):
            adopted[name] = str(only)
            continue
        advice += [
            f"Only the client that it came from uses {path}; commands and backups use {default}. "
            f"To join them, run `merkwerk import {path}` and remove {name} from that entry."
            for path in sorted(paths - {default})
        ]
    if adopted:
        files.replace(settings.home / ADOPTED_FILE, json.dumps(adopted, indent=2).encode())
    else:
        (settings.home / ADOPTED_FILE).unlink(missing_ok=True)
    return advice
