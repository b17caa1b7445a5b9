"""Time and peak memory of importing a large ChatGPT export. Usage: conversations.py [MEGABYTES]"""

import json
import resource
import sys
import time
from pathlib import Path

from harness import Sandbox, Text, median_ms, print_table


def write_export(path: Path, megabytes: int, text: Text) -> None:
    """Ten turns a conversation. Each has a question, a tool's long output and an answer."""
    page = text.words(1900)
    with path.open("w") as file:
        number = 0
        while file.tell() < megabytes * 1e6:
            mapping = {}
            for n in range(30):
                role, words = [("user", 20), ("tool", 0), ("assistant", 130)][n % 3]
                message = {
                    "author": {"role": role},
                    "create_time": 1.7e9 + number * 3600 + n,
                    "content": {"content_type": "text", "parts": [text.words(words) or page]},
                }
                mapping[str(n)] = {"parent": str(n - 1), "message": message}
            entry = {"id": number + 1, "title": text.words(3), "current_node": "29"}
            file.write(("," if number else "[") + json.dumps(entry | {"mapping": mapping}))
            number += 1
        file.write("]")


def main() -> None:
    text = Text()
    with Sandbox(MERKWERK_MODEL="off") as box:
        export = box.project / "conversations.json"
        write_export(export, int(sys.argv[1]) if sys.argv[1:] else 500, text)
        figures = {"Export, MB": export.stat().st_size / 1e6}
        for label in ("Import, s", "Import again, s"):
            started = time.perf_counter()
            box.run("conversations", "import", str(export))
            figures[label] = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        figures["Peak resident, MB"] = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
        kept = list((box.home / "conversations").glob("*.jsonl"))
        figures["Conversations"] = len(kept)
        figures["Dialogue kept, MB"] = sum(path.stat().st_size for path in kept) / 1e6
        figures["Index, MB"] = (box.home / "conversations/index.db").stat().st_size / 1e6
        with box.stdio() as client:
            figures["Search, median ms"] = median_ms(
                lambda query: client.call("search_conversations", query=query),
                [text.words(5) for _ in range(9)],
            )
    print_table({"ChatGPT export": figures})


if __name__ == "__main__":
    main()
