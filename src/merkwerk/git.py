"""Asking git. Thin clients import this, so it imports little."""

import contextlib
from collections.abc import Callable, Sequence


def run(arguments: Sequence[str]) -> str:
    """Return what git prints, or nothing if it fails or is not installed."""
    import subprocess

    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            ["git", *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
        return "" if done.returncode else done.stdout.decode(errors="replace").strip()
    return ""


_runner: Callable[[Sequence[str]], str] = run


def ask(*arguments: str) -> str:
    return _runner(arguments)


def delegate(runner: Callable[[Sequence[str]], str]) -> None:
    """Have `runner` ask git from now on, for a process that must start no other."""
    global _runner
    _runner = runner
