"""Fits the weights in search/confidence.py. Usage: fit_confidence.py [LIFE...]

By default it reads the lives beside this file and the German set, which are all model-labelled.
Each is asked whole, and in small parts, so that the weights suit a young memory too. It prints the
figures of each life under the weights fitted on the others, then the weights fitted on all.
"""

import json
import random
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from merkwerk.memory import Memory
from merkwerk.search import confidence, selection
from merkwerk.search.confidence import Signals, weighed
from merkwerk.search.ranking import Hit, rank

# The shares of answered questions that may be doubted, and of idle prompts that may get a hint.
_DOUBTED = 0.11
_DISTURBED = 0.04
# The share of helpful items that may be taken for useless.
_OVERLOOKED = 0.06
_PARTS = (3, 3, 3, 25, 25)
_SHOWN = 5

Life = dict[str, Any]
Rows = list[tuple[Signals, bool]]


@dataclass
class Asked:
    """A question or a prompt, put to one memory."""

    kind: str
    """A question, a prompt, or a foreign prompt, which is one of another life."""
    size: str
    hits: list[Hit]
    wanted: set[int]
    good: list[Hit]

    @property
    def is_judged(self) -> bool:
        """A question whose answer the ranking missed is rightly doubted, and says nothing here."""
        return self.kind == "question" and (not self.wanted or self.is_met(self.good))

    def is_met(self, hits: list[Hit]) -> bool:
        return any(hit.item.id in self.wanted for hit in hits[:_SHOWN])


def asked_of(life: Life, foreign: list[str], size: int | None, seed: int) -> Iterator[Asked]:
    """Of the whole life, or of `size` facts. Size 0 is the whole life without the model."""
    rng = random.Random(seed)
    facts = rng.sample(life["facts"], size) if size else life["facts"]
    texts = [("question", q["question"], q["evidence"]) for q in life["questions"]]
    texts += [("prompt", p["prompt"], p["evidence"]) for p in life.get("prompts", [])]
    texts += [("foreign", text, []) for text in rng.sample(foreign, min(15, len(foreign)))]
    with tempfile.TemporaryDirectory() as folder, closing(Memory(folder, project=folder)) as memory:
        index, by_meaning = memory.home.index, size != 0
        name, index.vectors.name = index.vectors.name, None  # so that storing embeds nothing
        refs = {f["id"]: memory.remember(f["text"], about=f["entity"]).ref for f in facts}
        if by_meaning:
            index.vectors.name = name
            index.vectors.fetch()
            if not index.vectors.get_ready():
                sys.exit("This benchmark needs the model. Unset MERKWERK_MODEL.")
            while batch := index.vectors.next_batch():
                index.vectors.embed(batch)
        shelves, label = index.all_shelves(), {None: "whole", 0: "words"}.get(size, f"{size} facts")
        for kind, text, evidence in texts:
            held = [refs[key] for key in evidence if key in refs]
            if held or not (evidence or (size and rng.random() > size / 50)):
                hits = rank(index, shelves, text, by_meaning=by_meaning)
                wanted = {item.id for ref in held for item in index.with_ref(ref, shelves)}
                yield Asked(kind, label, hits, wanted, selection.good(hits))


def logistic(rows: Rows, names: list[str]) -> Signals:
    """By Newton's method, with a slight pull towards 0. The caller sets `base`."""
    x = np.array([[signals[name] for name in names] for signals, _ in rows])
    y, spread = np.array([label for _, label in rows]), x.std(axis=0) + 1e-9
    x = np.column_stack([(x - x.mean(axis=0)) / spread, np.ones(len(x))])
    weights, pull = np.zeros(len(names) + 1), np.diag([1.0] * len(names) + [1e-6])
    for _ in range(15):
        p = 1 / (1 + np.exp(-x @ weights))
        weights -= np.linalg.solve((x.T * p * (1 - p)) @ x + pull, x.T @ (p - y) + pull @ weights)
    return {"base": 0.0} | dict(zip(names, (weights[:-1] / spread).round(2).tolist(), strict=True))


def with_base(weights: Signals, sums: list[float], share: float) -> Signals:
    """So that about this share of the sums is not above 0."""
    return weights | {"base": round(-float(np.quantile(sums, share)), 2)}


def measured(case: Asked) -> list[Signals]:
    """The signals of the best matches, with the true `rest` where they have a vector."""
    return [
        signals | ({"rest": confidence.rest(hit)} if "rest" in signals else {})
        for hit, signals in confidence.answer_signals(case.good)
    ]


def unsettled_of(cases: list[Asked]) -> list[Asked]:
    return [c for c in cases if c.is_judged and c.good and not confidence.is_settled(c.good)]


def rest_weights(cases: list[Asked]) -> Signals:
    """By least squares."""
    each = (confidence.answer_signals(case.good) for case in unsettled_of(cases))
    pairs = [(hit, signals) for own in each for hit, signals in own if "rest" in signals]
    pairs = [(hit, signals | {"base": 1}) for hit, signals in pairs if hit.words]
    x = [[signals[name] for name in confidence.REST] for _, signals in pairs]
    weights = np.linalg.lstsq(x, [confidence.rest(hit) for hit, _ in pairs])[0]
    return dict(zip(confidence.REST, weights.round(2).tolist(), strict=True))


