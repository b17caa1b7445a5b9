"""What `install --hooks` and `--capture` write for each client, and taking it out again."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from merkwerk.hooks import runs
from merkwerk.install import hooks
from merkwerk.install.catalog import known_clients
from support import MERKWERK
from support.installing import cli, install

pytestmark = pytest.mark.usefixtures("quick_install")
NAMES = ["claude-code", "codex", "gemini", "cursor", "opencode"]
WITH_JSON = NAMES[:-1]
MINE = {"type": "command", "command": "date"}


def client(name):
    return known_clients(Path.home())[name]


def file(name, content=None):
    path = client(name).hooks_path
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
    return path


def events(name):
    return set(hooks.installed(client(name)))


def entries(name):
    return json.loads(file(name).read_text())["hooks"]


@pytest.mark.parametrize("name", NAMES)
def test_each_flag_adds_its_own_hooks_and_uninstall_leaves_nothing(name, user, home):
    def everything():
        return {path for path in user.rglob("*") if path.suffix != ".bak"}

    before = everything()
    install(name)
    assert not events(name)
    install(name, "--capture")
    assert {"Stop", "PreCompact"} <= events(name) <= set(runs.CAPTURE_EVENTS)
    said = install(name, "--hooks")
    assert ("/hooks." in said.replace("hooks.json", "")) == (name == "codex")
    assert {"SessionStart", "UserPromptSubmit", "Stop"} <= events(name)
    assert "wrote" not in install(name, "--hooks", "--capture") + install(name)
    runs.note(home, name, "Stop")
    assert "would remove" in cli("uninstall", "--dry-run")
    assert events(name)
    cli("uninstall")
    assert not [path for path in everything() - before if path.is_file()]
    assert not list(home.iterdir())


def test_a_first_install_goes_without_a_trace(user, home):
    install(*NAMES, "--hooks", "--capture")
    cli("uninstall")
    assert list(user.rglob("*")) == [home]


def test_each_client_gets_its_own_form():
    install(*NAMES, "--hooks", "--capture")

    def command(event, name):
        return f"{Path(MERKWERK).as_posix()} hook {event} --client {name} --model off"

    hook = {"type": "command", "command": command("UserPromptSubmit", "gemini"), "timeout": 10_000}
    assert entries("gemini")["BeforeAgent"] == [{"hooks": [hook]}]
    assert entries("gemini")["PreCompress"][0]["matcher"] == "manual"
    assert entries("codex")["SessionEnd"][0]["hooks"][0]["timeout"] == 3
    assert json.loads(file("cursor").read_text())["version"] == 1
    assert entries("cursor")["preCompact"] == [
        {"command": command(event, "cursor"), "timeout": 10}
        for event in ("PostCompact", "PreCompact")
    ]


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize("name", WITH_JSON)
def test_the_users_own_hooks_stay(name, edited):
    mine = {"SessionStart": [{"hooks": [MINE]}, "odd"], "Other": 5}
    flat = {"version": 1, "hooks": {"sessionStart": [MINE, "odd"]}}
    text = file(name, flat if name == "cursor" else {"hooks": mine}).read_text()
    install(name, "--hooks", "--capture")
    assert '"date"' in file(name).read_text()
    if edited:
        file(name, file(name).read_text().replace('"date"', '"pwd"'))
    cli("uninstall")
    assert file(name).read_text() == (text.replace('"date"', '"pwd"') if edited else text)


def test_cursor_keeps_its_version_for_a_hook_that_the_user_added_later():
    install("cursor", "--hooks")
    file("cursor", {"version": 1, "hooks": entries("cursor") | {"stop": [MINE]}})
    cli("uninstall")
    assert json.loads(file("cursor").read_text()) == {"version": 1, "hooks": {"stop": [MINE]}}


def test_an_entry_of_the_release_is_renewed_in_its_place():
    old = {
        "type": "command",
        "command": "'/o ld/merkwerk' hook SessionStart --client x",
        "timeout": 7,
    }
    file("claude-code", {"hooks": {"SessionStart": [{"hooks": [MINE, old]}]}})
    install("claude-code", "--capture")
    [group] = entries("claude-code")["SessionStart"]
    mine, ours = group["hooks"]
    assert (mine, ours["timeout"], Path(shlex.split(ours["command"])[0])) == (
        MINE,
        7,
        Path(MERKWERK),
    )
    cli("uninstall")
    assert entries("claude-code") == {"SessionStart": [{"hooks": [MINE]}]}


def test_a_harness_that_was_taken_over_keeps_the_clients_format(user):
    old = {"command": "node", "env": {"ECC_MEMORY_HARNESS": "editor"}}
    (user / ".cursor").mkdir()
    client("cursor").path.write_text(json.dumps({"mcpServers": {"ecc-memory": old}}))
    install("cursor", "--replace", "--hooks")
    assert "--client cursor --harness editor" in entries("cursor")["sessionStart"][0]["command"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("codex", "{"), ("cursor", '{"hooks": {"sessionStart": {}}}'), ("opencode", "// my merkwerk")],
)
def test_a_file_that_cannot_take_hooks_is_left_alone(name, text):
    file(name, text)
    assert "left alone" in install(name, "--hooks", status=1)
    assert "merkwerk" in client(name).path.read_text()
    cli("uninstall")
    assert file(name).read_text() == text


@pytest.mark.skipif(os.name == "nt", reason="needs sh")
def test_an_odd_home_reaches_the_hook_through_a_shell(user, monkeypatch):
    monkeypatch.setenv("MERKWERK_HOME", str(user / "it's $here; `x`"))
    install("codex", "--hooks")
    cli("remember", "Uses Celsius.", "--target", "user")
    monkeypatch.delenv("MERKWERK_HOME")
    command = entries("codex")["SessionStart"][0]["hooks"][0]["command"]
    assert "Celsius" in subprocess.check_output(command, shell=True, input="{}", text=True)


@pytest.mark.parametrize(
    ("name", "folder", "line"),
    [
        *((name, "Jörg", "C:/Jörg/merkwerk.exe hook --home C:/Jörg") for name in WITH_JSON[1:]),
        ("claude-code", "a b", "'C:/a b/merkwerk.exe' hook --home 'C:/a b'"),
        ("codex", "a b", "& 'C:/a b/merkwerk.exe' hook --home 'C:/a b'"),
        ("gemini", "O'$x’", "& 'C:/O''$x’’/merkwerk.exe' hook --home 'C:/O''$x’’'"),
    ],
)
def test_quoting_on_windows(name, folder, line):
    words = [f"C:/{folder}/merkwerk.exe", "hook", "--home", f"C:\\{folder}"]
    assert hooks.command_line(hooks.FORMS[name], words, "win32") == line


@pytest.mark.parametrize(
    ("typed", "added"),
    [("yes\n", {"SessionStart", "Stop"}), ("what\nh\n", {"SessionStart"}), ("\n", set())],
)
def test_on_a_terminal_it_asks_once(typed, added, monkeypatch):
    monkeypatch.setattr("merkwerk.cli.install._on_terminal", lambda: True)
    assert "Add both" not in install("zed") + install("codex", "--dry-run")
    assert "codex, gemini without" in install("codex", "gemini", typed=typed)
    for name in ("codex", "gemini"):
        assert events(name) & {"SessionStart", "Stop"} == added
    assert "Add both" not in install("codex", "gemini")
    assert "to cursor without" in install("codex", "cursor", typed="n\n")


def test_doctor_shows_when_each_hook_ran_and_ran_out_of_time(home):
    install("codex", "--hooks")
    runs.note_late(["user-prompt-submit", "--client=codex"], {})
    runs.note(home, "gemini", "Stop")
    said = cli("doctor")
    assert "codex SessionStart: has not run yet (is it trusted?" in said
    assert "codex UserPromptSubmit: ran out of time 20" in said
    assert "gemini Stop: last ran 20" in said
    found = json.loads(cli("doctor", "--json"))["hooks"]
    times = [(bool(hook["last_ran"]), bool(hook["last_late"])) for hook in found]
    assert times == [(False, False), (False, True), (True, False)]


@pytest.mark.parametrize("name", NAMES)
def test_doctor_names_a_hook_whose_program_is_gone_and_its_advice_mends_it(name, tmp_path):
    def missing():
        return {hook["missing_program"] for hook in json.loads(cli("doctor", "--json"))["hooks"]}

    install(name, "--hooks", "--capture")
    assert missing() == {None}
    (program,), gone = set(hooks.installed(client(name)).values()), tmp_path / "old/merkwerk"
    file(name, file(name).read_text().replace(program, str(gone)))
    assert missing() == {str(gone)}
    assert f"{gone} is gone. Run: merkwerk install {name}\n" in cli("doctor")
    install(name)
    assert missing() == {None}


def test_a_late_hook_makes_no_home_and_never_raises(user):
    for arguments in (["Stop"], ["Stop", "--home"], ["Stop", "--home", "a\0b"], [], ["--client"]):
        runs.note_late(arguments, {})
    assert not list(user.iterdir())
