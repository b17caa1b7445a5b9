"""Outside its space, a ref or a change id of a shared space names it, as in `team:g1a2b3c4d5e`."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import TypeVar

from merkwerk.memory.home import KINDS
from merkwerk.memory.results import Fact
from merkwerk.spaces.folders import handle_of

_OWN = re.compile("|".join([*(kind.ref_pattern for kind in KINDS), "c[0-9a-f]{16}"]))

Ref = TypeVar("Ref", str, str | None)


def qualified(space: str | None, ref: Ref) -> Ref:
    return f"{handle_of(space)}:{ref}" if ref and space is not None else ref


def with_handle(handle: str, spaces: Iterable[str]) -> str | None:
    return next((name for name in spaces if handle_of(name) == handle), None)


def named(text: str, spaces: Collection[str]) -> str:
    """The name that a URL gives, as it is or as its handle. No URL can hold one such as `..`."""
    return text if text in spaces else with_handle(text, spaces) or text


def split(text: str, spaces: Iterable[str]) -> tuple[str | None, str]:
    """Split a ref into its space and the rest.

    A prefix that names none of `spaces` counts as plain text, so that nobody learns which other
    spaces exist.
    """
    handle, _, ref = text.strip().partition(":")
    space = with_handle(handle, spaces)
    return (space, ref) if space is not None and _OWN.fullmatch(ref) else (None, text)


def labelled(space: str | None, fact: Fact) -> Fact:
    if space is None:
        return fact
    ref, newer = qualified(space, fact.ref), qualified(space, fact.newer)
    return replace(fact, ref=ref, newer=newer, space=space)
