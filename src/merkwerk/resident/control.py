"""Looking at the residents of a home, of whatever version, and ending them."""

import contextlib
import json
import os
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from merkwerk.resident import address as addresses
from merkwerk.resident.address import Address, full_path, is_wanted, key_of
from merkwerk.resident.listener import clear_if_stale, lock_of
from merkwerk.resident.process import LONGEST_END_SECONDS
from merkwerk.resident.reaching import greet, why_backing_off

PATIENCE_SECONDS = 5.0


@dataclass
class Running:
    pid: int
    answers: bool = True
    version: str | None = None
    windows: int = 0
    warnings: list[str] = field(default_factory=list)


def running(home: Path) -> list[Running]:
    """Returns the home's residents, first the one that a window started here would use."""
    return [found for address in _addresses(home) if (found := _ask(address, home, "status"))]


def obstacle(home: Path) -> str | None:
    """Why a window started here would serve by itself, as a clause."""
    if not is_wanted(os.environ):
        return "MERKWERK_RESIDENT is off"
    try:
        _own(home).check()
    except OSError as error:
        return str(error)
    return why_backing_off(_own(home))


def stop(home: Path) -> list[Running]:
    """Returns those that ran, once they have ended. One that does not answer is killed."""
    stopped = []
    for address in _addresses(home):
        if found := _ask(address, home, "stop"):
            stopped.append(found)
            # Its socket is open, so the id on its card is not yet another process's.
            if not (found.answers or addresses.BY_PORT):
                _kill(address, found.pid)
        with contextlib.suppress(OSError), lock_of(address):
            Path(address.failed).unlink(missing_ok=True)
            clear_if_stale(address)
    return stopped


def _own(home: Path) -> Address:
    return Address.of(os.environ, full_path(str(home)), key_of(os.environ))


def _addresses(home: Path) -> Iterator[Address]:
    found = Address.all_of(os.environ, full_path(str(home)))
    own = _own(home).card if len(found) > 1 else None  # it looks at every source file
    for address in sorted(found, key=lambda address: address.card != own):
        try:
            address.check()
        except OSError:
            continue
        yield address


def _ask(address: Address, home: Path, command: str) -> Running | None:
    hello = {"home": full_path(str(home)), "command": command}
    try:
        link, said = greet(address, hello, PATIENCE_SECONDS)
    except (TimeoutError, BlockingIOError):
        with contextlib.suppress(OSError):
            return Running(int(address.read_card()["pid"]), answers=False)
        return None
    except OSError:
        return None
    with contextlib.closing(link), contextlib.suppress(OSError):
        if command == "stop":
            link.receive(LONGEST_END_SECONDS + PATIENCE_SECONDS)
    status = json.loads(said)
    return Running(status["pid"], True, status["version"], status["windows"], status["warnings"])


def _kill(address: Address, pid: int) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)
        while time.monotonic() < deadline:
            address.connect(PATIENCE_SECONDS).close()
            time.sleep(0.01)
