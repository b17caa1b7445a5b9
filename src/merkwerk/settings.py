"""Settings, read once from flags and the environment and then passed in."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from merkwerk.errors import BadSetting

MIN_TOKEN_LENGTH = 16
ADOPTED_FILE = "adopted.json"
SPACES_FOLDER = "spaces"
ADOPTABLE = ("MEMORY_FILE_PATH", "ECC_MEMORY_USER_ROOT")
DEFAULT_MODEL = "ibm-granite/granite-embedding-107m-multilingual"


@dataclass(frozen=True)
class Settings:
    home: Path
    graph_path: Path
    search_limit: int = 30
    literal_search: bool = False
    model: str | None = DEFAULT_MODEL
    """A name or a folder. None for words only."""
    harness: str | None = None
    user_folder: Path = field(default_factory=Path.home)
    user_scope: bool = False
    """Whether MCP clients may use the user's own notes."""
    notes_project_root: Path | None = None
    notes_user_root: Path | None = None
    public_url: str | None = None
    project: Path | None = None
    """The folder that `--project` names."""
    model_home: Path | None = None
    """For a space, the folder that keeps the model for all, if the usual cache cannot."""
    database_url: str | None = field(default=None, repr=False)
    is_cache: bool = False
    """Whether the home only mirrors a space in PostgreSQL."""

    @property
    def is_space(self) -> bool:
        return self.model_home is not None

    @property
    def space_flag(self) -> str:
        """What a command that a message suggests needs in order to reach this home."""
        return f" --space {self.home.name}" * self.is_space

    @property
    def spaces_folder(self) -> Path:
        return self.home / SPACES_FOLDER

    def has_spaces(self) -> bool:
        return bool(self.database_url) or self.spaces_folder.exists()

    def require_files(self) -> None:
        """Raise if a database is set. Code that knows only files must not write in its stead."""
        if self.database_url:
            raise BadSetting(
                "MERKWERK_DATABASE_URL is set, which only `serve` and the commands use. Connect "
                "to the server over HTTP, or unset it."
            )

    @classmethod
    def load(
        cls,
        env: Mapping[str, str] = os.environ,
        *,
        home: str | Path | None = None,
        graph: str | Path | None = None,
        project: Path | None = None,
        cwd: Path = Path(),
    ) -> "Settings":
        """An argument beats its variable. An empty variable counts as unset."""
        home_path = _path("MERKWERK_HOME", home or env.get("MERKWERK_HOME") or "~/.merkwerk", cwd)
        env = {**_adopted(home_path), **{name: value for name, value in env.items() if value}}
        graph = graph or env.get("MEMORY_FILE_PATH") or home_path / "memory.jsonl"
        graph_path = _path("MEMORY_FILE_PATH", graph, cwd)
        if os.path.isfile(home_path):  # noqa: PTH113 - Path.is_file raises on a closed folder
            raise BadSetting(f"MERKWERK_HOME must be a folder, but {home_path} is a file.")
        if os.path.exists(graph_path) and not os.path.isfile(graph_path):  # noqa: PTH110, PTH113
            raise BadSetting(f"MEMORY_FILE_PATH must be a file, but {graph_path} is not.")
        search = env.get("MERKWERK_SEARCH") or "ranked"
        if search not in ("ranked", "literal"):
            raise BadSetting(f"MERKWERK_SEARCH must be 'ranked' or 'literal', not {search!r}.")
        if (resident := env.get("MERKWERK_RESIDENT", "on")).lower() not in ("on", "off"):
            raise BadSetting(f"MERKWERK_RESIDENT must be 'on' or 'off', not {resident!r}.")
        return cls(
            home=home_path,
            graph_path=graph_path,
            search_limit=_number("SEARCH_RESULT_LIMIT", env.get("SEARCH_RESULT_LIMIT") or "30"),
            literal_search=search == "literal",
            model=_model(env.get("MERKWERK_MODEL") or DEFAULT_MODEL, cwd),
            harness=env.get("ECC_MEMORY_HARNESS") or None,
            user_folder=Path(env.get("HOME") or env.get("USERPROFILE") or Path.home()).absolute(),
            user_scope=env.get("ECC_MEMORY_ALLOW_USER_SCOPE") == "1",
            notes_project_root=_override(env.get("ECC_MEMORY_PROJECT_ROOT"), cwd),
            notes_user_root=_override(env.get("ECC_MEMORY_USER_ROOT"), cwd),
            public_url=_public_url(env),
            project=project and _path("--project", project, cwd),
            database_url=_database_url(env.get("MERKWERK_DATABASE_URL", "").strip()),
        )


