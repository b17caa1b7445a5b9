import socket

import pytest

from support.sync import World


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # only a power cut needs it
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield World(tmp_path / "world", f"http://127.0.0.1:{closed.getsockname()[1]}", monkeypatch)


@pytest.fixture
def pair(world):
    """A laptop and a desktop that have joined."""
    return world.join("laptop"), world.join("desktop")
