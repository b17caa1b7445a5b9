"""For `doctor`: the hooks that are installed or have run, and how they fared."""

from dataclasses import dataclass
from datetime import datetime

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

    def __str__(self) -> str:
        said = [f"last ran {self.last_ran}"] if self.last_ran else []
        said += [f"ran out of time {self.last_late}"] if self.last_late else []
        is_overdue = self.client == "codex" and self.event != "PreCompact"
        untrusted = " (is it trusted? See /hooks in Codex)" if is_overdue else ""
        return f"{self.client} {self.event}: {', '.join(said) or f'has not run yet{untrusted}'}"


def hook_status(settings: Settings) -> list[HookStatus]:
    clients = known_clients(settings.user_folder).values()
    known = {(client.name, event) for client in clients for event in hooks.installed(client)}
    times = runs.last_runs(settings.home)
    ordered = sorted({*known, *times}, key=lambda hook: (hook[0], runs.EVENTS.index(hook[1])))
    return [
        HookStatus(
            *hook, *(_local(times.get(hook, {}).get(what)) for what in (runs.RAN, runs.LATE))
        )
        for hook in ordered
    ]


def connected_clients(settings: Settings) -> list[str]:
    """Returns the names of the clients whose configuration `install` has changed."""
    changed, clients = Receipts(settings.home).all, known_clients(settings.user_folder).values()
    return [client.name for client in clients if str(client.path) in changed]


def _local(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")
