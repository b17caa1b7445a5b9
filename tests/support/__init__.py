"""What the tests share."""

import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MERKWERK = shutil.which("merkwerk", path=Path(sys.executable).parent)


def require(program):
    """The path of a program or installed tool. Without it the test is skipped; in CI it fails."""
    path = (
        (program if program.exists() else None)
        if isinstance(program, Path)
        else shutil.which(program)
    )
    if not path:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is missing")
    return str(path)
