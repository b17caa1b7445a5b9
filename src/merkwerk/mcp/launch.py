"""Who a server's caller is, from the flags and the environment that it was started with."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from merkwerk.caller import (
    DEFAULT_TOOLSETS,
    SLUG,
    SLUG_RULE,
    STORES,
    Caller,
    parse_audience,
    parse_stores,
    parse_toolsets,
    slugified,
)
from merkwerk.errors import BadSetting
from merkwerk.projects import find_project
from merkwerk.settings import Settings


@dataclass(frozen=True)
class Flags:
    client: str | None = None
    tools: str | None = None
    audience: str = "private"
    read_only: bool = False
    project: Path | None = None
    stores: str | None = None


def harness_of(settings: Settings) -> str | None:
    if settings.harness and not SLUG.fullmatch(settings.harness):
        raise BadSetting(f"ECC_MEMORY_HARNESS must be {SLUG_RULE}.")
    return settings.harness


def caller_for(
    name: str,
    flags: Flags,
    settings: Settings,
    env: Mapping[str, str] = os.environ,
    cwd: Path = Path(),
) -> Caller:
    found = find_project(settings, cwd, env)
    return Caller(
        name,
        parse_audience(flags.audience),
        flags.read_only,
        found.folder if found else None,
        DEFAULT_TOOLSETS if flags.tools is None else parse_toolsets(flags.tools),
        harness=slugified(name),
        user_scope=settings.user_scope,
        stores=frozenset(STORES) if flags.stores is None else parse_stores(flags.stores),
    )


def window_caller(
    flags: Flags,
    settings: Settings,
    warn: Callable[[str], None],
    env: Mapping[str, str] = os.environ,
    cwd: Path = Path(),
) -> tuple[Caller, bool]:
    """Also returns whether the user has named the client."""
    settings.require_files()
    name = flags.client or harness_of(settings)
    caller = caller_for(name or "unknown", flags, settings, env, cwd)
    if name:
        return caller, True
    # Who sees a note depends on the client's name, and a client could claim any.
    if "notes" in caller.toolsets and caller.may("notes"):
        problem = "The notes tools need a name for this client: set --client or ECC_MEMORY_HARNESS."
        if flags.tools is not None:
            raise BadSetting(problem)
        warn(problem)
    return replace(caller, harness=None, toolsets=caller.toolsets - {"notes"}), False
