"""Printing what users stored without letting it steer the terminal."""

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from merkwerk.memory.results import Fact

_UNSAFE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?"
    "|[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def harmless(text: str) -> str:
    return _UNSAFE.sub("", text)


def say(*lines: str) -> None:
    print(harmless("\n".join(lines)))


def warn(*lines: str) -> None:
    for line in lines:
        print(harmless(line), file=sys.stderr)


def say_json(data: object) -> None:
    text = json.dumps(data, indent=2, ensure_ascii=False)
    print(_UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1], text))


def report(data: Any, notices: list[str], as_json: bool, *lines: str) -> None:
    """Print the data with its notices as JSON, or else the lines, and the notices as warnings."""
    if as_json:
        say_json(data | {"notice": " ".join(notices)} if notices else data)
        return
    if lines:
        say(*lines)
    warn(*notices)


def describe(fact: "Fact") -> str:
    origin = [fact.ref, fact.source, "pinned" * fact.pinned, fact.about, fact.date, fact.by]
    labelled = {
        "project": fact.project,
        "said in": fact.said_in,
        "newer:": fact.newer,
        "until": fact.until,
    }
    origin += [f"{label} {value}" for label, value in labelled.items() if value]
    return f"{fact.text}\n    {' · '.join(filter(None, origin))}"


@contextlib.contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the amount done. The bar shows on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)
