"""`merkwerk install`, `uninstall` and `selftest`."""

import contextlib
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer, prompt

from merkwerk.caller import parse_toolsets
from merkwerk.cli.options import Json, Tools, open_memory
from merkwerk.cli.output import progress, say, say_json, warn
from merkwerk.cli.upkeep import fetch_model
from merkwerk.errors import BadSetting, MerkwerkError, NotFound
from merkwerk.hooks.runs import CAPTURE_EVENTS, CONTEXT_EVENTS
from merkwerk.settings import Settings

if TYPE_CHECKING:
    from merkwerk.install.catalog import Client
    from merkwerk.install.installer import Edit, Installer

commands = Typer()

Clients = Annotated[
    list[str] | None,
    Argument(
        metavar="CLIENT",
        help="claude-code, claude-desktop, codex, gemini, cursor, vscode, opencode, antigravity, "
        "windsurf, zed, cline or copilot.",
    ),
]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would change, and change nothing.")]
Events = tuple[str, ...]

QUESTION = """Hooks bring your profile and matching memories to {clients} without a tool call.
Capture keeps each conversation on this machine, so that other assistants can search it.
Add both (y), only the hooks (h), or neither (n)?"""
RESTART = (
    "A running client may write its old config back. Quit it fully and start it again; "
    "if the change is gone then, run this again while it is closed."
)
ADVICE = """
To share notes across repositories by default, add this to CLAUDE.md or AGENTS.md:

  ## Memory
  Call `recall` before you start a task, and `remember` for lasting facts and preferences.
  Save notes with `memory_save` and scope "user", unless they concern only this repository.
  Search notes with `memory_search` and scopes ["user", "project", "team"]."""
NEXT_STEPS = """
Next, bring in a folder of Markdown and ask about it:

  {merkwerk} import FOLDER --scope user
  {merkwerk} recall "your question"

To connect a client that you add later, run: {merkwerk} install"""


@commands.command()
def install(
    names: Clients = None,
    url: Annotated[str | None, Option(help="Register this remote server instead.")] = None,
    token: Annotated[str | None, Option(help="For --url. [default: MCP_AUTH_TOKEN]")] = None,
    tools: Tools = None,
    replace: Annotated[
        bool, Option("--replace", help="Take over ecc-memory and reference-server entries.")
    ] = False,
    hooks: Annotated[
        bool, Option("--hooks", help="Add hooks that bring memories without a tool call.")
    ] = False,
    capture: Annotated[
        bool, Option("--capture", help="Add hooks that keep each conversation for searching.")
    ] = False,
    no_runtime: Annotated[
        bool, Option("--no-runtime", help="In a checkout, register this command, not a copy.")
    ] = False,
    dry_run: DryRun = False,
) -> None:
    """Connect assistants to the memory. With no name, all that are found."""
    from merkwerk.install import runtime
    from merkwerk.install.hooks import installed
    from merkwerk.install.installer import Installer, Remote
    from merkwerk.install.takeover import adopt

    settings = Settings.load()
    if url is not None and (tools is not None or replace or hooks or capture):
        raise BadSetting(
            "--tools, --replace, --hooks and --capture are for a local server, not for --url. "
            "Limit a remote server's tools there, with: merkwerk token add NAME --tools LIST"
        )
    if token and url is None:
        raise BadSetting("--token needs --url.")
    secret = (token or os.environ.get("MCP_AUTH_TOKEN", "")).strip()
    remote = None if url is None else Remote(url, secret)
    toolsets = None if tools is None else ",".join(sorted(parse_toolsets(tools)))
    clients = [client for client in _chosen(names, settings) if names or client.present]
    if remote and not clients:
        raise NotFound("No client was found. Name one, as in: install claude-code --url URL")
    events = _events(hooks, capture)
    if events and not any(client.hooks_path for client in clients):
        able = ", ".join(client.name for client in _chosen(None, settings) if client.hooks_path)
        raise BadSetting(f"--hooks and --capture need one of these clients: {able}.")
    # Hooks that are there are renewed unasked, or they would go on running the old program.
    wanted = {c.name: events or (() if remote else tuple(installed(c))) for c in clients}
    if not (events or remote or dry_run) and _on_terminal():
        wanted |= _ask_for_hooks(clients, settings.home)
    if remote and remote.exposed:
        warn("Warning: over http the token and the memories travel unencrypted.")
    source = None if no_runtime or remote else runtime.checkout()
    program = runtime.launcher(settings.home) if source else runtime.current_program()
    if source and dry_run:
        say(f"Would install the runtime: {program}")
    elif source:
        with progress("Installing the runtime", None):
            changed = runtime.install(source, settings.home)
        say(f"{'Installed the runtime' if changed else 'The runtime is up to date'}: {program}")
    installer = Installer(settings, program, toolsets, remote, replace)
    failed = _connect(installer, clients, wanted, dry_run, named=bool(names))
    if not dry_run and not remote:
        warn(*adopt(settings, installer.receipts))
    passed = True
    if not clients:
        say("No client was found. The commands work without one.")
    connected = len(failed) < len(clients)
    if not dry_run and (connected or not clients):
        if not remote:
            try:
                with open_memory() as memory:
                    fetch_model(memory)
            except (MerkwerkError, OSError) as error:
                warn(f"Warning: the model was not fetched. {error}")
            passed = _selftest(program)
        if connected:
            warn(RESTART)
            say(ADVICE)
        if passed and not remote:
            say(NEXT_STEPS.format(merkwerk=_as_typed(program)))
    raise Exit(bool(failed) or not passed)


