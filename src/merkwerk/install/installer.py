"""Adding Merkwerk's entry and hooks to a client's configuration, and taking them out again."""

import os
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from merkwerk.access import is_loopback
from merkwerk.errors import BadSetting, NotFound
from merkwerk.install import hooks, takeover
from merkwerk.install.catalog import SERVER, Client, Entry, command_of
from merkwerk.install.config import Config
from merkwerk.install.receipts import Receipt, Receipts
from merkwerk.install.takeover import GRAPH
from merkwerk.settings import MIN_TOKEN_LENGTH, Settings
from merkwerk.storage import files

# Cline may nest either kind under "transport", which then beats the fields beside it.
_LOCAL_KEYS = {"type", "transport", "command", "args", "env", "environment", "env_vars", "cwd"}
_REMOTE_KEYS = {
    *("type", "transport", "url", "serverUrl", "httpUrl", "oauth"),
    *("headers", "http_headers", "env_http_headers", "bearer_token_env_var"),
}


@dataclass(frozen=True)
class Remote:
    url: str
    token: str = field(repr=False)

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or parts.query or "@" in parts.netloc:
            raise BadSetting("--url must look like https://memory.example.org/mcp, with no token.")
        if len(self.token) < MIN_TOKEN_LENGTH or not all("!" <= c <= "~" for c in self.token):
            raise BadSetting(
                f"--url needs the server's token ({MIN_TOKEN_LENGTH} or more ASCII characters, "
                "no spaces). Give --token or set MCP_AUTH_TOKEN."
            )

    @property
    def endpoint(self) -> str:
        return self.url if urlsplit(self.url).path.strip("/") else self.url.rstrip("/") + "/mcp"

    @property
    def exposed(self) -> bool:
        parts = urlsplit(self.url)
        return parts.scheme == "http" and not is_loopback(parts.hostname)


@dataclass
class Edit:
    """One file's edits, not yet written."""

    config: Config
    receipt: Receipt
    summary: str = ""
    notices: list[str] = field(default_factory=list)

    @property
    def changes(self) -> bool:
        return self.config.content != self.config.original


