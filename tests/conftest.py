import gc
import os
from pathlib import Path

import pytest

from merkwerk.resident import control
from support.clients import in_process

# The model is too large to fetch for each test, so its cache alone is not thrown away.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
gc.set_threshold(100_000, 5, 5)  # as in the commands
_FOREIGN = ("MERKWERK_", "MEMORY_", "SEARCH_", "ECC_", "MCP_", "XDG_", "CLAUDE", "CODEX", "COPILOT")
_FOREIGN += ("GEMINI_", "CLINE_", "WORKSPACE_")


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """Every test gets a throwaway home folder, and works in an empty folder beside it."""
    for name in list(os.environ):
        if name.startswith(_FOREIGN):
            monkeypatch.delenv(name)
    folder, project = tmp_path / "user", tmp_path / "project"
    folder.mkdir()
    project.mkdir()
    for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.setenv("MERKWERK_MODEL", "off")
    monkeypatch.setenv("MERKWERK_RESIDENT", "off")
    monkeypatch.chdir(project)
    yield folder
    # A client that drops our variables starts one even here.
    monkeypatch.delenv("MERKWERK_RUN_DIR", raising=False)
    control.stop(folder / ".merkwerk")


@pytest.fixture
def home(user):
    (user / ".merkwerk").mkdir(0o700, exist_ok=True)
    return user / ".merkwerk"


@pytest.fixture
def graph_file(home):
    return home / "memory.jsonl"


@pytest.fixture
def client():
    with in_process() as connection:
        yield connection


@pytest.fixture
def profile(home):
    """The paths of USER.md and MEMORY.md."""
    (home / "memory").mkdir(exist_ok=True)
    return {"user": home / "memory/USER.md", "memory": home / "memory/MEMORY.md"}


def pytest_collection_finish():
    """The collector would walk all that the tests have imported again and again."""
    gc.freeze()
