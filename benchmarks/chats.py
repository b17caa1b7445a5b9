"""The sets and the weights for search of past conversations. Run it as `fit.py --beam PATH`.

PATH is a folder of BEAM's chats, each a JSON file with `sittings` (`date`, and `messages` with
`id`, `by` and `text`) and `questions` (`kind`, `question`, `evidence`). The data and its labels are
the work of Tavakoli, Salemi and others, "Beyond a Million Tokens: Benchmarking and Enhancing
Long-Term Memory in LLMs", 2025.
"""

import json
import random
import re
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import quality
from numpy.typing import NDArray

from merkwerk.conversations.passages import Span
from merkwerk.conversations.ranking import WEIGHTS, candidates
from merkwerk.conversations.records import Conversation, Message, moment
from merkwerk.conversations.store import ConversationStore
from merkwerk.model import DEFAULT_MODEL
from merkwerk.search.analysis import Query
from merkwerk.search.backlog import work_off
from merkwerk.search.index import Index
from merkwerk.text import pieces

Numbers = NDArray[np.float64]
Sittings = list[dict[str, Any]]
Asked = list[tuple[str, set[object]]]

# These ask for a whole chat's course, which five passages cannot hold.
_LEFT_OUT = ("summarization", "event_ordering")
_UNANSWERABLE = 5
_DECAY = 0.001
# The set `answers` is drawn by lot, so it counts less than one that was written as questions.
_DRAWN_SHARE = 1 / 3


@dataclass
class Question:
    signals: Numbers
    """A row for each candidate passage."""
    messages: NDArray[np.int64]
    """The number of each one's message."""
    wanted: set[int]

    def best_rows(self, weights: Numbers) -> NDArray[np.int64]:
        """Of each message its best passage, best first."""
        order = np.argsort(-self.signals @ weights, kind="stable")
        return order[np.sort(np.unique(self.messages[order], return_index=True)[1])]

    def found(self, weights: Numbers) -> float:
        first = self.messages[self.best_rows(weights)[:5]]
        return len(self.wanted.intersection(first.tolist())) / len(self.wanted)


def beam(path: Path) -> Iterator[tuple[Sittings, dict[str, Asked]]]:
    for file in sorted(path.glob("*.json")):
        data = json.loads(file.read_text(encoding="utf-8"))
        kept = [one for one in data["questions"] if one["kind"] not in _LEFT_OUT]
        asked = [(one["question"], set(one["evidence"])) for one in kept]
        yield data["sittings"], {"BEAM": asked, "answers": list(_recollections(data["sittings"]))}


def _recollections(sittings: Sittings) -> Iterator[tuple[str, set[object]]]:
    """BEAM mostly asks what the user said, so these stand for half-remembered answers.

    Each has a word that at most five messages hold, two more of its passage, and a wrong one.
    """
    draw, messages = random.Random(1), [m for one in sittings for m in one["messages"]]
    holders = Counter(w for m in messages for w in set(re.findall(r"\w+", m["text"].lower())))
    answers = [m for m in messages if m["by"] == "assistant"]
    for message in draw.sample(answers, min(20, len(answers))):
        passage = draw.choice(list(pieces(message["text"], 600)))
        words = [word.text for word in Query.parse(passage).words if word.text.isalpha()]
        if len(words) > 2 and (rare := [word for word in words if holders[word] <= 5]):
            wrong = draw.choices(sorted(holders), [holders[word] for word in sorted(holders)])
            yield " ".join([draw.choice(rare), *draw.sample(words, 2), *wrong]), {message["id"]}


def locomo(path: Path) -> Iterator[tuple[Sittings, dict[str, Asked]]]:
    """Two people who write alike. The second stands in the assistant's place."""
    for data in quality.conversations(path):
        sittings = []
        for key in (key for key in data if re.fullmatch(r"session_\d+", key)):
            day = datetime.strptime(data[f"{key}_date_time"].split(" on ")[1], "%d %B, %Y")
            roles = {data["speaker_a"]: "user", data["speaker_b"]: "assistant"}
            turns = [
                turn | {"id": turn["dia_id"], "by": roles[turn["speaker"]]} for turn in data[key]
            ]
            sittings.append({"date": day.date(), "messages": turns})
        kept = [one for one in data["qa"] if one["category"] != _UNANSWERABLE]
        yield sittings, {"LoCoMo": [(one["question"], set(one["evidence"])) for one in kept]}


