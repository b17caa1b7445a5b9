"""A server's homes: its own, which is the owner's private space, and the other spaces."""

import contextlib
import os
import sys
from collections.abc import Iterator
from dataclasses import replace

from merkwerk.caller import OWNER, Caller
from merkwerk.errors import StorageError
from merkwerk.memory import Memory
from merkwerk.memory.home import Home
from merkwerk.memory.homes import Homes, Served
from merkwerk.settings import Settings
from merkwerk.spaces.folders import Folders
from merkwerk.spaces.joint import Joint
from merkwerk.spaces.operator import Places
from merkwerk.text import quoted

_IDLE_SECONDS = 300
# Up to 12 stay open for its databases. As many again are left for connections.
_FILES_A_SPACE = 24
_MOST_OPEN = 128
# A search lets go of the interpreter hundreds of times. Beside another person's long call, it waits
# this long each time to get it back.
_SWITCH_SECONDS = 0.00005


class Hosting:
    def __init__(self, home: Home, download: bool = False) -> None:
        self._own, self._others = Served(home, download, reads_ahead=True), Homes(most_open())
        self.folders = Folders.of_server(home.settings)
        self.places: Places | None = None
        """Where spaces are made and removed, unless in `folders`."""

    @contextlib.contextmanager
    def open(self, caller: Caller) -> Iterator[Memory]:
        """Open all the spaces that the caller reaches as one memory, for one call."""
        if caller.reaches_private and not caller.shares:
            with self.open_one(caller) as memory:
                yield memory
        else:
            with contextlib.ExitStack() as opened:
                yield Joint.over(caller, lambda one: opened.enter_context(self.open_one(one)))

    @contextlib.contextmanager
    def open_one(self, caller: Caller) -> Iterator[Memory]:
        """Open the space that the caller is bound to, or else its private one.

        The refs of this memory name no space.
        """
        if caller.space is None and not caller.reaches_private:
            caller = replace(caller, stores=frozenset())
        with self._opened(
            caller.person if caller.space is None else caller.space, caller
        ) as memory:
            yield memory

    def trouble(self) -> str | None:
        """Why the server cannot be used right now, if so."""
        return self._own.home.trouble()

    @contextlib.contextmanager
    def _opened(self, name: str, caller: Caller) -> Iterator[Memory]:
        with self._own.in_use() as home:
            if name == OWNER:
                yield Memory.of(home, caller)
                return
            settings = _existing(self.folders, name)
            sys.setswitchinterval(_SWITCH_SECONDS)
            with self._others.borrowed(settings) as other:
                yield Memory.of(other, self.folders.at_work(caller, name))
                if other.index.vectors.model(wait=False):
                    home.index.vectors.model()  # keeps it loaded while spaces come and go

    def close_idle(self, seconds: float = _IDLE_SECONDS) -> None:
        self._others.close_idle(seconds)
        self._others.close_spare(seconds / 10)

    def close(self) -> None:
        self._others.close()
        self._own.close()


@contextlib.contextmanager
def on_a_device(home: Home, caller: Caller, homes: Homes) -> Iterator[Memory]:
    """For one call of a window or a hook: the home, and any shared spaces that it has copies of."""
    if not caller.shares:
        yield Memory.of(home, caller)
        return
    folders = Folders.of_server(home.settings)
    with contextlib.ExitStack() as opened:

        def open_one(one: Caller) -> Memory:
            if one.space is None:
                return Memory.of(home, one)
            other = opened.enter_context(homes.borrowed(_existing(folders, one.space)))
            return Memory.of(other, folders.at_work(one, one.space))

        yield Joint.over(caller, open_one)


def _existing(folders: Folders, name: str) -> Settings:
    """The settings of a space. Raises if its folder is gone, or it would open as an empty one."""
    if not (settings := folders.settings(name)).home.is_dir():
        raise StorageError(f"The folder of the space {quoted(name)} is gone.")
    return settings


def most_open() -> int:
    files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return _MOST_OPEN if files < 0 else min(_MOST_OPEN, max(1, files // _FILES_A_SPACE))
