"""What capturing a turn costs in a short and in a long session. Usage: capture.py [MEGABYTES]"""

import itertools
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from harness import Text, print_table

from merkwerk.caller import Caller
from merkwerk.hooks.capture import prepare
from merkwerk.memory import Memory
from merkwerk.memory.home import Home
from merkwerk.settings import Settings


def cpu_ms(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1000


def measure(megabytes: float, folder: Path) -> dict[str, float]:
    """A turn has a prompt, a tool's long output and an answer, as Claude Code logs them."""
    text, clock, log = Text(), itertools.count(1.7e9), folder / "session.jsonl"
    output = [{"type": "tool_result", "content": text.words(1000)}]

    def add_turn() -> int:
        with log.open("a") as file:
            turn = ("user", text.words(20)), ("user", output), ("assistant", text.words(130))
            for kind, content in turn:
                date = datetime.fromtimestamp(next(clock), UTC).isoformat()
                row = {"type": kind, "sessionId": log.stem, "timestamp": date}
                file.write(json.dumps(row | {"message": {"content": content}}) + "\n")
            return file.tell()

    def after_a_turn(work: Callable[[], object]) -> float:
        add_turn()
        return cpu_ms(work)

    while add_turn() < megabytes * 1e6:
        pass
    settings = Settings.load({"HOME": str(folder), "MERKWERK_MODEL": "off"})
    with Memory.of(Home(settings), Caller("benchmark")) as memory:

        def captured() -> None:
            prepare(memory, "claude-code", {"transcript_path": str(log)}, None)(memory)

        figures = {"First capture, CPU ms": cpu_ms(captured)}
        turns = [after_a_turn(captured) for _ in range(21)]
        figures["A turn by capture, median CPU ms"] = statistics.median(turns)
        by_import = after_a_turn(lambda: memory.conversations.import_from([log]))
        figures["A turn by import, CPU ms"] = by_import
    kept = sum(path.stat().st_size for path in settings.home.glob("conversations/*.jsonl"))
    return figures | {"Dialogue kept, MB": kept / 1e6}


def main() -> None:
    columns = {}
    for megabytes in 0.1, float(sys.argv[1]) if sys.argv[1:] else 50:
        with tempfile.TemporaryDirectory() as folder:
            columns[f"Transcript of {megabytes:g} MB"] = measure(megabytes, Path(folder))
    print_table(columns)


if __name__ == "__main__":
    main()
