"""The owner's token."""

import secrets
from pathlib import Path

from merkwerk.errors import BadSetting, StorageError
from merkwerk.settings import MIN_TOKEN_LENGTH, HttpSettings
from merkwerk.storage import files
from merkwerk.storage.locks import ProcessLock
from merkwerk.web.gate import is_loopback


def owner_token(settings: HttpSettings, home: Path) -> str:
    """The one that was set, else one that is made once and kept in the home."""
    if settings.token:
        return settings.token
    if not is_loopback(settings.host):
        raise BadSetting(
            f"MCP_AUTH_TOKEN must be set to serve on {settings.host}. "
            "Make one with: openssl rand -hex 32"
        )
    path = home / "token"
    try:
        if not path.exists():
            files.make_folder(home)
            with ProcessLock(home / "token.lock").held():
                if not path.exists():
                    files.replace(path, f"{secrets.token_hex(24)}\n".encode())
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise StorageError(f"{path}: {error.strerror}. Set MCP_AUTH_TOKEN instead.") from error
    if len(token) < MIN_TOKEN_LENGTH:
        raise BadSetting(f"The token in {path} is too short. Delete the file to get a new one.")
    return token
