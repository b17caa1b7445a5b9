"""How the resident starts and ends, and what windows and hooks do without it."""

import contextlib
import json
import os
import shutil
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from merkwerk.mcp.window import DRAIN_SECONDS
from merkwerk.resident import control
from merkwerk.resident.address import Address, key_of
from merkwerk.resident.process import WINDOWS_END_SECONDS
from support import ROOT
from support.clients import run
from support.graphs import eventually
from support.residents import RawWindow, freeze, is_alive, pid_of

PROMPT = json.dumps({"prompt": "Which colour is the boat?"})


def status():
    return json.loads(run("resident", "status", "--json").stdout)


def address_of(home):
    return Address.of(os.environ, str(home.resolve()), key_of(os.environ))


def patched(module, name, value):
    """The start of a command line, with one constant of the product changed."""
    return sys.executable, "-c", f"import merkwerk.resident.{module} as m; m.{name} = {value}\n"


def processes_for(home):
    listing = subprocess.run(["ps", "-Aww", "-o", "args="], capture_output=True, text=True).stdout
    return [line for line in listing.splitlines() if line.endswith(f"resident {home.resolve()}")]


def test_twenty_starts_at_once_leave_one_process(home):
    windows = [RawWindow() for _ in range(20)]
    with contextlib.ExitStack() as stack:
        for number, window in enumerate(windows):
            stack.enter_context(window).call("remember", text=f"Window {number} is open.")
        assert [found.windows for found in control.running(home)] == [20]
        eventually(lambda: len(processes_for(home)) == 1)
    assert (home / "memory/MEMORY.md").read_text().count("is open.") == 20


def test_status_and_stop(home, run_folder):
    assert status() | {"processes": []} == status()
    assert (status()["running"], status()["pid"]) == (False, None)
    with RawWindow() as window:
        pid = status()["pid"]
        assert f"process {pid}" in run("doctor").stdout
        assert stat.S_IMODE(Path(address_of(home).socket).stat().st_mode) == 0o600
        assert run("resident", "stop").stdout == f"Stopped process {pid}.\n"
        eventually(lambda: not is_alive(pid))
        assert not status()["running"]
        assert [path.name for path in run_folder.iterdir()] == ["start.lock"]
        window.call("remember", text="The boat is blue.")
        assert pid_of(home) != pid
    assert window.unasked == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_it_holds_nothing_of_its_starter_and_leaves_git_to_the_client(home, tmp_path):
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "remote", "add", "origin", "https://a.example/me/boats"], check=True)
    (spy := tmp_path / "bin/git").parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho $PPID >>{tmp_path}/parents\nexec {shutil.which("git")} "$@"\n')
    spy.chmod(0o700)
    with RawWindow(PATH=f"{spy.parent}:{os.environ['PATH']}") as window:
        window.call("remember", text="Tests run with pnpm.", target="project")
        assert window.call("recall", query="pnpm")["items"][0]["project"] == "boats"
        own = Path(f"/proc/{pid_of(home)}")
        assert {(own / f"fd/{n}").readlink() for n in range(3)} == {Path(os.devnull)}
        assert (own / "cwd").readlink() == Path("/")
        assert f"PPid:\t{window.process.pid}\n" not in (own / "status").read_text()
    assert set((tmp_path / "parents").read_text().split()) == {str(window.process.pid)}


def test_it_ends_some_time_after_its_last_client(home, run_folder):
    *python, code = patched("process", "IDLE_SECONDS", 3)
    with subprocess.Popen([*python, f"{code}m.main({str(home.resolve())!r})"]) as process:
        eventually(lambda: control.running(home))
        with RawWindow(), pytest.raises(subprocess.TimeoutExpired):
            process.wait(4)
        assert process.wait(30) == 0
    assert [path.name for path in run_folder.iterdir()] == ["start.lock"]


def test_it_ends_when_its_home_is_gone_and_does_not_make_it_again(home):
    with RawWindow() as window:
        window.call("remember", text="Owns a boat.", about="Ada")
        pid = pid_of(home)
        shutil.rmtree(home)
        eventually(lambda: not is_alive(pid))
    assert not home.exists()
    assert not control.running(home)


def test_it_makes_way_when_its_socket_is_cleaned_away(home):
    with RawWindow() as window:
        pid = pid_of(home)
        Path(address_of(home).socket).unlink()
        eventually(lambda: not is_alive(pid))
        assert window.texts("boat") == []


def test_an_upgrade_under_an_open_window_changes_the_process(home, tmp_path):
    package = shutil.copytree(ROOT / "src/merkwerk", tmp_path / "site/merkwerk")
    with RawWindow(PYTHONPATH=str(package.parent)) as window, RawWindow() as other:
        window.call("remember", text="The boat is blue.")
        unchanged, old = (found.pid for found in control.running(home))
        (package / "version.py").write_text('__version__ = "99.0"\n')
        eventually(lambda: not is_alive(old))
        assert window.texts("boat") == other.texts("boat") == ["The boat is blue."]
        same, new = control.running(home)
        assert (same.pid, new.version) == (unchanged, "99.0")


