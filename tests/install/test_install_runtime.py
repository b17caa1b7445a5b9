"""The real runtime. It needs the package index, or a warm cache."""

import json
import os
import shutil
import subprocess
import sys

from support import ROOT

# The package manager's cache and settings live in the real home.
OUTER = dict(os.environ)


def manager_settings():
    """For uv if it is there, else for pip, as the installer chooses."""
    uv = shutil.which("uv")
    manager, variable = (
        ([uv], "UV_CACHE_DIR") if uv else ([sys.executable, "-m", "pip"], "PIP_CACHE_DIR")
    )
    asked = subprocess.run([*manager, "cache", "dir"], env=OUTER, capture_output=True, text=True)
    return {variable: asked.stdout.strip()} if asked.returncode == 0 else {}


def test_it_outlives_the_clone_and_a_failed_update(tmp_path, user, home):
    clone = tmp_path / "clone"
    shutil.copytree(ROOT / "src", clone / "src")
    for name in ("pyproject.toml", "constraints.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, clone)

    def install():
        env = os.environ | {"PYTHONPATH": str(clone / "src")} | manager_settings()
        env["PIP_COMPILE"] = "false"  # most of those files are never imported
        command = [sys.executable, "-m", "merkwerk", "install", "cursor"]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    done = install()
    assert done.returncode == 0, done.stderr
    (clone / "pyproject.toml").write_text("broken [")
    assert "nothing was changed" in install().stderr
    shutil.rmtree(clone)

    entry = json.loads((user / ".cursor/mcp.json").read_text())["mcpServers"]["merkwerk"]
    assert entry["command"].startswith(str(home / "runtime"))
    for pattern in ("direct_url.json", "*.pth", "pyvenv.cfg"):
        assert not any(str(clone) in path.read_text() for path in home.rglob(pattern))
    again = subprocess.check_output([entry["command"], "install", "cursor"], text=True)
    assert "cursor: up to date" in again
    assert "Self-test passed" in again
