import os

import pytest

from merkwerk.install import selftest


@pytest.fixture
def quick_install(monkeypatch):
    """The self-test starts a server, so only the tests that use `run` include it."""
    monkeypatch.setattr(selftest, "selftest", lambda _: {"server": None})
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("HF_HOME")
    for name in [name for name in os.environ if name.startswith(("GEMINI_", "CLINE_"))]:
        monkeypatch.delenv(name)
