"""The real assistants from npm, without a login, talking to the stand-in and to nothing else."""

import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass

from support import ROOT, require, stand_in
from support.stand_in import ADDRESS, DONE, TOKENS

PATIENCE = 180
_NAMESPACE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@functools.cache
def _loopback_only():
    """The switches below only ask for silence. A network namespace, where allowed, enforces it."""
    if not shutil.which("unshare"):
        return []
    probe = subprocess.run([*_NAMESPACE, "true"], capture_output=True)
    return _NAMESPACE if probe.returncode == 0 else []


def _kill(process):
    """With its children: the clients are launchers, and start servers of their own."""
    if os.name == "nt":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


@dataclass
class Turn:
    requests: list[dict]

    @property
    def sent(self):
        """All that the model was shown."""
        return json.dumps(self.requests, ensure_ascii=False)

    @property
    def results(self):
        """The part of that which came from tools."""
        found = [part for request in self.requests for part in stand_in.tool_results(request)]
        return json.dumps(found, ensure_ascii=False)


class Assistant:
    """One client in a throwaway home, started in a repository of its own."""

    name: str
    program: str
    tool_prefix: str
    resuming = ("--continue",)

    def __init__(self, user):
        tools = ROOT / ".tools" / self.name / "node_modules/.bin"
        self.path = require(tools / (self.program + (".cmd" if os.name == "nt" else "")))
        self.user, self.folder = user, (user.parent / f"{self.name}-repository").resolve()
        subprocess.run(["git", "init", "-q", self.folder], check=True)
        # Built from nothing, so that no key or proxy of the developer's reaches a client.
        kept = ("PATH", "PATHEXT", "SYSTEMROOT", "COMSPEC", "LANG")
        kept += ("MERKWERK_MODEL", "MERKWERK_RESIDENT", "MERKWERK_RUN_DIR")
        self.env = {name: os.environ[name] for name in kept if name in os.environ}
        self.env |= dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"), str(user))
        (user / "tmp").mkdir(exist_ok=True)
        self.env |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(user / "tmp"))
        self.env |= {"NO_COLOR": "1"} | self.prepare()

    @contextlib.contextmanager
    def started(self, *args, script=()):
        # -P: the stand-in's neighbours must not shadow modules of the same name.
        wrapper = [sys.executable, "-P", stand_in.__file__, json.dumps(script), self._log]
        with subprocess.Popen(
            [*_loopback_only(), *wrapper, self.path, *args],
            env=self.env,
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
        ) as process:
            watchdog = threading.Timer(PATIENCE, _kill, [process])
            watchdog.start()
            try:
                yield process
            finally:
                watchdog.cancel()
                _kill(process)

    @property
    def _log(self):
        return self.user.parent / f"{self.name}-requests.json"

    def run(self, *args, script=()):
        with self.started(*args, script=script) as process:
            output = process.communicate()[0]
        assert process.returncode == 0, output
        return output

    def status(self):
        """The client's own report on its servers."""
        return self.run("mcp", "list")

    def finding(self, tool):
        """The calls that a model must make before it can use a tool."""
        return []

    def turn(self, prompt, tool=None, again=False, **arguments):
        """One prompt, which the model answers with a call of Merkwerk's `tool`, if given.

        With `again`, it goes to the last session.
        """
        name = self.tool_prefix + (tool or "recall")
        script = [*self.finding(name), {"name": name, "arguments": arguments}] if tool else []
        output = self.run(*self.asking(prompt, name, self.resuming if again else ()), script=script)
        assert DONE in output, output
        return Turn(json.loads(self._log.read_text(encoding="utf-8")))

    def compact(self):
        """Has the last session compacted, now or at the start of its next turn."""
        self.env[TOKENS] = "900000"
        self.turn("Go on.", again=True)
        del self.env[TOKENS]


