"""A thin client's way to the resident: connect, start it if need be, or back off."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Sequence

from merkwerk.resident.address import SHARED_FOLDERS, Address, full_path, key_of
from merkwerk.resident.link import GIT, HELLO, READY, WARNING, Link

BACK_OFF_SECONDS = 60
_POLL_SECONDS = 0.005


class Request:
    """What this process asks the resident to do in its place."""

    def __init__(self, command: str, arguments: Sequence[str], home: str) -> None:
        self._home = home
        process = {"arguments": list(arguments), "env": dict(os.environ), "cwd": os.getcwd()}
        self.hello = {"home": home, "command": command, **process}
        self._address: Address | None = None

    def reach(self, to_answer: float, to_start: float) -> Link | None:
        """Returns a link to the resident, or None if this process must do the work itself."""
        key = key_of(os.environ)  # anew each time, since an upgrade may have come between
        address = self._address = Address.of(os.environ, self._home, key)
        try:
            address.check()
        except OSError:
            return None  # `doctor` says why
        if why_backing_off(address):
            return None
        hello = {**self.hello, "key": key}
        try:
            with contextlib.suppress(FileNotFoundError, ConnectionError):
                return greet(address, hello, to_answer)[0]
            return self._start(address, hello, to_start)
        except OSError as error:
            self.back_off(f"the resident could not be reached ({error})")
            return None

    def is_heard(self, patience: float) -> bool:
        """Whether the resident is merely busy. One that is ending has given up its address."""
        try:
            if self._address:
                greet(self._address, {"home": self._home, "command": "status"}, patience)[0].close()
        except (FileNotFoundError, ConnectionError):
            return True
        except OSError:
            return False
        return True

    def back_off(self, reason: str) -> None:
        """Leave a mark, so that the next windows and prompts do not wait for the resident too."""
        if self._address:
            with contextlib.suppress(OSError), open(self._address.failed, "wb") as file:
                file.write(os.fsencode(reason))

    def _start(self, address: Address, hello: object, patience: float) -> Link:
        import subprocess

        os.makedirs(address.folder, 0o700, exist_ok=True)
        address.check()
        env = {name: full_path(os.environ[name]) for name in SHARED_FOLDERS if os.getenv(name)}
        # By default each thread gets a heap of its own, which is hardly ever given back.
        env = {"MALLOC_ARENA_MAX": "2", **os.environ, **env, "MERKWERK_RUN_DIR": address.folder}
        starter = subprocess.Popen(
            [sys.executable, "-P", "-m", "merkwerk.resident", self._home],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=os.path.abspath(os.sep),
            env=env,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        deadline = time.monotonic() + patience
        try:
            while not starter.poll() and (left := deadline - time.monotonic()) > 0:
                with contextlib.suppress(FileNotFoundError, ConnectionError):
                    return greet(address, hello, left)[0]
                time.sleep(_POLL_SECONDS)
        finally:
            with contextlib.suppress(subprocess.TimeoutExpired):  # on Windows it is the resident
                starter.wait(0 if sys.platform == "win32" else 0.2)
        raise TimeoutError("it did not start")


def greet(address: Address, hello: object, patience: float) -> tuple[Link, bytes]:
    """Returns the link and the resident's status as JSON."""
    link = address.connect(patience)
    try:
        link.send_json(HELLO, hello)
        tag, data = link.receive(patience)
        if tag != READY:
            raise OSError(data.decode(errors="replace"))
        return link, data
    except BaseException:
        link.close()
        raise


def why_backing_off(address: Address) -> str | None:
    with contextlib.suppress(OSError):
        if abs(time.time() - os.path.getmtime(address.failed)) < BACK_OFF_SECONDS:
            with open(address.failed, "rb") as file:
                return os.fsdecode(file.read())
        os.unlink(address.failed)
    return None


def do_errand(link: Link, tag: bytes, data: bytes) -> bool:
    """Do what the resident may ask of any client. False if this frame is something else."""
    if tag == GIT:
        from merkwerk import git

        link.send_json(GIT, git.run(json.loads(data)))
    elif tag == WARNING:
        with contextlib.suppress(OSError):
            print(data.decode(), file=sys.stderr, flush=True)
    return tag in (GIT, WARNING)
