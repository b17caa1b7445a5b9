"""For `doctor`: the hooks that are installed or have run, and how they fared."""

import shutil
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from merkwerk.hooks import runs
from merkwerk.install import hooks
from merkwerk.install.catalog import known_clients
from merkwerk.install.receipts import Receipts
from merkwerk.settings import Settings


@dataclass(frozen=True)
class HookStatus:
    client: str
    event: str
    last_ran: str | None
    last_late: str | None
    """When it last ran out of time."""
    missing_program: str | None
    """What it would start, if that has been moved or removed since."""

    def __str__(self) -> str:
        if self.missing_program:
            advice = f"Run: merkwerk install {self.client}"
            return f"{self.client} {self.event}: {self.missing_program} is gone. {advice}"
        said = [f"last ran {self.last_ran}"] if self.last_ran else []
        said += [f"ran out of time {self.last_late}"] if self.last_late else []
        is_overdue = self.client == "codex" and self.event != "PreCompact"
        untrusted = " (is it trusted? See /hooks in Codex)" if is_overdue else ""
        return f"{self.client} {self.event}: {', '.join(said) or f'has not run yet{untrusted}'}"


def hook_status(settings: Settings) -> list[HookStatus]:
    clients = known_clients(settings.user_folder).values()
    known = {
        (client.name, event): _if_missing(program)
        for client in clients
        for event, program in hooks.installed(client).items()
    }
    times = runs.last_runs(settings.home)
    ordered = sorted({*known, *times}, key=lambda hook: (hook[0], runs.EVENTS.index(hook[1])))
    return [
        HookStatus(
            *hook,
            _local(times.get(hook, {}).get(runs.RAN)),
            _local(times.get(hook, {}).get(runs.LATE)),
            known.get(hook),
        )
        for hook in ordered
    ]


def connected_clients(settings: Settings) -> list[str]:
    """Returns the names of the clients whose configuration `install` has changed."""
    changed, clients = Receipts(settings.home).all, known_clients(settings.user_folder).values()
    return [client.name for client in clients if str(client.path) in changed]


def _if_missing(program: str) -> str | None:
    """A bare name is looked up in the client's PATH, which may not be ours."""
    return program if Path(program).is_absolute() and not shutil.which(program) else None


def _local(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")
