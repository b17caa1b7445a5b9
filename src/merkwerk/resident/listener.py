"""Taking an address, in one process at a time, and giving it up."""

import contextlib
import json
import os
import secrets
import socket

from filelock import FileLock

from merkwerk.resident import address as addresses
from merkwerk.resident.address import MOST_SECRET_BYTES, Address
from merkwerk.resident.link import READY, Link

_PATIENCE_SECONDS = 5


def lock_of(address: Address) -> FileLock:
    return FileLock(os.path.join(address.folder, "start.lock"), timeout=_PATIENCE_SECONDS)


def clear_if_stale(address: Address) -> bool:
    """Remove the files of a dead resident. The caller must hold `lock_of(address)`.

    Returns False if somebody listens there, even without answering.
    """
    try:
        address.connect(_PATIENCE_SECONDS).close()
    except (FileNotFoundError, ConnectionError):
        _remove(address.socket, address.card)
        return True
    except OSError:
        pass
    return False


class Listener:
    def __init__(self, address: Address) -> None:
        """Raises FileExistsError if another process has the address."""
        self._address, self._by_port = address, addresses.BY_PORT
        self._socket = socket.socket(socket.AF_INET if self._by_port else socket.AF_UNIX)
        self._card = {"pid": str(os.getpid())}
        self._card |= {side: secrets.token_hex(16) for side in ("client", "resident")}
        address.check()
        with lock_of(address):
            if not clear_if_stale(address):
                raise FileExistsError(address.socket)
            self._socket.bind(("127.0.0.1", 0) if self._by_port else address.socket)
            if self._by_port:
                self._card["port"] = str(self._socket.getsockname()[1])
            else:
                os.chmod(address.socket, 0o600)
            self._socket.listen(socket.SOMAXCONN)
            card = os.open(address.card, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with open(card, "w", encoding="ascii") as file:
                json.dump(self._card, file)

    def accept(self) -> socket.socket:
        return self._socket.accept()[0]

    def admit(self, connection: socket.socket) -> Link:
        """Any user can reach a port, so there a client must show that it has read the card."""
        link = Link(connection)
        if self._by_port:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _, secret = link.receive(_PATIENCE_SECONDS, MOST_SECRET_BYTES)
            if not secrets.compare_digest(secret, self._card["client"].encode()):
                raise PermissionError
            link.send(READY, self._card["resident"].encode())
        return link

    def is_findable(self) -> bool:
        """A cleaner of old files may have taken the address away."""
        try:
            is_ours = self._address.read_card() == self._card
        except (FileNotFoundError, ConnectionError):
            return False
        return is_ours and (self._by_port or os.path.exists(self._address.socket))

    def withdraw(self) -> None:
        with contextlib.suppress(OSError), lock_of(self._address):
            if self._address.read_card() == self._card:
                _remove(self._address.socket, self._address.card)


def _remove(*paths: str) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
