"""`Memory.purge` under the names that the first release documented."""

from merkwerk.caller import Caller
from merkwerk.erasing import Report
from merkwerk.memory import Memory
from merkwerk.memory.home import Home


def find(home: Home, caller: Caller, text: str) -> Report:
    return Memory.of(home, caller).purge(text, dry_run=True)


def erase(home: Home, caller: Caller, text: str) -> Report:
    return Memory.of(home, caller).purge(text)
