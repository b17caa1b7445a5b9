"""The cases for the rows of docs/limits.md, which the tests and benchmarks/limits.py both run.

A case takes a size and `measured`. It makes input of that size, gives it to the product inside
`with measured():`, and asserts what the row promises on that side of the limit.
"""

import contextlib
import importlib
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from merkwerk import MerkwerkError

KIB, MIB = 1 << 10, 1 << 20
CPU_SECONDS = 10
_GROUPS = ("writing", "searching", "reading", "importing", "serving", "syncing")
_CASES = {}


@dataclass(frozen=True)
class Case:
    row: str
    run: Callable
    usual: int | None
    """The benchmark's baseline. None if the case only makes sense beyond the limit."""
    beyond: tuple[int, ...]
    """The sizes that are tested: mostly the first beyond the limit, and one far beyond it."""
    mebibytes: int


def row(what, *, usual=None, beyond=(), mebibytes=256):
    """Make a function a case of the row that has `what` in its first column."""

    def register(run):
        assert run.__name__ not in _CASES
        _CASES[run.__name__] = Case(what, run, usual, tuple(beyond), mebibytes)
        return run

    return register


def cases():
    for group in _GROUPS:
        importlib.import_module(f"limits.{group}")
    return _CASES


def refused_if(is_beyond, reason):
    return pytest.raises(MerkwerkError, match=reason) if is_beyond else contextlib.nullcontext()
