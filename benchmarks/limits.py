"""Each row of docs/limits.md at its usual size and at ten times that. Usage: limits.py [CASE...]

The baseline is the usual size. The cases and their caps are those of tests/limits. Memory is the
peak of the whole process, and in brackets what the work added to it. Linux only.
"""

import sys
from collections.abc import Sequence

from harness import ROOT

sys.path.insert(0, str(ROOT / "tests"))

from limits import cases
from limits.capped import runner

_COLUMNS = (
    "usual size",
    "ms",
    "at 10×",
    "ratio",
    "MiB",
    "at 10×",
    "ratio",
    "far beyond: ms",
    "MiB",
)


def _memory(cost: dict[str, float]) -> str:
    return f"{cost['peak']:.0f} (+{cost['added']:.0f})"


def main(names: Sequence[str]) -> None:
    print(f"| Row | Size in | {' | '.join(_COLUMNS)} |\n|---|---|{'--:|' * len(_COLUMNS)}")
    with runner() as run:
        for name in names or cases():
            case, growth, beyond = cases()[name], [""] * 7, [""] * 2
            if case.usual:
                usual, tenfold = (run(name, case.usual * n, case.usual) for n in (1, 10))
                growth = [f"{case.usual:,}", f"{usual['ms']:,.1f}", f"{tenfold['ms']:,.1f}"]
                growth += [f"{tenfold['ms'] / usual['ms']:.1f}", _memory(usual), _memory(tenfold)]
                growth += [f"{tenfold['peak'] / usual['peak']:.1f}"]
            if case.beyond:
                cost = run(name, max(case.beyond))
                beyond = [f"{cost['ms']:,.1f}", _memory(cost)]
            print(f"| {' | '.join([case.row, name, *growth, *beyond])} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
