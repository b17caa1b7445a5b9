"""What the operator's commands do on the database, where they would else use folders."""

import atexit
import contextlib
import functools
from dataclasses import replace

from merkwerk.caller import OWNER, Caller
from merkwerk.errors import NotFound
from merkwerk.memory import Memory
from merkwerk.replicas.logs import Head
from merkwerk.replicas.replica import Replica
from merkwerk.settings import Settings
from merkwerk.spaces.refs import named
from merkwerk.text import quoted


@functools.cache
def replica_of(settings: Settings) -> Replica:
    """One for a whole command."""
    atexit.register((replica := Replica(settings)).close)
    return replica


class _Borrowed(Memory):
    _loan: contextlib.ExitStack

    def close(self) -> None:
        self._loan.close()


def open_space(replica: Replica, name: str | None, caller: Caller) -> Memory:
    heads = replica.logs.heads([name or OWNER]) if (name or OWNER).isprintable() else []
    if not heads:
        known = {head.name: head for head in replica.logs.heads(None) if not head.is_set_aside}
        if not (head := known.get(named(name or OWNER, known))):
            raise NotFound(
                f"There is no space {quoted(name or '')}. See `person list` and `space list`."
            )
        heads = [head]
    return open_head(replica, heads[0], caller)


def open_head(replica: Replica, head: Head, caller: Caller) -> Memory:
    loan = contextlib.ExitStack()
    home = loan.enter_context(replica.borrowed(head.name)).open().home
    caller = replace(caller, project=home.settings.home)
    memory = _Borrowed.of(home, caller.inside(head.space.name) if head.space.is_shared else caller)
    memory._loan = loan
    return memory