@dataclass
class Installer:
    settings: Settings
    program: Path
    tools: str | None = None
    remote: Remote | None = None
    replace: bool = False
    env: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)

    def __post_init__(self) -> None:
        self.receipts = Receipts(self.settings.home)
        self.graphs = {r.settings[GRAPH] for r in self.receipts.all.values() if GRAPH in r.settings}
        """The paths of the graph files that were taken over from other servers."""

    def open(self, client: Client) -> Edit:
        """Read the file and, if asked, take over. Do this for all clients before any `connect`."""
        if self.remote and client.remote_fields is None:
            raise BadSetting(
                "Claude Desktop's file cannot hold a remote server. "
                "Add the address in the app, under Settings > Connectors."
            )
        edit = Edit(Config(client.path), self.receipts.of(client.path))
        for name, entry in takeover.predecessors(edit.config.get([client.key])).items():
            if self.replace:
                self._take_over(client, edit, name, entry)
            elif not self.remote:
                edit.notices.append(f"Found the memory server {name!r}. --replace takes it over.")
        return edit

    def _take_over(self, client: Client, edit: Edit, name: str, entry: Entry) -> None:
        try:
            taken = takeover.settings_of(client, entry, self.settings.user_folder)
            if any(edit.receipt.settings.get(key, value) != value for key, value in taken.items()):
                raise NotFound("its settings differ from those of another replaced entry")
        except NotFound as error:
            edit.notices.append(f"Kept {name!r}: {error}. Use `merkwerk import PATH` for its data.")
            return
        ours = edit.config.get([client.key, SERVER])
        edit.config.put([client.key, SERVER, client.env_key], client.env_of(ours) | taken)
        edit.config.drop([client.key, name])
        edit.receipt.replaced[name] = entry
        edit.receipt.settings |= taken
        where = f", on {taken[GRAPH]}" if GRAPH in taken else ""
        edit.notices.append(f"Replaces {name!r}{where}.")
        if GRAPH in taken:
            self.graphs.add(taken[GRAPH])
            if "node_modules" in taken[GRAPH]:
                edit.notices.append(f"npm may delete that file. Move it and change {GRAPH}.")

    def connect(self, client: Client, edit: Edit) -> None:
        old = edit.config.get([client.key, SERVER])
        if self.remote:
            headers = edit.config.get([client.key, SERVER, client.headers_key])
            headers = headers | {"Authorization": f"Bearer {self.remote.token}"}
            new = {client.url_key: self.remote.endpoint, client.headers_key: headers}
            new = (client.remote_fields or {}) | new
            stale = _LOCAL_KEYS | {"httpUrl", "bearer_token_env_var"}
            edit.summary = f"{self.remote.endpoint} with the token"
            if os.name != "nt" and client.path.exists() and client.path.stat().st_mode & 0o044:
                edit.notices.append(f"Others may read the token. Run: chmod 600 {client.path}")
        else:
            env = self._environment(client, edit, old)
            name = env.get("ECC_MEMORY_HARNESS") or client.name
            command = [str(self.program), "stdio", "--client", name, *self._flags(old)]
            new, stale = client.local(command, env), _REMOTE_KEYS
            edit.summary = shlex.join(command)
        kept = {key: value for key, value in old.items() if key not in stale}
        edit.config.put([client.key, SERVER], client.defaults | kept | new)

    def _environment(self, client: Client, edit: Edit, old: Entry) -> dict[str, str]:
        """Returns the variables with absolute paths: a client passes few on, and starts
        anywhere."""
        resolved = {
            "MERKWERK_HOME": self.settings.home,
            GRAPH: self.settings.graph_path,
            "MERKWERK_MODEL": self.settings.model or "off",
            "HF_HOME": Path(self.env.get("HF_HOME", "")).expanduser().absolute(),
        }
        given = {name: str(value) for name, value in resolved.items() if self.env.get(name)}
        before = client.env_of(old)
        taken = {name: before.get(name, value) for name, value in edit.receipt.settings.items()}
        # A new client joins the graph that was taken over, or the two would share no entities.
        joins = len(self.graphs) == 1 and not command_of(old)
        joined = {GRAPH: min(self.graphs)} if joins else {}
        return joined | before | given | taken | {"ECC_MEMORY_ALLOW_USER_SCOPE": "1"}

    def _flags(self, old: Entry) -> list[str]:
        """The flags that the entry has, with `--tools` renewed if given."""
        command = command_of(old)
        words = iter(command[command.index("stdio") + 1 :] if "stdio" in command else ())
        ours, kept = ("--client", "--tools") if self.tools else ("--client",), []
        for word in words:
            if word in ours:
                next(words, None)
            elif word.partition("=")[0] not in ours:
                kept.append(word)
        return kept + (["--tools", self.tools] if self.tools else [])

    def add_hooks(
        self, client: Client, path: Path, connected: Edit, events: Collection[str]
    ) -> Edit:
        """Returns the edit that adds the hooks.

        For Gemini CLI, which has one file, it is `connected`.
        """
        env = client.env_of(connected.config.get([client.key, SERVER]))
        is_same = path == client.path
        edit = connected if is_same else Edit(hooks.open_file(path), self.receipts.of(path))
        added = hooks.add(client, edit.config, events, self.program, hooks.flags_for(client, env))
        form = hooks.FORMS[client.name]
        names = dict.fromkeys(form.events[event] for event in added)
        edit.notices += [f"hooks for {', '.join(names)}", form.advice]
        return edit


def disconnect(client: Client, path: Path, receipts: Receipts) -> Edit | None:
    """The edits that take Merkwerk out of one of the client's files, if it is in there."""
    if SERVER.encode() not in files.read_bytes(path):
        return None
    edit = Edit(hooks.open_file(path), receipts.of(path))
    if path == client.hooks_path:
        hooks.remove(client, edit.config, edit.receipt)
    if path == client.path and SERVER in (servers := edit.config.get([client.key])):
        for name, entry in edit.receipt.replaced.items():
            if name not in servers:
                edit.config.put([client.key, name], entry)
                edit.notices.append(f"Brings back {name!r}.")
        edit.config.drop([client.key, SERVER])
    return edit if edit.changes else None
