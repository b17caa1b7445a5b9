import json
import os
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest

from merkwerk.errors import MerkwerkError
from merkwerk.install import selftest
from merkwerk.install.catalog import command_of, known_clients
from merkwerk.install.config import Config
from support import MERKWERK
from support.clients import TOKEN, run
from support.installing import cli, install

NAMES = ["claude-code", "claude-desktop", "codex", "gemini", "cursor", "vscode", "opencode"]
NAMES += ["antigravity", "windsurf", "zed", "cline", "copilot"]
posix = pytest.mark.skipif(os.name == "nt", reason="needs modes and links")
pytestmark = pytest.mark.usefixtures("quick_install")


def config(name, content=None):
    path = known_clients(Path.home())[name].path
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


def servers(name):
    return Config(config(name)).get([known_clients(Path.home())[name].key])


def test_all_clients_there_and_back(user, profile):
    profile["user"].write_text("Likes tea.\n")
    before = set(user.rglob("*"))
    assert "would write" in install(*NAMES, "--dry-run", "--hooks")
    assert set(user.rglob("*")) == before
    done = run("install", "--no-runtime", *NAMES)
    assert done.returncode == 0, done.stderr
    assert "Self-test passed" in done.stdout
    assert "AGENTS.md" in done.stdout
    assert "old config back" in done.stderr
    assert not (user / ".claude/settings.json").exists()
    for name in NAMES:
        entry = servers(name)["merkwerk"]
        assert command_of(entry) == [MERKWERK, "stdio", "--client", name]
        env = entry["environment" if name == "opencode" else "env"]
        assert env == {"MERKWERK_MODEL": "off", "ECC_MEMORY_ALLOW_USER_SCOPE": "1"}
    assert install().count("up to date") == len(NAMES)
    cli("uninstall")
    assert set(user.rglob("*")) == before


SAMPLES = [
    ("gemini", ""),
    ("gemini", "// nothing yet"),
    ("gemini", '{"theme":"dark"}'),
    ("gemini", '{\n    "mcpServers": {}\n}'),
    ("gemini", '\ufeff{\r\n\t"mcpServers": {\r\n\t\t"a": {"url": "//ä"} // mine\r\n\t}\r\n}\r\n'),
    ("opencode", '{\n  /* } */\n  "mcp": {\n    "a": {},\n    // "b": {},\n  },\n}\n'),
    ("zed", '// mine\n{\n  "theme": "One Dark",\n}\n'),
    ("codex", '# mine\nmodel = "m"'),
    ("codex", '[mcp_servers.a]\r\ncommand = "a" # mine\r\n\r\n# next\r\n[tui]\r\nx = 1\r\n'),
    ("codex", '[mcp_servers.a]\ncommand = "a"\n[tui]\nx = 1\n[mcp_servers.b]\ncommand = "b"\n'),
    ("codex", 'mcp_servers = { a = { command = "a" } }\n'),
    ("codex", 'mcp_servers.a.command = "a"\nmodel = "m"\n'),
]


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize(("name", "text"), SAMPLES)
def test_only_our_entry_changes(name, text, edited):
    path = config(name, text)
    before, others = Config(path).data, servers(name)
    install(name)
    written = path.read_bytes().decode()
    rest = iter(written)
    assert name == "codex" or all(character in rest for character in text)
    assert "\r" not in text or written.count("\n") == written.count("\r\n")
    assert servers(name) == others | {"merkwerk": servers(name)["merkwerk"]}
    if name == "codex":
        assert tomllib.loads(written)["mcp_servers"]["merkwerk"]["command"] == MERKWERK
    assert [p.read_bytes() for p in path.parent.glob("*.bak")] == [text.encode()]
    if edited:
        path.write_bytes(path.read_bytes() + b"\n")
    cli("uninstall", name)
    assert Config(path).data == before
    assert edited or path.read_bytes() == text.encode()
    for comment in ("mine", "# next", '// "b"', "nothing yet"):
        assert (comment in text) == (comment in path.read_text("utf-8"))


@pytest.mark.parametrize(
    ("name", "text"),
    [("gemini", "{"), ("gemini", "[]"), ("gemini", '{"mcpServers": []}'), ("codex", "a = ")],
)
def test_a_broken_config_is_left_alone(name, text):
    path = config(name, text)
    assert "left alone" in install(name, "cursor", status=1)
    assert path.read_text() == text
    assert "merkwerk" in servers("cursor")


@posix
def test_mode_and_link_stay(user):
    real = user / "dotfile"
    real.write_text("{}")
    real.chmod(0o640)
    config("claude-code").symlink_to(real)
    install("claude-code")
    assert config("claude-code").is_symlink()
    assert "merkwerk" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", ["cursor", "codex"])
def test_running_again_keeps_what_the_user_added(name):
    install(name, "--tools", "graph")
    file, keys = Config(config(name)), [known_clients(Path.home())[name].key, "merkwerk"]
    file.put([*keys, "timeout"], 5)
    file.put([*keys, "env", "MINE"], "1")
    file.put([*keys, "args"], [*file.get(keys)["args"], "--read-only"])
    file.write(file.content)
    install(name, "--tools", "core")
    entry = servers(name)["merkwerk"]
    assert (entry["timeout"], entry["env"]["MINE"]) == (5, "1")
    assert entry["args"][3:] == ["--read-only", "--tools", "core"]


