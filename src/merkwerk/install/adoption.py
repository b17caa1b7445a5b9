"""Making data that was taken over from one client the default of all clients and commands."""

import json
import os
from pathlib import Path

from merkwerk.install.receipts import Receipts
from merkwerk.settings import ADOPTABLE, ADOPTED_FILE, Settings
from merkwerk.storage import files
from merkwerk.stores.notes.vaults import vaults_of


def adopt(settings: Settings, receipts: Receipts) -> list[str]:
    """Returns advice for what cannot be adopted, since the default holds data of its own."""
    user_notes = vaults_of(None, settings)[-1].root
    pending = Path(f"{settings.graph_path}.pending")
    current = dict(zip(ADOPTABLE, (settings.graph_path, user_notes), strict=True))
    used = (
        any(files.Signature.of(path).size for path in (settings.graph_path, pending)),
        any(user_notes.rglob("*.md")),
    )
    adopted, advice = {}, []
    for (name, default), in_use in zip(current.items(), used, strict=True):
        taken = {r.settings[name] for r in receipts.all.values() if name in r.settings}
        paths = {Path(os.path.expandvars(text)).expanduser() for text in taken}
        if (
            len(paths) == 1
            and (path := min(paths)).is_absolute()
            and (path == default or not in_use)
        ):
            adopted[name] = str(path)
            continue
        advice += [
            f"Only the client that it came from uses {path}; commands and backups use {default}. "
            f"To join them, run `merkwerk import {path}` and remove {name} from that entry."
            for path in sorted(paths - {default})
        ]
    if adopted:
        files.replace(settings.home / ADOPTED_FILE, json.dumps(adopted, indent=2).encode())
    else:
        (settings.home / ADOPTED_FILE).unlink(missing_ok=True)
    return advice
