"""The note files of every vault. A note that holds the text is deleted whole."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path

from merkwerk.caller import Caller
from merkwerk.errors import NotAllowed
from merkwerk.memory.home import Home
from merkwerk.purge.needle import Needle
from merkwerk.purge.report import Finding
from merkwerk.purge.scan import files_under
from merkwerk.purge.step import Step
from merkwerk.storage import files
from merkwerk.storage.decoding import decode
from merkwerk.stores.notes.mirror import OpenVault
from merkwerk.stores.notes.vaults import Vault, vaults_of


def steps(home: Home, caller: Caller, needle: Needle) -> Iterator[Step]:
    known = _known_vaults(home)
    roots = [vault.root for vault in known]
    for vault in vaults_of(caller.project, home.settings):
        with contextlib.suppress(NotAllowed):
            roots.append(vault.real_root())
    for root in dict.fromkeys(roots):
        # A folder may have become a symlink since the database saw it.
        if os.path.realpath(root) == str(root):
            find = functools.partial(_find, root, needle)
            yield Step([root], find, functools.partial(_erase, root, needle))
    for opened in known:
        yield Step([], list, functools.partial(_follow, home, opened, needle))


def _known_vaults(home: Home) -> list[OpenVault]:
    vaults = []
    for key, place in home.database.execute("SELECT id, place FROM vaults").fetchall():
        scope, _, path = place.partition(":")
        root = home.settings.home.resolve() / path
        vaults.append(OpenVault(Vault(scope, root, root), root, key, place))
    return vaults


def _holding(root: Path, needle: Needle) -> Iterator[tuple[Path, bytes]]:
    for path in files_under(root):
        if path.suffix == ".md" or path.match(".*.md.*.tmp"):
            try:
                data = path.read_bytes()
            except OSError:  # the scan at the end names it
                data = b""
            if needle.in_bytes(data) or needle.in_text(path.relative_to(root).as_posix()):
                yield path, data


def _find(root: Path, needle: Needle) -> Iterator[Finding]:
    for path, data in _holding(root, needle):
        yield needle.finding(path, "whole note", decode(data))


def _erase(root: Path, needle: Needle) -> None:
    for path, _ in _holding(root, needle):
        with contextlib.suppress(OSError):  # the scan at the end names it
            path.unlink()
            files.sync_folder(path.parent)


def _follow(home: Home, vault: OpenVault, needle: Needle) -> None:
    """Forget the deleted files, and old versions of those that were mended by hand."""
    select = "SELECT path, fault, summary, body FROM notes WHERE vault = ?"
    rows = home.database.execute(select, vault.key)
    if paths := [row[0] for row in rows if needle.in_value(row)]:
        home.notes.follow_outside_edits(vault, paths)
