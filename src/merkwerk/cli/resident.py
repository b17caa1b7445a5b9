"""`merkwerk resident`, and what other commands need to know of that process."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer import Typer

from merkwerk.cli.options import Json
from merkwerk.cli.output import report, say
from merkwerk.settings import Settings
from merkwerk.text import counted

commands = Typer(help="The background process that serves all windows and hooks.")


class ResidentStatus:
    """Which residents a home has, and why a window started here would use none."""

    def __init__(self, home: Path) -> None:
        from merkwerk.resident import control

        self.running, self.obstacle = control.running(home), control.obstacle(home)

    def as_json(self) -> dict[str, Any]:
        pid = self.running[0].pid if self.running else None
        processes = [vars(found) for found in self.running]
        return {"running": bool(pid), "pid": pid, "processes": processes, "unused": self.obstacle}

    def lines(self) -> Iterator[str]:
        for found in self.running:
            if found.answers:
                windows = counted(found.windows, "window")
                yield f"running as process {found.pid}, version {found.version}, for {windows}"
            else:
                yield f"process {found.pid} does not answer. Run: merkwerk resident stop"
            yield from (f"it has warned: {warning}" for warning in found.warnings)
        if self.obstacle:
            yield f"not used: each window and hook serves itself, since {self.obstacle}"
        elif not self.running:
            yield "not running; the next window or hook starts it"


@commands.command()
def status(as_json: Json = False) -> None:
    """Show whether it runs, and why not."""
    residents = ResidentStatus(Settings.load().home)
    lines = (f"{line[0].upper()}{line[1:]}" for line in residents.lines())
    report(residents.as_json(), [], as_json, *lines)


@commands.command()
def stop() -> None:
    """End it, once the files are up to date. Open windows start another when they need one."""
    from merkwerk.resident import control

    stopped = control.stop(Settings.load().home)
    say(*[f"Stopped process {found.pid}." for found in stopped] or ["It was not running."])


@contextlib.contextmanager
def out_of_the_way(home: Path) -> Iterator[None]:
    """Stop the resident before and after a command, so that no process holds the old content."""
    from merkwerk.resident import control

    control.stop(home)
    try:
        yield
    finally:
        control.stop(home)  # a window may have started another meanwhile
