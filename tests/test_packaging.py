"""Merkwerk as a stranger installs it: outside the checkout, with the newest dependencies."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import httpx2
import pytest
from packaging.requirements import Requirement

from support import MERKWERK, ROOT, require

# Taken before the tests replace HOME, so that installers keep their settings and caches.
INSTALLER_ENV = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
UV = shutil.which("uv")
SCRIPTS = "Scripts" if os.name == "nt" else "bin"


def call(*command, env=INSTALLER_ENV):
    done = subprocess.run(
        command, env=env, capture_output=True, encoding="utf-8", errors="replace", timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def canonical(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_packages():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    optional = extras["tokenizers"] + extras["postgres"]
    declared = set(map(canonical, project["dependencies"] + optional))
    providers = metadata.packages_distributions()
    foreign = set(imported_packages()) - sys.stdlib_module_names - {"merkwerk"}
    assert "mcp" in foreign
    assert not {
        name for name in foreign if declared.isdisjoint(map(canonical, providers.get(name, [name])))
    }


def wanted_on(system, machine, release, python):
    """The versions that an install from a clone allows there, by package."""
    place = {"sys_platform": system, "platform_machine": machine, "platform_release": release}
    place |= {"python_version": python, "python_full_version": f"{python}.0"}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pins = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    wanted = {}
    for line in project["dependencies"] + pins:
        needed, name = Requirement(line), canonical(line)
        if (line not in pins or name in wanted) and (
            not needed.marker or needed.marker.evaluate(place)
        ):
            wanted[name] = needed.specifier & wanted.get(name, "")
    return wanted


@pytest.mark.parametrize("minor", range(11, 16))
@pytest.mark.parametrize(
    ("system", "machine", "release", "last_minor"),
    [
        ("linux", "x86_64", "6.1.0-22.el9-amd64", 14),
        ("linux", "aarch64", "5.19.0-generic", 14),
        ("win32", "AMD64", "11", 14),
        ("darwin", "arm64", "23.6.0", 14),
        ("darwin", "arm64", "22.6.0", 13),
        ("darwin", "x86_64", "24.6.0", 13),
        ("darwin", "arm64", "21.6.0", 0),
    ],
)
def test_the_model_is_installed_where_it_has_wheels(system, machine, release, last_minor, minor):
    wanted = wanted_on(system, machine, release, f"3.{minor}")
    for name in ("onnx", "onnxruntime", "sentencepiece"):
        assert (name in wanted) == (minor <= last_minor)
    assert ("pystemmer" in wanted) != ("snowballstemmer" in wanted)


def test_an_intel_mac_gets_the_last_versions_that_have_wheels():
    wanted = wanted_on("darwin", "x86_64", "22.6.0", "3.13")
    assert "1.23.2" in wanted["onnxruntime"]
    assert list(wanted["cryptography"].filter(["48.0.1", "49.0.0"])) == ["48.0.1"]
    assert list(wanted["sentencepiece"].filter(["0.2.2", "0.2.3"])) == ["0.2.2"]


def test_the_sdk_is_capped_at_its_minor_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    allowed = {canonical(line): Requirement(line).specifier for line in project["dependencies"]}
    for name in ("mcp", "mcp-types"):
        major, minor = metadata.version(name).split(".")[:2]
        assert f"{major}.{minor}.99" in allowed[name]
        assert f"{major}.{int(minor) + 1}.0" not in allowed[name]


@pytest.mark.skipif(os.name == "nt", reason="`bash` may be the launcher of WSL")
def test_bash_completes_commands_and_flags():
    script = """
        eval "$(_MERKWERK_COMPLETE=source_bash merkwerk)"
        function=$(complete -p merkwerk | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        COMP_WORDS=(merkwerk rem) COMP_CWORD=1
        $function merkwerk; echo "${COMPREPLY[@]}"
        COMP_WORDS=(merkwerk notes search --js) COMP_CWORD=3
        $function merkwerk; echo "${COMPREPLY[@]}"
    """
    env = {**os.environ, "PATH": f"{Path(MERKWERK).parent}{os.pathsep}{os.environ['PATH']}"}
    assert call(require("bash"), "-c", script, env=env).split() == ["remember", "--json"]


@pytest.fixture
def repository(tmp_path):
    """The working tree as a commit of its own, so that what is tested need not be committed."""
    git, copy = require("git"), tmp_path / "repository"
    listing = call(git, "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "All"]):
        call(git, "-C", copy, *author, *arguments, env=os.environ)
    return copy


@pytest.mark.long
@pytest.mark.parametrize("extra", ["", "[postgres]"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_passes_selftest_and_serves(source, extra, repository, tmp_path):
    folder, wheels = tmp_path / "environment", tmp_path / "wheels"
    call(
        *([UV, "venv", "--python", sys.executable] if UV else [sys.executable, "-m", "venv"]),
        folder,
    )
    python = shutil.which("python", path=folder / SCRIPTS)
    # The pip that comes with Python 3.11 takes no URL without a host.
    wanted = f"merkwerk{extra} @ git+{repository.as_uri().replace('://', '://localhost')}"
    if source == "wheel":
        if UV:  # by way of a source archive, which is thereby tested too
            call(UV, "build", "--python", python, "--out-dir", wheels, repository)
        else:
            call(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", wheels, repository)
        [wanted] = (f"{wheel}{extra}" for wheel in wheels.glob("*.whl"))
    if UV:
        call(UV, "pip", "install", "--python", python, "--upgrade", wanted)
    else:
        call(python, "-m", "pip", "install", wanted)

    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    where = call(python, "-c", "import merkwerk; print(merkwerk.__file__)", env=env)
    assert Path(where.strip()).resolve().is_relative_to(folder.resolve())
    has_driver = subprocess.run([python, "-c", "import psycopg, psycopg_pool"], env=env)
    assert (has_driver.returncode == 0) == bool(extra)
    program = shutil.which("merkwerk", path=folder / SCRIPTS)
    call(program, "selftest", env=env)
    call(program, "remember", "The kiln needs a new thermocouple.", env=env)
    command = [program, "dashboard", "--no-open"]
    with (
        subprocess.Popen(command, env=env, stdout=subprocess.PIPE, encoding="utf-8") as server,
        httpx2.Client(follow_redirects=True, trust_env=False, timeout=60) as browser,
    ):
        try:
            page = browser.get(next(line for line in server.stdout if "http://" in line).strip())
            assert (page.status_code, page.url.path) == (200, "/")
            assert "thermocouple" in browser.get(page.url.join("/history")).text
            assert browser.get(page.url.join("/static/style.css")).status_code == 200
            assert browser.get(page.url, headers={"Accept-Language": "de"}).text != page.text
        finally:
            server.terminate()