class ClaudeCode(Assistant):
    name, program, tool_prefix = "claude-code", "claude", "mcp__merkwerk__"

    def prepare(self):
        trusted = {self.folder.as_posix(): {"hasTrustDialogAccepted": True}}
        _write(self.user / ".claude.json", json.dumps({"projects": trusted}))
        return {
            "ANTHROPIC_BASE_URL": ADDRESS,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
        }

    def finding(self, tool):
        """The turn may begin while the server is still starting. The search waits for it."""
        return [{"name": "ToolSearch", "arguments": {"query": f"select:{tool}"}}]

    def asking(self, prompt, tool, resuming):
        return ["-p", prompt, "--allowedTools", tool, *resuming]

    def compact(self):
        self.run("-p", "/compact", "--continue")


class Codex(Assistant):
    name, program, tool_prefix = "codex", "codex", ""
    resuming = ("resume", "--last")

    def prepare(self):
        _write(
            self.user / ".codex/config.toml",
            "check_for_update_on_startup = false\n"
            "model_auto_compact_token_limit = 100000\n"
            "analytics.enabled = false\n"
            "feedback.enabled = false\n"
            "features.plugins = false\n",
        )
        return {}

    def status(self):
        """`codex mcp list` starts no server, so this asks the app server."""
        hello = {"clientInfo": {"name": "tests", "version": "1"}}
        with self.started("app-server") as process:

            def ask(key, method, params):
                message = {"id": key, "method": method, "params": params}
                print(json.dumps(message), file=process.stdin, flush=True)
                for line in process.stdout:
                    if line.startswith("{") and json.loads(line).get("id") == key:
                        return json.loads(line)
                raise AssertionError(f"Codex did not answer {method}.")

            ask(1, "initialize", hello)
            print(json.dumps({"method": "initialized"}), file=process.stdin, flush=True)
            return ask(2, "mcpServerStatus/list", {})["result"]["data"]

    def asking(self, prompt, tool, resuming):
        config = (self.user / ".codex/config.toml").read_text(encoding="utf-8")
        provider = f'{{name="scripted",base_url="{ADDRESS}",wire_api="responses"}}'
        return [
            *("exec", "--dangerously-bypass-hook-trust"),  # a user would trust them with /hooks
            *("-m", "scripted", "-c", 'model_provider="scripted"'),
            *("-c", f"model_providers.scripted={provider}"),
            # Otherwise the turn may begin before the server has listed its tools.
            *("-c", "mcp_servers.merkwerk.required=true") * ("mcp_servers.merkwerk" in config),
            *resuming,
            prompt,
        ]


class Gemini(Assistant):
    name, program, tool_prefix = "gemini", "gemini", "mcp_merkwerk_"
    resuming = ("--resume", "latest")

    def prepare(self):
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        _write(self.user / ".gemini/settings.json", json.dumps(settings))
        return {
            "GOOGLE_GEMINI_BASE_URL": ADDRESS,
            "GEMINI_API_KEY": "dummy",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def asking(self, prompt, tool, resuming):
        return ["-m", "gemini-2.5-flash", "--allowed-tools", tool, *resuming, "-p", prompt]

    def compact(self):
        path = self.user / ".gemini/settings.json"
        settings = json.loads(path.read_text(encoding="utf-8"))
        self.turn("Some words to sum up. " * 500, again=True)
        _write(path, json.dumps(settings | {"model": {"compressionThreshold": 0.000001}}))
        self.turn("Go on.", again=True)
        _write(path, json.dumps(settings))


class OpenCode(Assistant):
    name, program, tool_prefix = "opencode", "opencode", "merkwerk_"

    def prepare(self):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": ADDRESS},
            "models": {"model": {"limit": {"context": 200_000, "output": 1000}}},
        }
        quiet = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {f"OPENCODE_DISABLE_{what}": "1" for what in quiet} | {
            "OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"scripted": provider}}),
            # With any plugin it first fetches a package, and would retry for over a minute.
            "npm_config_offline": "true",
        }

    def asking(self, prompt, tool, resuming):
        return ["run", "-m", "scripted/model", *resuming, prompt]
