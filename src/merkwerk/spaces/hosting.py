"""A server's homes: its own, which is the owner's private space, and the other spaces."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from merkwerk.caller import OWNER, Caller
from merkwerk.memory import Memory
from merkwerk.memory.home import Home
from merkwerk.memory.homes import Homes, Served
from merkwerk.spaces.folders import Folders
from merkwerk.spaces.joint import Joint


class Hosting:
    def __init__(self, home: Home, download: bool = False) -> None:
        self._own, self._others = Served(home, download), Homes()
        self.folders = Folders.of_server(home.settings)

    @contextlib.contextmanager
    def open(self, caller: Caller) -> Iterator[Memory]:
        """All that the caller reaches, for one call."""
        if caller.reaches_private and not caller.shares:
            with self.open_one(caller) as memory:
                yield memory
        else:
            with contextlib.ExitStack() as opened:
                yield Joint.over(caller, lambda one: opened.enter_context(self.open_one(one)))

    @contextlib.contextmanager
    def open_one(self, caller: Caller) -> Iterator[Memory]:
        """The space that it is bound to, or else its private one. Refs there name no space."""
        if caller.space is None and not caller.reaches_private:
            caller = replace(caller, stores=frozenset())
        name = caller.person if caller.space is None else caller.space
        with self._own.in_use() as home:
            if name == OWNER:
                yield Memory.of(home, caller)
            else:
                with self._others.borrowed(self.folders.settings(name)) as other:
                    yield Memory.of(other, self.folders.at_work(caller, name))

    def close(self) -> None:
        self._others.close()
        self._own.close()