@commands.command()
def uninstall(names: Clients = None, dry_run: DryRun = False) -> None:
    """Remove what `install` added. With no name, from all clients. Keeps all memories."""
    from merkwerk.install import hooks, runtime
    from merkwerk.install.installer import disconnect
    from merkwerk.install.receipts import Receipts
    from merkwerk.install.takeover import adopt
    from merkwerk.resident import control

    settings = Settings.load()
    receipts, removed = Receipts(settings.home), False
    failed: set[str] = set()
    for client in _chosen(names, settings):
        for path in dict.fromkeys([client.hooks_path or client.path, client.path]):
            with _reporting(client, failed):
                if edit := disconnect(client, path, receipts):
                    backup = None if dry_run else receipts.take_back(edit.config)
                    verb = "would remove from" if dry_run else "removed from"
                    _report(client, verb, edit, backup)
                    removed = True
                elif not dry_run:
                    receipts.forget(path)
        if not dry_run:
            hooks.forget(settings.home, client)
    if not removed and not failed:
        say("No client had an entry to remove.")
    elif removed and not dry_run:
        adopt(settings, receipts)
        warn(RESTART)
    # A receipt that is left belongs to a config elsewhere, as under another CODEX_HOME.
    in_use = names or failed or (receipts.all and not dry_run)
    if not (in_use or dry_run) and control.stop(settings.home):
        say("Stopped the resident.")
    if not in_use and (folder := settings.home / "runtime").exists():
        if dry_run:
            say(f"Would remove the runtime: {folder}")
        elif runtime.remove(settings.home):
            say(f"Removed the runtime: {folder}")
        else:
            warn(f"The runtime is in use. Quit the clients, then delete {folder}")
    say(f"All memories stay in {settings.home} and in the notes folders.")
    raise Exit(bool(failed))


@commands.command()
def selftest(as_json: Json = False) -> None:
    """Start a server in a throwaway home; save to and search each store. Exits 1 on failure."""
    from merkwerk.install.runtime import current_program

    raise Exit(not _selftest(current_program(), as_json))


def _events(hooks: bool, capture: bool) -> Events:
    return (*(CONTEXT_EVENTS if hooks else ()), *(CAPTURE_EVENTS if capture else ()))


def _on_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def _ask_for_hooks(clients: list["Client"], home: Path) -> dict[str, Events]:
    """Ask once for all clients that have no hooks and for which none were declined."""
    from merkwerk.install import hooks

    able = (client for client in clients if client.hooks_path)
    new = [c for c in able if not hooks.installed(c) and not hooks.was_declined(home, c)]
    if not new:
        return {}
    question, choice = QUESTION.format(clients=", ".join(client.name for client in new)), ""
    while choice not in ("y", "h", "n"):
        choice = prompt(question, default="n", err=True).strip().lower()[:1]
    if choice == "n":
        for client in new:
            hooks.decline(home, client)
        warn("To add them later, run install with --hooks, --capture or both.")
    return {client.name: _events(choice != "n", choice == "y") for client in new}


def _as_typed(program: Path) -> str:
    """Returns the program as the user must type it: by its bare name if the shell finds it."""
    found = shutil.which("merkwerk")
    if found and Path(found).resolve() == program.resolve():
        return "merkwerk"
    return shlex.quote(program.as_posix())


def _chosen(names: list[str] | None, settings: Settings) -> list["Client"]:
    from merkwerk.install.catalog import known_clients

    known = known_clients(settings.user_folder)
    if unknown := [name for name in names or () if name not in known]:
        raise BadSetting(f"There is no client {unknown[0]!r}. Choose from: {', '.join(known)}.")
    return [client for name, client in known.items() if not names or name in names]


def _connect(
    installer: "Installer",
    clients: list["Client"],
    events: dict[str, Events],
    dry_run: bool,
    named: bool,
) -> set[str]:
    """Returns the clients that failed. One client's broken file does not stop the others."""
    failed: set[str] = set()
    opened = []
    for client in clients:
        skipped = installer.remote and client.remote_fields is None and not named
        with _reporting(client, set() if skipped and len(clients) > 1 else failed):
            opened.append((client, installer.open(client)))

    def write(client: "Client", edit: "Edit") -> None:
        if edit.changes and not dry_run:
            _report(client, "wrote", edit, installer.receipts.apply(edit.config, edit.receipt))
        else:
            _report(client, "would write" if edit.changes else "up to date in", edit, None)

    for client, edit in opened:
        with _reporting(client, failed):
            installer.connect(client, edit)
            if (path := client.hooks_path) and events[client.name]:
                if path != client.path:  # a broken file of hooks must not cost the server
                    write(client, edit)
                edit = installer.add_hooks(client, path, edit, events[client.name])
            write(client, edit)
    return failed


@contextlib.contextmanager
def _reporting(client: "Client", failed: set[str]) -> Iterator[None]:
    try:
        yield
    except (MerkwerkError, OSError) as error:
        warn(f"{client.name}: {error}")
        failed.add(client.name)


def _report(client: "Client", verb: str, edit: "Edit", backup: Path | None) -> None:
    details = (edit.summary, *edit.notices, f"Backup: {backup}" if backup else "")
    say(f"{client.name}: {verb} {edit.config.path}", *(f"  {line}" for line in details if line))


def _selftest(program: Path, as_json: bool = False) -> bool:
    from merkwerk.install import selftest

    results = selftest.selftest(program)
    problems = {name: problem for name, problem in results.items() if problem is not None}
    if as_json:
        say_json({"ok": not problems, "checks": list(results), "problems": problems})
    elif problems:
        warn(*(f"Self-test failed, {name}: {problem}" for name, problem in problems.items()))
    else:
        say(f"Self-test passed: {', '.join(results)}.")
    return not problems
