import shutil

import pytest
from filelock import FileLock, Timeout

from merkwerk.storage.locks import Busy, ProcessLock


def test_a_lock_and_that_of_the_release_keep_each_other_out(tmp_path):
    own, released = ProcessLock(tmp_path / "lock"), FileLock(tmp_path / "lock")
    with released, pytest.raises(Busy), own.held(0):
        pass
    with own.held(0):
        with own.held(0):
            pass
        with pytest.raises(Timeout):
            released.acquire(blocking=False)
    with released.acquire(blocking=False):
        assert released.is_locked


def test_a_lock_outlives_its_folder(tmp_path):
    lock = ProcessLock(tmp_path / "home/lock")
    for _ in range(2):
        with lock.held(0), pytest.raises(Busy), ProcessLock(lock.path).held(0):
            pass
        shutil.rmtree(lock.path.parent)
