"""The clients: where each keeps its servers, and how it spells an entry."""

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from merkwerk.hooks.clients import CURSOR_HOOKS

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
    url_key: str = "url"
    defaults: Entry = field(default_factory=dict)
    """Fields that an entry starts with, and that the user may change."""
    traces: tuple[Path, ...] = ()
    """Other folders that show that the client is installed."""
    hooks_path: Path | None = None
    """None for a client that gets no hooks."""

    @property
    def present(self) -> bool:
        folders = (self.folder or self.path.parent, *self.traces)
        has_files = self.path.exists() or any(folder.is_dir() for folder in folders)
        return has_files or bool(self.program and shutil.which(self.program))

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
    zed = {"win32": apps / "Zed", "darwin": user / ".config/zed"}.get(platform, xdg / "zed")
    cline = folder("CLINE_DATA_DIR", folder("CLINE_DIR", user / ".cline") / "data")
    claude = folder("CLAUDE_CONFIG_DIR", user / ".claude")
    codex = folder("CODEX_HOME", user / ".codex") / "config.toml"
    gemini = folder("GEMINI_CLI_HOME", user) / ".gemini/settings.json"
    windsurf = user / ".codeium/windsurf/mcp_config.json"
    stdio, http = {"type": "stdio"}, {"type": "http"}
    clients = (
        Client(
            "claude-code",
            folder("CLAUDE_CONFIG_DIR", user) / ".claude.json",
            "claude",
            local_fields=stdio,
            remote_fields=http,
            folder=claude,
            hooks_path=claude / "settings.json",
        ),
        Client("claude-desktop", desktop / "claude_desktop_config.json"),
        Client(
            "codex",
            codex,
            "codex",
            "mcp_servers",
            remote_fields={},
            headers_key="http_headers",
            hooks_path=codex.with_name("hooks.json"),
        ),
        Client("gemini", gemini, "gemini", remote_fields=http, hooks_path=gemini),
        Client(
            "cursor",
            user / ".cursor/mcp.json",
            "cursor",
            local_fields=stdio,
            remote_fields={},
            hooks_path=user / CURSOR_HOOKS,
        ),
        Client("vscode", apps / "Code/User/mcp.json", "code", "servers", stdio, http),
        Client(
            "opencode",
            next((path for path in opencode if path.exists()), opencode[0]),
            "opencode",
            "mcp",
            {"type": "local"},
            {"type": "remote", "oauth": False},
            "environment",
            hooks_path=xdg / "opencode/plugins/merkwerk.js",
        ),
        Client(
            "antigravity",
            user / ".gemini/config/mcp_config.json",
            "agy",
            remote_fields={},
            url_key="serverUrl",
            traces=(user / ".gemini/antigravity", user / ".gemini/antigravity-cli"),
        ),
        Client("windsurf", windsurf, "windsurf", remote_fields={}, url_key="serverUrl"),
        # Not found by its program: ZFS has a `zed` too.
        Client("zed", zed / "settings.json", key="context_servers", remote_fields={}),
        Client(
            "cline",
            folder("CLINE_MCP_SETTINGS_PATH", cline / "settings/cline_mcp_settings.json"),
            "cline",
            local_fields=stdio,
            remote_fields={"type": "streamableHttp"},
            traces=(cline, apps / "Code/User/globalStorage/saoudrizwan.claude-dev"),
        ),
        Client(
            "copilot",
            folder("COPILOT_HOME", user / ".copilot") / "mcp-config.json",
            "copilot",
            local_fields=stdio,
            remote_fields=http,
            defaults={"tools": ["*"]},
        ),
    )
    return {client.name: client for client in clients}
