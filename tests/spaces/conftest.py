import contextlib

import pytest

from merkwerk.memory.home import Home
from merkwerk.settings import Settings
from support.spaces import Team


@pytest.fixture
def team(home):
    with contextlib.closing(Home(Settings.load())) as opened:
        yield Team(opened)
