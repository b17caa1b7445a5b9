"""Each row of docs/limits.md holds in a process that has little memory and time."""

import re
import sys

import pytest

from limits import cases
from limits.capped import runner
from support import ROOT


@pytest.fixture(scope="module")
def capped():
    if sys.platform != "linux":
        pytest.skip("needs Linux's RLIMIT_DATA")
    with runner() as run:
        yield run


@pytest.mark.parametrize(
    ("name", "size"), [(name, size) for name, case in cases().items() for size in case.beyond]
)
def test_beyond_a_limit(capped, name, size):
    capped(name, size)


def test_every_row_is_tested_and_measured_and_every_case_has_a_row():
    table = (ROOT / "docs/limits.md").read_text(encoding="utf-8").split("\n## ")[0]
    table = re.sub(r"\[(.+?)\]\(.+?\)", r"\1", table)
    rows = set(re.findall(r"^\| (?!What \||\*\*)(.+?) \|", table, flags=re.MULTILINE))
    assert {case.row for case in cases().values() if case.beyond} == rows
    assert {case.row for case in cases().values() if case.usual} == rows
