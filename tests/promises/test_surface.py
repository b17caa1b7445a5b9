"""The surface may only grow, and the reference says what it is."""

import json
import runpy

import pytest

from promises import surface
from support import ROOT


def test_every_promise_is_kept():
    assert surface.broken(json.loads(surface.SNAPSHOT.read_bytes()), surface.current()) == []


def arguments(required=(), **types):
    properties = {name: {"type": kind} for name, kind in types.items()}
    return dict(surface.schema("tool", {"properties": properties, "required": required}))


@pytest.mark.parametrize(
    ("now", "kept"),
    [
        (arguments(["a"], a="string", b="integer", c="string"), True),
        (arguments([], a=["string", "null"], b="integer"), True),
        (arguments(["a"], a="string"), False),
        (arguments(["a"], a="string", b="string"), False),
        (arguments(["a", "b"], a="string", b="integer"), False),
        (arguments(["a", "c"], a="string", b="integer", c="string"), False),
    ],
    ids=["added", "loosened", "removed", "retyped", "now required", "new and required"],
)
def test_only_additions_pass(now, kept):
    assert (not surface.broken(arguments(["a"], a="string", b="integer"), now)) == kept


def test_the_reference_is_current():
    page = runpy.run_path(str(ROOT / "scripts/reference"))["page"]()
    written = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert written == page, "Run: .venv/bin/python scripts/reference"
