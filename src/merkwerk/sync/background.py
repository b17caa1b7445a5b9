"""Rounds on a thread of a process that serves windows. No call ever waits for them."""

import contextlib
import logging
import threading
import time
from typing import TYPE_CHECKING

from merkwerk.access.link import Link
from merkwerk.errors import MerkwerkError
from merkwerk.settings import Settings
from merkwerk.spaces.folders import Folders
from merkwerk.storage.files import Signature
from merkwerk.storage.locks import Busy

if TYPE_CHECKING:
    from merkwerk.sync.device import Device

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_PULL_SECONDS = 2.5
_LONGEST_PAUSE_SECONDS = 30
_ENDING_SECONDS = 3


class Rounds:
    """The thread that syncs a home. It notices by itself when the home joins or leaves."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._folders = settings, Folders.of_server(settings)
        self._device: Device | None = None
        self._is_ending = threading.Event()
        self._due, self._pause = 0.0, 0.0
        self._seen: object = None
        self._thread = threading.Thread(target=self._run, name="sync", daemon=True)
        self._thread.start()

    def hasten(self) -> None:
        """A session begins, so try now even if the server was away."""
        self._due = 0

    def close(self) -> None:
        """End the thread after a last round for new writes. Cutting it short loses nothing."""
        self._is_ending.set()
        self._thread.join(_ENDING_SECONDS)

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._is_ending.wait(_TICK_SECONDS)
            try:
                self._tick(is_last)
            except Busy:
                pass  # another process has its round
            except Exception as error:  # noqa: BLE001
                if not isinstance(error, MerkwerkError):  # whose reason the round has noted
                    log.error("A round of sync failed with %s.", type(error).__name__)
                self._pause = min(2 * self._pause or _PULL_SECONDS, _LONGEST_PAUSE_SECONDS)
                self._due = time.monotonic() + self._pause
        self._let_go()

    def _tick(self, is_last: bool) -> None:
        link, device = Link.of(self._settings.home), self._device
        if device and not (link and device.link.is_like(link)):
            self._let_go()
        if not link:
            return
        is_due = time.monotonic() >= self._due and not is_last
        if not (is_due or (not self._pause and self._journals(link) != self._seen)):
            return
        if not self._device:
            from merkwerk.sync.device import Device  # slow to import, and most homes never join

            self._device = Device(self._settings, link)
        seen = self._journals(link)
        self._device.round(patience=0)
        self._seen, self._pause, self._due = seen, 0, time.monotonic() + _PULL_SECONDS

    def _journals(self, link: Link) -> list[Signature]:
        homes = [self._settings.home, *(self._folders.path(name) for name, *_ in link.spaces)]
        return [Signature.of(home / "merkwerk.db-wal") for home in homes]

    def _let_go(self) -> None:
        device, self._device, self._due, self._pause = self._device, None, 0, 0
        if device:
            with contextlib.suppress(MerkwerkError, OSError):
                device.close()