def test_replace(user, monkeypatch):
    graph = str(user / "old.jsonl")
    reference = {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"]}
    old = {
        "ecc-memory": {"command": "node", "env": {"ECC_MEMORY_USER_ROOT": "/notes"}},
        "memory": reference | {"env": {"MEMORY_FILE_PATH": graph}},
        "unplaced": reference,
    }
    config("cursor", {"mcpServers": old})
    assert install("cursor").count("--replace") == 3
    assert "Kept 'unplaced'" in install("cursor", "codex", "--replace")
    assert set(servers("cursor")) == {"merkwerk", "unplaced"}
    assert servers("codex")["merkwerk"]["env"]["MEMORY_FILE_PATH"] == graph
    monkeypatch.setenv("MEMORY_FILE_PATH", "other.jsonl")
    install("cursor")
    env = servers("cursor")["merkwerk"]["env"]
    assert (env["MEMORY_FILE_PATH"], env["ECC_MEMORY_USER_ROOT"]) == (graph, "/notes")
    cli("uninstall")
    assert servers("cursor") == old


def test_remote(monkeypatch):
    install(*NAMES)
    monkeypatch.setenv("MCP_AUTH_TOKEN", TOKEN)
    url = "http://127.0.0.1:4568"
    assert TOKEN not in install("--url", url, "--dry-run") + install("--url", url)
    assert "url" not in servers("claude-desktop")["merkwerk"]
    for name in set(NAMES) - {"claude-desktop"}:
        entry = servers(name)["merkwerk"]
        key = "serverUrl" if name in ("antigravity", "windsurf") else "url"
        assert (entry[key], command_of(entry)) == (f"{url}/mcp", [])
        headers = entry["http_headers" if name == "codex" else "headers"]
        assert headers == {"Authorization": f"Bearer {TOKEN}"}
    assert "Connectors" in install("claude-desktop", "--url", url, status=1)
    install()
    assert all(TOKEN not in config(name).read_text() for name in NAMES)
    assert all(url not in config(name).read_text() for name in NAMES)


@pytest.mark.parametrize(
    "args",
    [
        "emacs",
        "zed --hooks",
        "zed --capture",
        "codex --tools x",
        "codex --url x",
        "codex --url http://[::1]",
    ],
)
def test_bad_arguments_change_nothing(args, user):
    with pytest.raises(MerkwerkError):
        install(*args.split())
    assert not list(user.iterdir())


def test_without_a_client_it_ends_well_and_names_commands_that_work(tmp_path, monkeypatch):
    fetched = []
    monkeypatch.setattr("merkwerk.cli.install.fetch_model", fetched.append)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/ferry.md").write_text("The ferry leaves at nine.")
    said = install()
    assert "No client was found" in said
    assert len(fetched) == 1
    filled = said.replace("FOLDER", "../notes").replace("your question", "ferry")
    steps = [shlex.split(line) for line in filled.splitlines() if line.startswith("  ")]
    answers = [subprocess.check_output(step, text=True) for step in steps]
    assert "leaves at nine" in answers[-1]
    monkeypatch.setenv("PATH", str(Path(MERKWERK).parent))
    assert "\n  merkwerk recall" in install()


@pytest.mark.parametrize(
    ("name", "variable", "file"),
    [
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("antigravity", "HOME", ".gemini/config/mcp_config.json"),
        ("windsurf", "HOME", ".codeium/windsurf/mcp_config.json"),
        ("cline", "HOME", ".cline/data/settings/cline_mcp_settings.json"),
        ("cline", "CLINE_DIR", "data/settings/cline_mcp_settings.json"),
        ("copilot", "COPILOT_HOME", "mcp-config.json"),
    ],
)
def test_a_client_is_found_where_it_keeps_its_file(name, variable, file, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    (path := tmp_path / "moved" / file).parent.mkdir(parents=True)
    install()
    assert json.loads(path.read_text())["mcpServers"]["merkwerk"]["args"] == [
        "stdio",
        "--client",
        name,
    ]


def test_copilot_gets_all_tools_until_the_user_chooses():
    install("copilot")
    assert servers("copilot")["merkwerk"]["tools"] == ["*"]
    config("copilot", config("copilot").read_text().replace('"*"', '"recall"'))
    install("copilot")
    assert servers("copilot")["merkwerk"]["tools"] == ["recall"]


def test_paths_on_other_systems(user):
    mac = known_clients(user, {}, "darwin")["vscode"].path
    assert mac == user / "Library/Application Support/Code/User/mcp.json"
    zed = {"linux": ".config/zed", "darwin": ".config/zed", "win32": "AppData/Roaming/Zed"}
    for platform, folder in zed.items():
        assert known_clients(user, {}, platform)["zed"].path == user / folder / "settings.json"
    (package := user / "AppData/Local/Packages/Claude_abc").mkdir(parents=True)
    desktop = known_clients(user, {}, "win32")["claude-desktop"].path
    assert desktop.parent == package / "LocalCache/Roaming/Claude"


def test_selftest_leaves_the_home_alone_and_notices_a_dead_server(user, monkeypatch):
    assert json.loads(run("selftest", "--json").stdout)["ok"]
    assert not list(user.iterdir())
    missing = user / "missing"
    monkeypatch.undo()
    assert str(missing) in selftest.selftest(missing)["server"]
