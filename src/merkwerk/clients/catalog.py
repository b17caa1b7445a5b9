"""The clients: where each keeps its servers, and how it spells an entry."""

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SERVER = "merkwerk"
Entry = dict[str, Any]


@dataclass(frozen=True)
class Client:
    name: str
    path: Path
    program: str | None = None
    key: str = "mcpServers"
    local_fields: Entry = field(default_factory=dict)
    remote_fields: Entry | None = None
    """None for a client that must not get a url entry."""
    env_key: str = "env"
    headers_key: str = "headers"
    folder: Path | None = None
    """The client's own folder, where that is not the one that holds `path`."""

    @property
    def present(self) -> bool:
        has_files = self.path.exists() or (self.folder or self.path.parent).is_dir()
        return has_files or bool(self.program and shutil.which(self.program))

    @property
    def settings_path(self) -> Path:
        return (self.folder or self.path.parent) / "settings.json"

    def local(self, command: list[str], env: Mapping[str, str]) -> Entry:
        split = {"command": command[0], "args": command[1:]}
        start = {"command": command} if self.name == "opencode" else split
        return {**self.local_fields, **start, self.env_key: dict(env)}

    def env_of(self, entry: Entry) -> dict[str, str]:
        env = entry.get(self.env_key)
        return dict(env) if isinstance(env, dict) else {}


def command_of(entry: Entry) -> list[str]:
    parts = (entry.get("command", []), entry.get("args", []))
    return [str(word) for part in parts for word in (part if isinstance(part, list) else [part])]


def known_clients(
    user: Path, env: Mapping[str, str] = os.environ, platform: str = sys.platform
) -> dict[str, Client]:
    def folder(variable: str, default: Path) -> Path:
        return Path(env.get(variable) or default).expanduser().absolute()

    xdg = folder("XDG_CONFIG_HOME", user / ".config")
    apps = {
        "win32": folder("APPDATA", user / "AppData/Roaming"),
        "darwin": user / "Library/Application Support",
    }.get(platform, xdg)
    desktop = apps / "Claude"
    if platform == "win32":  # the packaged app reads its own copy of the roaming folder
        packages = folder("LOCALAPPDATA", user / "AppData/Local").glob("Packages/Claude_*")
        desktop = next((p / "LocalCache/Roaming/Claude" for p in sorted(packages)), desktop)
    opencode = [xdg / "opencode/opencode.jsonc", xdg / "opencode/opencode.json"]
    stdio, http = {"type": "stdio"}, {"type": "http"}
    clients = (
        Client(
            "claude-code",
            folder("CLAUDE_CONFIG_DIR", user) / ".claude.json",
            "claude",
            local_fields=stdio,
            remote_fields=http,
            folder=folder("CLAUDE_CONFIG_DIR", user / ".claude"),
        ),
        Client("claude-desktop", desktop / "claude_desktop_config.json"),
        Client(
            "codex",
            folder("CODEX_HOME", user / ".codex") / "config.toml",
            "codex",
            "mcp_servers",
            remote_fields={},
            headers_key="http_headers",
        ),
        Client("gemini", user / ".gemini/settings.json", "gemini", remote_fields=http),
        Client("cursor", user / ".cursor/mcp.json", "cursor", local_fields=stdio, remote_fields={}),
        Client("vscode", apps / "Code/User/mcp.json", "code", "servers", stdio, http),
        Client(
            "opencode",
            next((path for path in opencode if path.exists()), opencode[0]),
            "opencode",
            "mcp",
            {"type": "local"},
            {"type": "remote", "oauth": False},
            "environment",
        ),
    )
    return {client.name: client for client in clients}
