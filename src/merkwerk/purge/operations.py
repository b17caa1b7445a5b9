"""Finding and erasing: first the files, then the database that follows them, then a check."""

from merkwerk.caller import Caller
from merkwerk.errors import MerkwerkError, NotAllowed
from merkwerk.journal.changes import Change
from merkwerk.memory.home import Home
from merkwerk.purge import conversations, database, graph, notes, profile, scan
from merkwerk.purge.needle import Needle
from merkwerk.purge.report import Report
from merkwerk.purge.step import Step

ACTION = "purge"


def find(home: Home, caller: Caller, text: str) -> Report:
    """What `erase` would remove. Changes no memory."""
    needle = _admit(caller, text)
    return home.database.run(
        lambda: _survey(_steps(home, caller, needle, Change(caller.name, ACTION)), needle)
    )


def erase(home: Home, caller: Caller, text: str) -> Report:
    """Remove every item that holds the text, for good. Check the report's `left`."""
    needle, change = _admit(caller, text), Change(caller.name, ACTION)

    def work() -> Report:
        steps = _steps(home, caller, needle, change)
        found, left = _survey(steps, needle).found, []
        for step in steps:
            try:
                step.erase()
            except (MerkwerkError, OSError) as error:
                left.append(str(error))
        left += scan.leftovers([path for step in steps for path in step.paths], needle)
        return Report(found, change.id, [needle.masked(line) for line in dict.fromkeys(left)])

    return home.database.run(work)


def _admit(caller: Caller, text: str) -> Needle:
    caller.require_write()
    if caller.audience != "private":
        raise NotAllowed("A shared connection cannot purge, so nothing was changed.")
    return Needle(text)


def _steps(home: Home, caller: Caller, needle: Needle, change: Change) -> list[Step]:
    return [
        *graph.steps(home, needle),
        *notes.steps(home, caller, needle),
        *profile.steps(home, needle),
        *conversations.steps(home.conversations, needle),
        *database.steps(home, needle, change),
    ]


def _survey(steps: list[Step], needle: Needle) -> Report:
    report = Report([])
    for step in steps:
        try:
            report.found.extend(step.find())
        except (MerkwerkError, OSError) as error:
            report.left.append(needle.masked(str(error)))
    return report
