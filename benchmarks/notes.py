"""The notes tools over stdio. Usage: notes.py [NOTES...]

The baseline is what ecc-memory does on every call, at the least: read each file once.
"""

import sys
import time
from collections.abc import Sequence

from harness import Sandbox, Text, median_ms, print_table

from merkwerk.stores.notes.format import dump
from merkwerk.stores.notes.records import Note

_AT = "2026-01-01T00:00:00.000Z"


def measure(size: int) -> dict[str, float]:
    text = Text()
    bodies = ["\n\n".join(text.words(25) for _ in range(3)) for _ in range(size)]
    notes = [
        Note(
            f"mem_{n:06}",
            text.words(5),
            "note",
            "team",
            "active",
            "b",
            ("all",),
            (),
            (),
            _AT,
            _AT,
            body,
        )
        for n, body in enumerate(bodies)
    ]
    picks = text.rng.choices(notes, k=41)

    def search(note: Note) -> None:
        query = " ".join(note.body.split()[30:34])
        while not (reply := client.call("memory_search", query=query))["results"]:
            assert "indexed" in reply["notice"]  # such a reply is no answer yet
            time.sleep(0.05)

    def after_a_pause(note: Note) -> float:
        time.sleep(1.2)
        return median_ms(search, [note])

    with Sandbox(ECC_MEMORY_HARNESS="benchmark", MERKWERK_MODEL="off") as box:
        folder = box.project / ".ecc/memory/team/notes"
        folder.mkdir(parents=True)
        for note in notes:
            (folder / f"{note.id}.md").write_bytes(dump(note))
        with box.stdio() as client:
            return {
                "baseline: read every file, ms": median_ms(
                    lambda _: [path.read_bytes() for path in folder.iterdir()], range(3)
                ),
                "first sight of the vault, ms": median_ms(search, picks[:1]),
                "`memory_search`, ms": median_ms(search, picks),
                "`memory_read`, ms": median_ms(
                    lambda n: client.call("memory_read", id=n.id), picks
                ),
                "`memory_search` after a pause, ms": sorted(map(after_a_pause, picks[:3]))[1],
            }


def main(sizes: Sequence[int]) -> None:
    print_table({f"{size:,} notes": measure(size) for size in sizes})


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [5000, 50_000])