def test_a_stale_socket_is_replaced(home):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(address_of(home).socket)
    with RawWindow():
        assert status()["processes"][0]["windows"] == 1


@pytest.mark.parametrize("fault", ["too long", "other users can write", "another user", "is off"])
def test_without_a_safe_socket_all_works_in_the_process(fault, home, run_folder, monkeypatch):
    with socket.socket(socket.AF_UNIX) as foreign:
        if fault == "too long":
            monkeypatch.setenv("MERKWERK_RUN_DIR", str(run_folder / ("x" * 100)))
        elif fault == "is off":
            monkeypatch.setenv("MERKWERK_RESIDENT", "off")
        elif fault == "other users can write":
            run_folder.chmod(0o777)
        elif os.geteuid():
            pytest.skip("only root can give a file away")
        else:
            foreign.bind(address_of(home).socket)
            foreign.listen()
            foreign.setblocking(False)
            os.chown(address_of(home).socket, 12345, 12345)
        with RawWindow() as window:
            window.call("remember", text="The boat is blue.")
        assert "is blue" in run("hook", "UserPromptSubmit", stdin=PROMPT).stdout
        assert fault in run("doctor").stdout
        assert not processes_for(home)
        if fault == "another user":
            with pytest.raises(BlockingIOError):
                foreign.accept()


def test_a_stopped_resident_blocks_no_prompt_and_is_then_left_alone(home):
    run("remember", "The boat is blue.")
    assert "is blue" in run("hook", "UserPromptSubmit", stdin=PROMPT).stdout
    freeze(pid := pid_of(home))
    assert run("hook", "UserPromptSubmit", stdin=PROMPT).returncode == 0
    assert "could not be reached" in control.obstacle(home)
    assert "is blue" in run("hook", "UserPromptSubmit", stdin=PROMPT).stdout
    assert [(found.pid, found.answers) for found in control.stop(home)] == [(pid, False)]
    eventually(lambda: not is_alive(pid))
    assert control.obstacle(home) is None


@pytest.mark.parametrize(
    "sent", ["", "\0{[", "[1]", json.dumps({"prompt": "boat " * 1_000_000})], ids=len
)
def test_a_hook_succeeds_whatever_it_is_sent(sent, home):
    assert run("hook", "UserPromptSubmit", stdin=sent).returncode == 0
    assert control.running(home)


@pytest.mark.parametrize(
    "command", [["uninstall"], ["purge", "boat", "--yes"], ["restore", "b.zip"]]
)
def test_no_process_outlasts_these_commands(command, home):
    with RawWindow() as window:
        window.call("remember", text="The boat is blue.")
        run("backup", "b.zip")
        window.call("remember", text="The boat is new.")
        pid = pid_of(home)
        assert run(*command).returncode == 0
        eventually(lambda: not is_alive(pid))
        assert len(window.texts("boat")) == {"uninstall": 2, "purge": 0, "restore": 1}[command[0]]


@pytest.mark.parametrize(
    ("flags", "settings", "named"),
    [
        (["--tools", "none"], {}, "--tools"),
        (["--project", "missing"], {}, "--project"),
        (["--nonsense"], {}, "--nonsense"),
        ([], {"MEMORY_FILE_PATH": "."}, "MEMORY_FILE_PATH"),
        ([], {"MERKWERK_RESIDENT": "maybe"}, "MERKWERK_RESIDENT"),
    ],
)
def test_a_bad_start_is_told_as_without_a_resident(flags, settings, named):
    done = run("stdio", *flags, **settings)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert named in done.stderr


def test_the_port_that_windows_uses_needs_the_card(home):
    *python, code = patched("address", "BY_PORT", True)
    resident = f"{code}from merkwerk.resident.process import main; main({str(home.resolve())!r})"
    command = *python, f"{code}from merkwerk.cli import main; main()"
    with subprocess.Popen([*python, resident]) as process:
        try:
            card = Path(address_of(home).card)
            port = json.loads(eventually(lambda: card.exists() and card.read_text()))["port"]
            with socket.create_connection(("127.0.0.1", int(port)), 30) as stranger:
                stranger.sendall(b"h" + (5).to_bytes(8) + b"guess")
                assert stranger.recv(100) == b""
            with RawWindow(command=command) as window:
                window.call("remember", text="The boat is blue.")
                said = subprocess.run([*command, "resident", "status"], capture_output=True).stdout
                assert f"process {process.pid}".encode() in said
                assert b"for 1 window" in said
        finally:
            process.terminate()


def test_a_thin_client_imports_next_to_nothing():
    code = "import sys, merkwerk.cli.hook, merkwerk.resident.relay; print(*sys.modules)"
    env = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    loaded = subprocess.check_output([sys.executable, "-S", "-c", code], env=env, text=True).split()
    assert "merkwerk.resident.link" in loaded
    assert {"typing", "pathlib", "logging", "dataclasses", "subprocess"}.isdisjoint(loaded)


def test_an_ending_resident_waits_longer_than_its_windows_answer():
    """It cannot import the windows' figure, since it listens before it loads the library."""
    assert DRAIN_SECONDS + 10 <= WINDOWS_END_SECONDS
