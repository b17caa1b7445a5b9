"""The open homes of a process that serves several callers at once."""

import contextlib
from collections.abc import Iterator

from merkwerk.memory.home import Home
from merkwerk.settings import Settings
from merkwerk.stores import background


class Homes:
    def __init__(self) -> None:
        self._open: dict[Settings, Home] = {}

    @contextlib.contextmanager
    def borrowed(self, settings: Settings) -> Iterator[Home]:
        """A home that no other borrower keeps waiting."""
        home = self._open.pop(settings, None) or Home(settings)
        home.stores.background.patience = background.SERVER_PATIENCE_SECONDS
        try:
            yield home
        finally:
            self._open[settings] = home