@dataclass(frozen=True)
class HttpSettings:
    host: str = "127.0.0.1"
    port: int = 4568
    token: str | None = field(default=None, repr=False)
    public_url: str | None = None
    rate_limit: int = 2000
    """Requests a second, for each token."""

    @classmethod
    def load(
        cls,
        env: Mapping[str, str] = os.environ,
        *,
        host: str | None = None,
        port: str | None = None,
    ) -> "HttpSettings":
        token = env.get("MCP_AUTH_TOKEN", "").strip() or None
        if token and len(token) < MIN_TOKEN_LENGTH:
            raise BadSetting(
                f"MCP_AUTH_TOKEN needs {MIN_TOKEN_LENGTH} characters or more. "
                "Make one with: openssl rand -hex 32"
            )
        rate_limit = env.get("MERKWERK_RATE_LIMIT") or str(cls.rate_limit)
        return cls(
            host=host or env.get("MCP_HOST") or cls.host,
            port=_number("MCP_PORT", port or env.get("MCP_PORT") or str(cls.port), most=65535),
            token=token,
            public_url=_public_url(env),
            rate_limit=_number("MERKWERK_RATE_LIMIT", rate_limit),
        )


def _path(name: str, value: str | Path, cwd: Path) -> Path:
    try:
        return (cwd / Path(value).expanduser()).absolute()
    except (RuntimeError, OSError) as error:
        raise BadSetting(f"{name}: cannot resolve {str(value)!r}: {error}") from error


def _adopted(home: Path) -> dict[str, str]:
    """Where `install --replace` found the user's data, so that commands and hooks use it too."""
    try:
        places = json.loads((home / ADOPTED_FILE).read_bytes())
        return {
            name: str(home / Path(places[name]).expanduser())
            for name in ADOPTABLE
            if name in places
        }
    except OSError:
        return {}
    except (ValueError, TypeError) as error:
        raise BadSetting(f"{home / ADOPTED_FILE} is no JSON object. Mend or delete it.") from error


def _model(value: str, cwd: Path) -> str | None:
    if value.lower() == "off":
        return None
    folder = _path("MERKWERK_MODEL", value, cwd)
    # A folder that is missing, as on an unmounted disk, must not take the memory down.
    if os.path.isdir(folder) or value.startswith(("~", ".")) or Path(value).is_absolute():  # noqa: PTH112
        return str(folder)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", value, re.ASCII):
        raise BadSetting(f"MERKWERK_MODEL must be off, a folder or owner/name, not {value!r}.")
    return value


def _database_url(value: str) -> str | None:
    if value and not value.startswith(("postgresql://", "postgres://")):
        raise BadSetting(
            "MERKWERK_DATABASE_URL must look like postgresql://user:password@host/name."
        )
    return value or None


def _override(value: str | None, cwd: Path) -> Path | None:
    """ecc-memory does not expand `~`, and its notes must be found where it put them."""
    return (cwd / value).absolute() if value else None


def _number(name: str, value: str, most: int = 1_000_000) -> int:
    digits = value.strip()
    if not (digits.isascii() and digits.isdigit() and len(digits) < 10 and 0 < int(digits) <= most):
        raise BadSetting(f"{name} must be a whole number from 1 to {most}, not {value!r}.")
    return int(digits)


def _public_url(env: Mapping[str, str]) -> str | None:
    """The address as browsers send it in `Origin`. A pasted connector URL may end in /mcp."""
    if not (url := env.get("MERKWERK_PUBLIC_URL")):
        return None
    problem = BadSetting("MERKWERK_PUBLIC_URL must look like https://memory.example.org (no path).")
    try:
        parts = urlsplit(url.strip())
        port = parts.port
    except ValueError as error:
        raise problem from error
    plain = parts.path.rstrip("/") in ("", "/mcp") and not (parts.query or parts.username)
    if parts.scheme not in ("http", "https") or not parts.hostname or not plain:
        raise problem
    address = parts.netloc.lower()
    if port == (443 if parts.scheme == "https" else 80):
        address = address.rpartition(":")[0]
    return f"{parts.scheme}://{address}"