def answer_weights(cases: list[Asked], current: Signals) -> Signals:
    """Only the most convincing match of a question counts, and the weights say which that is."""
    judged = [case for case in cases if case.is_judged]
    unsettled = unsettled_of(cases)
    options = [(measured(case), case) for case in unsettled]
    rows = [(each[0], bool(case.wanted)) for each, case in options]
    for _ in range(3):
        weights = logistic(rows, [name for name in current if name != "base"])
        rows = [
            (each[int(np.argmax([weighed(one, weights) for one in each]))], bool(case.wanted))
            for each, case in options
        ]
    whole = ("whole", "words")
    sums = [
        weighed(signals, weights)
        for (signals, answered), case in zip(rows, unsettled, strict=True)
        if answered and case.size in whole
    ]
    count = sum(bool(case.wanted) and case.size in whole for case in judged)
    return with_base(weights, sums, _DOUBTED * count / len(sums))


def hint_weights(cases: list[Asked]) -> tuple[Signals, Signals]:
    """A prompt can also be a plain question. Such ones, and foreign prompts, count a quarter."""
    cases = [case for case in cases if case.hits and (case.wanted or case.kind != "question")]
    options = [(list(confidence.help_signals(case.hits)), case) for case in cases]
    rows = [
        (signals, hit.item.id in case.wanted)
        for each, case in options
        for hit, signals in each
        if case.kind == "prompt" and case.wanted
    ]
    helping = logistic(rows, list(confidence.HELP)[1:])
    helping = with_base(helping, [weighed(s, helping) for s, helps in rows if helps], _OVERLOOKED)
    rows, idle = [], []
    for each, case in options:
        signals = confidence.need_signals(each[0][0], max(weighed(s, helping) for _, s in each))
        rows += [(signals, bool(case.wanted))] * (4 if case.kind == "prompt" else 1)
        if (case.kind, case.size) == ("prompt", "whole") and not case.wanted:
            idle.append(signals)
    need = logistic(rows, list(confidence.NEED)[1:])
    return helping, with_base(need, [weighed(signals, need) for signals in idle], 1 - _DISTURBED)


def fitted(cases: list[Asked]) -> dict[str, Signals]:
    by_words = [case for case in cases if case.size == "words"]
    by_meaning = [case for case in cases if case.size != "words"]
    helping, need = hint_weights(by_meaning)
    return {
        "ANSWER": answer_weights(by_meaning, confidence.ANSWER),
        "ANSWER_BY_WORDS": answer_weights(by_words, confidence.ANSWER_BY_WORDS),
        "REST": rest_weights(by_meaning),
        "HELP": helping,
        "NEED": need,
    }


def figures(cases: list[Asked], weights: dict[str, Signals]) -> dict[str, int]:
    seen = defaultdict(list)
    with patch.multiple(confidence, **weights):
        for case in cases:
            if case.is_judged:
                seen["doubted" if case.wanted else "unknown"].append(confidence.is_weak(case.good))
            if case.wanted:
                seen[f"{case.kind} helped"].append(case.is_met(confidence.strong(case.hits)))
            elif case.kind != "question":
                seen[f"{case.kind} quiet"].append(not confidence.strong(case.hits))
    return {name: round(100 * statistics.mean(values)) for name, values in seen.items()}


def estimate_report(cases: list[Asked]) -> str:
    """What the product's estimate of `rest` saves, and how often the true value says otherwise."""
    judged = [case for case in cases if case.is_judged and case.size != "words"]
    runs = differ = 0
    for case in judged:
        with patch.object(confidence, "_embedded", wraps=confidence._embedded) as model:
            estimated = confidence.is_weak(case.good)
        with patch.object(confidence, "_is_in_doubt", return_value=True):
            differ += estimated != confidence.is_weak(case.good)
        runs += model.called
    return (
        f"Of {len(judged)} questions, {runs} run the model again, and the estimate turns {differ}."
    )


def collected(paths: list[str]) -> dict[str, list[Asked]]:
    here = Path(__file__).parent
    files = [*map(Path, paths)] or [*sorted(here.glob("lives/*.json")), here / "recall-de.json"]
    lives = {file.stem: json.loads(file.read_text(encoding="utf-8")) for file in files}
    cases = defaultdict(list)
    for name, life in lives.items():
        prompts = (p for other in lives if other != name for p in lives[other].get("prompts", []))
        foreign = [prompt["prompt"] for prompt in prompts if prompt["evidence"]]
        for seed, size in enumerate([None, 0, *_PARTS]):
            cases[name] += asked_of(life, foreign, size, seed)
    return cases


def report(cases: dict[str, list[Asked]]) -> None:
    columns = ["unknown", "doubted", "prompt helped", "prompt quiet"]
    columns += ["question helped", "foreign quiet"]
    print(f"| Left out | Memory | {' | '.join(columns)} |\n|---|---|{'--:|' * len(columns)}")
    for name, own in cases.items():
        weights = fitted([case for other in cases if other != name for case in cases[other]])
        for size in dict.fromkeys(case.size for case in own):
            row = figures([case for case in own if case.size == size], weights)
            print(f"| {name} | {size} |", " | ".join(str(row.get(c, "")) for c in columns), "|")
    everything = [case for own in cases.values() for case in own]
    print(estimate_report(everything))
    for name, weights in fitted(everything).items():
        print(f"{name} = {json.dumps(weights)}")


def main(paths: list[str]) -> None:
    report(collected(paths))


if __name__ == "__main__":
    main(sys.argv[1:])
