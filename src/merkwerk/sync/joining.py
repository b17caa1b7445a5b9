"""Joining a server: the checks, a backup, and the link."""

import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from merkwerk.access import is_loopback
from merkwerk.access.link import BACKUP, HEALTH, Link
from merkwerk.errors import BadInput, BadSetting
from merkwerk.memory.home import Home
from merkwerk.storage import files
from merkwerk.sync.device import Device, lock_of
from merkwerk.sync.remote import is_token
from merkwerk.transfer.backup import back_up


def server_url(text: str, allow_http: bool) -> str:
    """Check a server's address, and return it without the /mcp of a pasted connector URL."""
    try:
        parts = urlsplit(text.strip())
        is_plain = parts.port != 0 and not (parts.query or parts.fragment or parts.username)
    except ValueError:
        is_plain = False
    is_plain = is_plain and text.strip().isprintable() and " " not in text.strip()
    if not (is_plain and parts.scheme in ("http", "https") and parts.hostname):
        raise BadInput("The server's address must look like https://memory.example.org.")
    if parts.scheme == "http" and not (allow_http or is_loopback(parts.hostname)):
        raise BadInput(
            "Plain HTTP would show your token and memory to the network. Use https, or "
            "--allow-http inside a private tunnel."
        )
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/mcp')}"


def join(
    home: Home, url: str, token: str, ca_file: Path | None, project: Path | None
) -> tuple[Link, Path | None]:
    """Join a server, and return the link and the backup that was made first.

    Joining the same server again only replaces the token, and makes no backup.
    """
    settings, folder, token = home.settings, home.settings.home, token.strip()
    if not is_token(token):
        raise BadInput("That is no token. Make one on the server: merkwerk token add NAME --sync")
    files.make_folder(folder)
    with lock_of(folder).held():
        old = _link_to_replace(folder, url)
        if not old:
            _require_no_server(home)
        notes = settings.notes_user_root and files.place_of(settings.notes_user_root, folder)
        graph = files.place_of(settings.graph_path, folder)
        link = replace(old, token=token) if old else Link(url, token, graph, notes or None)
        link = replace(link, ca_file=str(ca_file.absolute()) if ca_file else link.ca_file)
        with closing(Device(settings, link)) as device:
            person = device.states().person
        if old and person != old.person:
            raise BadInput("That token is another person's. To join as them, leave first.")
        backup = None if old else _unused(folder)
        if backup:
            back_up(home, backup, project)
        home.journal.log.keep()
        (folder / HEALTH).unlink(missing_ok=True)
        (link := replace(link, person=person)).save(folder)
    return link, backup


def _link_to_replace(folder: Path, url: str) -> Link | None:
    try:
        old = Link.of(folder)
    except BadSetting:
        return None
    if old and old.url != url:
        raise BadInput(f"This home has joined {old.url}. First run: merkwerk sync leave")
    return old


def _require_no_server(home: Home) -> None:
    """One home cannot both keep a log's order and follow another's."""
    if not home.tokens.database.was_made():
        return
    has_devices = any(own.syncs for own in home.tokens.of_everyone())
    if has_devices or home.people.all():
        raise BadInput(
            "This home is a server, with devices, people or spaces of its own, so it cannot join "
            "one. Run this on the other machine, or with another MERKWERK_HOME."
        )


def _unused(folder: Path) -> Path:
    stem, number = BACKUP + time.strftime("%Y%m%d-%H%M%S"), 1
    while (path := folder / f"{stem}{f'-{number}' * (number > 1)}.zip").exists():
        number += 1
    return path
