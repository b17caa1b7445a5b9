from contextlib import closing

import pytest

from merkwerk import model
from merkwerk.memory import Memory


@pytest.fixture(scope="session")
def real_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    model.fetch(model.DEFAULT_MODEL, folder)
    return model.load(model.DEFAULT_MODEL, folder)


@pytest.fixture
def words(home):
    with closing(Memory(home)) as memory:
        yield memory


@pytest.fixture
def hybrid(home, monkeypatch, real_model):
    monkeypatch.setenv("MERKWERK_MODEL", model.DEFAULT_MODEL)
    # The real model, converted once for all of these tests.
    monkeypatch.setattr(model, "is_prepared", lambda *_: True)
    monkeypatch.setattr(model, "load", lambda *_: real_model)
    with closing(Memory(home)) as memory:
        assert memory.recall("anything").mode == "hybrid"
        yield memory


@pytest.fixture(params=["words", "hybrid"])
def either(request):
    return request.getfixturevalue(request.param)
