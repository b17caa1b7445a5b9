import contextlib

import pytest

from support.postgres import Cluster
from support.replicas import Fleet


@pytest.fixture(scope="session")
def cluster():
    with contextlib.closing(Cluster()) as running:
        yield running


@pytest.fixture
def fleet(cluster, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Fleet(cluster, tmp_path, stack)