def measured(sittings: Sittings, sets: dict[str, Asked]) -> Iterator[tuple[str, Question]]:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        store = ConversationStore(home, Index(home / "index.db", DEFAULT_MODEL).vectors)
        numbers: dict[object, int] = {}
        starts: dict[str, int] = {}
        with closing(store.database):
            for key, sitting in enumerate(sittings):
                date, start = moment(f"{sitting['date']}T12:00:00Z"), 1
                messages = [Message(m["by"], date, m["text"]) for m in sitting["messages"]]
                store.keep(Conversation(f"chat-{key}", "", messages))
                kept = store.read(f"chat-{key}").messages
                for given, message in zip(sitting["messages"], kept, strict=True):
                    numbers[given["id"]] = starts[f"chat-{key}:{start}"] = len(numbers)
                    start += len(list(pieces(message.text, 600)))
            for vectors in store.vectors_to_make():
                work_off(vectors)
            for name, asked in sets.items():
                for text, evidence in asked:
                    if wanted := {numbers[key] for key in evidence & numbers.keys()}:
                        yield name, _question(store, text, starts, wanted)


def _question(
    store: ConversationStore, text: str, starts: dict[str, int], wanted: set[int]
) -> Question:
    found = store.database.run(
        lambda: candidates(store.index, store.index.all_shelves(), text, by_meaning=True)
    )
    rows = np.array([[signals[name] for name in WEIGHTS] for _, signals in found])
    refs = [f"{hit.item.ref.partition(':')[0]}:{Span.of(hit.item).start}" for hit, _ in found]
    return Question(rows.reshape(-1, len(WEIGHTS)), np.array([starts[r] for r in refs]), wanted)


def fitted(sets: dict[str, list[Question]], without: str = "") -> Numbers:
    """Newton's method on a softmax over each question's messages."""
    used = np.array([name != without for name in WEIGHTS])
    weights = used * np.array([name in ("words", "bm25") for name in WEIGHTS], float)
    for step in (0.5, 0.5, 0.5, 1, 1, 1):
        slope, curve = _DECAY * weights, _DECAY * np.eye(len(weights))
        for name, questions in sets.items():
            share = (_DRAWN_SHARE if name == "answers" else 1) / len(questions)
            for one in questions:
                rows = one.best_rows(weights)
                if (right := np.isin(one.messages[rows], list(one.wanted))).any():
                    signals = one.signals[rows] * used
                    odds = np.exp(signals @ weights - signals[0] @ weights)
                    mean = (chances := odds / odds.sum()) @ signals
                    slope += share * (mean - signals[right].mean(axis=0))
                    spread = (signals.T * chances) @ signals - np.outer(mean, mean)
                    curve += share * spread
        weights = weights - step * np.linalg.solve(curve, slope)
    return weights


def load(beam_path: Path, locomo_path: Path | None) -> dict[str, list[Question]]:
    """BEAM is two sets, of every other file, so that each half can be left out."""
    sets: dict[str, list[Question]] = {}
    for number, chat in enumerate(
        [*beam(beam_path), *(locomo(locomo_path) if locomo_path else ())]
    ):
        for name, question in measured(*chat):
            sets.setdefault(f"BEAM {'AB'[number % 2]}" if name == "BEAM" else name, []).append(
                question
            )
    return sets


def report(beam_path: Path, locomo_path: Path | None) -> None:
    sets = load(beam_path, locomo_path)

    def row(label: str, *weights: Numbers) -> None:
        """With one array of weights for all sets, or one for each."""
        pairs = zip(sets.values(), weights * len(sets), strict=False)
        shares = [statistics.mean(one.found(own) for one in some) for some, own in pairs]
        print(f"| {label} |", " | ".join(f"{100 * share:.1f}" for share in shares), "|", flush=True)

    weights = fitted(sets)
    print(json.dumps(dict(zip(WEIGHTS, weights.round(1).tolist(), strict=True))), end="\n\n")
    print("| Chats, at 5 |", " | ".join(f"{name} ({len(sets[name])})" for name in sets), "|")
    print("|---" + "|--:" * len(sets) + "|")
    row("Weights in use", np.array(list(WEIGHTS.values())))
    row("Fitted on all", weights)
    row("Fitted on the others", *(fitted({n: sets[n] for n in sets if n != out}) for out in sets))
    for name in WEIGHTS:
        row(f"Without `{name}`", fitted(sets, without=name))
