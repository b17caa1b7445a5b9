"""How much of the evidence for a question is in the top 5 and 10. Usage: quality.py [LOCOMO...]

LOCOMO is locomo10.json from github.com/snap-research/locomo, a file with one of its conversations,
or a folder of such files. The data and its labels are the work of Maharana, Lee, Tulyakov, Bansal,
Barbieri and Fang, "Evaluating Very Long-Term Conversational Memory of LLM Agents", ACL 2024.
The German set and the lives beside this file are our own and model-labelled.
"""

import json
import re
import sqlite3
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from merkwerk.memory import Memory

METHODS = ("Plain BM25", "Vectors alone", "Merkwerk, words", "Merkwerk, hybrid")
DEPTHS = (5, 10)
_UNANSWERABLE = 5  # LoCoMo's category

Search = Callable[[str], list[str]]


@dataclass
class Case:
    """One store and the questions put to it."""

    texts: dict[str, list[str]] = field(default_factory=dict)
    """By entity, or under "" for MEMORY.md."""
    evidence: dict[str, set[str]] = field(default_factory=dict)
    """By text."""
    questions: list[tuple[str, set[str]]] = field(default_factory=list)
    replaces: dict[str, str] = field(default_factory=dict)
    """The id of the fact that each newer one makes untrue."""

    def earlier_versions(self, ids: set[str]) -> set[str]:
        earlier = {self.replaces[key] for key in ids if key in self.replaces}
        return earlier and earlier | self.earlier_versions(earlier)

    def add(self, entity: str, text: str, evidence: set[str]) -> None:
        self.texts.setdefault(entity, []).append(text)
        self.evidence.setdefault(text, set()).update(evidence)


def conversations(path: Path) -> Iterator[dict[str, Any]]:
    """In the flat form of the per-conversation files."""
    for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
        data = json.loads(file.read_text(encoding="utf-8"))
        for one in data if isinstance(data, list) else [data]:
            yield one | one.get("conversation", {}) | one.get("observation", {})


def locomo(data: dict[str, Any], setting: str) -> Case:
    """Facts are the observations under their speaker. Turns get one entity per sitting."""
    case, known = Case(), set[str]()
    for key in (key for key in data if re.fullmatch(r"session_\d+", key)):
        date = data[f"{key}_date_time"].split(" on ")[1].replace(",", "")
        known |= {turn["dia_id"] for turn in data[key]}
        if setting == "turns":
            for turn in data[key]:
                photo = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
                case.add(
                    key, f"{turn['speaker']}: {turn['text']}{photo} ({date})", {turn["dia_id"]}
                )
        else:
            for speaker, facts in data.get(f"{key}_observation", {}).items():
                for text, *sources in facts:
                    case.add(speaker, f"{text} ({date})", _turn_ids(sources))
    for question in data["qa"]:
        wanted = _turn_ids(question["evidence"]) & known
        if wanted and question["category"] != _UNANSWERABLE:
            case.questions.append((question["question"], wanted))
    return case


def german() -> Case:
    return _labelled(Path(__file__).with_name("recall-de.json"))


def lives() -> list[Case]:
    return [_labelled(path) for path in sorted(Path(__file__).with_name("lives").glob("*.json"))]


def _labelled(path: Path) -> Case:
    data, case = json.loads(path.read_text(encoding="utf-8")), Case()
    for fact in data["facts"]:
        case.add(fact["entity"] or "", fact["text"], {fact["id"]})
        if fact.get("replaces"):
            case.replaces[fact["id"]] = fact["replaces"]
    case.questions = [(q["question"], {*q["evidence"]}) for q in data["questions"] if q["evidence"]]
    return case


def _turn_ids(value: object) -> set[str]:
    return set(re.findall(r"D\d+:\d+", str(value)))


def plain_bm25(case: Case, database: sqlite3.Connection) -> Search:
    database.execute("CREATE VIRTUAL TABLE facts USING fts5 (entity, text)")
    rows = [(entity, text) for entity, texts in case.texts.items() for text in texts]
    database.executemany("INSERT INTO facts VALUES (?, ?)", rows)

    def search(question: str) -> list[str]:
        terms = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
        select = "SELECT text FROM facts WHERE facts MATCH ? ORDER BY rank LIMIT 10"
        return [text for (text,) in database.execute(select, [terms])]

    return search


def vectors_alone(memory: Memory) -> Search:
    index, shelves = memory.home.index, memory.home.index.all_shelves()

    def search(question: str) -> list[str]:
        nearness = index.vectors.near(index.vectors.begin(question), shelves, max(DEPTHS))
        assert nearness
        return [index.get([key])[0].text for key, _ in nearness.best]

    return search


def recall(memory: Memory) -> Search:
    return lambda question: [fact.text for fact in memory.recall(question, budget=10_000).items]


def filled(case: Case, folder: Path, with_model: bool) -> Memory:
    folder.mkdir(0o700)
    entities = (
        {"type": "entity", "name": name, "entityType": "thing", "observations": texts}
        for name, texts in case.texts.items()
        if name
    )
    (folder / "memory.jsonl").write_text("\n".join(map(json.dumps, entities)), encoding="utf-8")
    memory = Memory(folder, project=folder)
    vectors = memory.home.index.vectors
    if not with_model:
        vectors.name = None
    for text in case.texts.get("", ()):
        memory.remember(text)
    memory.update_index()
    if with_model:
        vectors.fetch()
        if not vectors.get_ready():
            sys.exit("This benchmark needs the model. Unset MERKWERK_MODEL.")
        while batch := vectors.next_batch():
            vectors.embed(batch)
    return memory


def measure(cases: list[Case]) -> dict[tuple[str, int], float]:
    shares = defaultdict(list)
    for case in cases:
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(sqlite3.connect(":memory:")) as database,
            closing(filled(case, Path(folder, "words"), with_model=False)) as words,
            closing(filled(case, Path(folder, "hybrid"), with_model=True)) as hybrid,
        ):
            ways = plain_bm25(case, database), vectors_alone(hybrid), recall(words), recall(hybrid)
            for method, search in zip(METHODS, ways, strict=True):
                for question, wanted in case.questions:
                    found = [case.evidence.get(text, set()) for text in search(question)]
                    for depth in DEPTHS:
                        covered = wanted & set().union(*found[:depth])
                        shares[method, depth].append(100 * len(covered) / len(wanted))
    return {key: statistics.mean(values) for key, values in shares.items()}


def main(paths: list[str]) -> None:
    data = [one for path in paths for one in conversations(Path(path))]
    sets = {name: [locomo(one, name) for one in data] for name in ("facts", "turns") if data}
    print("| At 5 / at 10 | Questions |", " | ".join(METHODS), "|")
    print("|---" + "|--:" * (len(METHODS) + 1) + "|")
    for name, cases in (sets | {"German": [german()], "lives": lives()}).items():
        figures = measure(cases)
        cells = [" / ".join(f"{figures[method, d]:.1f}" for d in DEPTHS) for method in METHODS]
        print(f"| {name} | {sum(len(case.questions) for case in cases)} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(sys.argv[1:])
