"""The commands that keep this machine's memory the same as a server's."""

import contextlib
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from merkwerk.cli.options import Json, Space, open_memory
from merkwerk.cli.output import report, say, warn
from merkwerk.errors import BadInput, BadSetting
from merkwerk.settings import Settings
from merkwerk.text import counted

if TYPE_CHECKING:
    from merkwerk.access.link import Link
    from merkwerk.sync.copy import Copy, Counts, Progress

commands = Typer(help="Have the same memory on all of your machines, through your own server.")

_NOT_JOINED = "This home has joined no server. See: merkwerk sync join --help"
_PROGRESS_SECONDS = 2


@commands.command()
def join(
    url: Annotated[str, Argument(help="The server's address.")],
    token: Annotated[
        str,
        Option(
            "--token",
            metavar="TOKEN",
            prompt=True,
            hide_input=True,
            help="From `token add NAME --sync` on the server. Asked for if left out.",
        ),
    ],
    ca_file: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="The certificate of your own authority."),
    ] = None,
    allow_http: Annotated[
        bool, Option("--allow-http", help="Allow plain HTTP beyond this machine.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Back this home up, then give it and the server all that either has."""
    from merkwerk.sync import joining

    Settings.load().require_files()
    url = joining.server_url(url, allow_http)
    with open_memory() as memory:
        link, backup = joining.join(memory.home, url, token, ca_file, memory.caller.project)
    warn(f"Joined {url}." + (f" A backup from before is in {backup}" if backup else ""))
    _round(link, False, as_json)


@commands.command()
def now(
    accept_removals: Annotated[
        bool, Option("--accept-removals", help="Let the held removals reach the other machines.")
    ] = False,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Do one round. Exits 0 only if this home and the server then agree."""
    from merkwerk.access.link import Link

    if link := Link.of(Settings.load().home):
        _refuse_space(space)
        with open_memory() as memory:
            memory.projects.all()  # a fresh clone in which it is run becomes known
        return _round(link, accept_removals, as_json)
    with _on_a_server(space) as copy:
        if not copy:
            raise BadInput(_NOT_JOINED)
        with copy.held():
            if accept_removals:
                copy.accept_removals()
            copy.settle(look=True)
            held = copy.standing().held
    line = _held(held) if held else "This home is the server. Its devices fetch what is new."
    report({"agrees": not held, "held": held}, [], as_json, line)
    raise Exit(bool(held))


@commands.command()
def status(space: Space = None, as_json: Json = False) -> None:
    """Show what is unsent, in conflict or held back. It needs no network."""
    from merkwerk.access.link import Health, Link, backups_in
    from merkwerk.sync.copy import Counts
    from merkwerk.sync.device import Device

    settings, notices, role = Settings.load(), [], "This home has joined no server."
    if link := Link.of(settings.home):
        _refuse_space(space)
        with contextlib.closing(Device(settings, link)) as device:
            counts, notices = device.counts(), device.left_at_home(settings)
    else:
        with _on_a_server(space) as copy:
            counts = copy.counts() if copy else Counts()
            role = "This home is the server." if copy else role
        counts = Counts(0, counts.conflicts, counts.held, counts.behind)
    health, backups = Health.of(settings.home), [*map(str, backups_in(settings.home))]
    shared = [name for name, *_ in link.spaces] if link else []
    data = {"joined": bool(link), "server": link and link.url, "person": link and link.person}
    data |= {"lastRound": health.reached, "failure": health.failure, "failingSince": health.since}
    lines = [f"Joined {link.url} as {link.person}." if link else role]
    lines += [f"Shared spaces: {', '.join(shared)}"] * bool(shared)
    lines += [f"Last round: {health.reached or 'none yet'}"] * bool(link)
    lines += [f"Failing since {health.since}: {health.failure}"] * bool(health.failure)
    lines += [f"Unsent: {counted(counts.unsent, 'change')}"] * bool(link)
    lines += [*_to_do(counts), *(f"No purge reaches the backup {path}" for path in backups)]
    report(data | asdict(counts) | {"spaces": shared, "backups": backups}, notices, as_json, *lines)


@commands.command()
def leave() -> None:
    """Stop syncing. Your own memory stays on both sides; the copies of shared spaces go."""
    from merkwerk.access.link import LINK, Link
    from merkwerk.sync.device import Device

    settings = Settings.load()
    try:
        link = Link.of(settings.home)
    except BadSetting:
        (settings.home / LINK).unlink()
        return say("Left the server.")
    if not link:
        raise BadInput(_NOT_JOINED)
    with contextlib.closing(Device(settings, link)) as device:
        unsent, notices = device.counts().unsent, device.leave()
    notices += [f"The server has not got the last {counted(unsent, 'change')}."] * bool(unsent)
    return say(f"Left {link.url}. Revoke this machine's token there.", *notices)


def _round(link: "Link", accept_removals: bool, as_json: bool) -> None:
    from merkwerk.sync.device import Device

    with contextlib.closing(Device(Settings.load(), link)) as device:
        done = device.round(True, accept_removals, _progress())
        notices = [*dict.fromkeys([*done.notices, *done.obstacles, *device.losses()])]
    verdict = "Both sides agree." if done.agrees else "The two sides do not agree yet."
    line = f"Received {counted(done.received, 'change')} and sent {done.sent:,}. {verdict}"
    data = {"agrees": done.agrees, "received": done.received, "sent": done.sent}
    report(data | asdict(done.counts), notices, as_json, line, *_to_do(done.counts))
    raise Exit(not done.agrees)


def _to_do(counts: "Counts") -> Iterator[str]:
    if counts.conflicts:
        yield f"{counted(counts.conflicts, 'conflict')}, with both sides kept. See: merkwerk review"
    if counts.held:
        yield _held(counts.held)
    if counts.behind:
        yield f"Not yet in the files: {counts.behind:,}. Go on with: merkwerk sync now"


def _held(count: int) -> str:
    return (
        f"Held back: the removal of {counted(count, 'item')} from outside. Undo it (see `merkwerk "
        "history`), or run: merkwerk sync now --accept-removals"
    )


def _progress() -> "Progress":
    """Returns a function that prints a line now and then, so that a log shows progress too."""
    shown = time.monotonic()

    def show(step: str, done: int, total: int) -> None:
        nonlocal shown
        if time.monotonic() - shown > _PROGRESS_SECONDS:
            shown = time.monotonic()
            print(f"{step}: {done:,} of {total:,}", file=sys.stderr, flush=True)

    return show


def _refuse_space(space: str | None) -> None:
    if space is not None:
        raise BadInput("--space is for the server. A device syncs all of its spaces together.")


@contextlib.contextmanager
def _on_a_server(space: str | None) -> Iterator["Copy | None"]:
    """Yields the home's copy of the log if devices sync with it, and else None."""
    from merkwerk.sync.copy import Copy

    with open_memory(space=space) as memory:
        home = memory.home
        if home.settings.is_cache:
            raise BadInput("A replica holds nothing back, and has nothing to send. Ask a device.")
        has_devices = home.tokens.database.was_made() and any(
            token.syncs for token in home.tokens.of_everyone()
        )
        is_served = home.journal.log.is_kept() and (has_devices or home.settings.is_space)
        yield Copy(home, memory.caller.space) if is_served else None
