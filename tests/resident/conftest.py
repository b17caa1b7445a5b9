import os

import pytest

from support.residents import resident_on


@pytest.fixture(autouse=True)
def run_folder(home, monkeypatch):
    if os.name == "nt":
        pytest.skip("these tests use signals and ps")
    with resident_on(home, monkeypatch) as folder:
        yield folder
