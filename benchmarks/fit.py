"""Fit the ranking's weights over all sets together. Usage: fit.py [--locomo PATH] [--beam PATH]

The lives and the German set beside this file are always used. They are model-labelled. For LoCoMo
see quality.py, and for BEAM chats.py. Each set is also reported with weights fitted on the
other sets alone, and with each signal left out, which shows the sets that a signal helps.
--beam adds the weights for past conversations, and --all those for versions and for confidence.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import chats
import fit_confidence
import fit_versions
import numpy as np
import quality
from numpy.typing import NDArray

from merkwerk.memory.view import View
from merkwerk.search.ranking import CUE_WEIGHTS, FIT_WEIGHTS

Numbers = NDArray[np.float64]

SIGNALS = [*FIT_WEIGHTS, *CUE_WEIGHTS]
_PLACES = 5
_CANDIDATES = 50
# How far apart two scores must be to count as clearly ordered.
_SOFTNESS = 0.05
# Draws a weight to 0 where the sets have no use for it.
_DECAY = 0.002
_STEPS = (0.4, 0.2, 0.1, 0.05, 0.02)


@dataclass
class Question:
    signals: list[dict[str, float]]
    """Of each candidate."""
    evidence: list[set[str]]
    """What each candidate holds of the evidence that is wanted."""
    wanted: int
    is_outdated: list[bool]
    """Whether a candidate is an earlier version of the evidence, which is neither hit nor miss."""


class Set:
    """Questions as arrays, by question and candidate."""

    def __init__(self, questions: list[Question]) -> None:
        self.questions = questions
        shape = len(questions), _CANDIDATES
        self._signals = np.zeros((*shape, len(SIGNALS)))
        self._gains, self._absent = np.zeros(shape), np.full(shape, -9.0)
        self._outdated = np.zeros(shape, bool)
        for row, one in enumerate(questions):
            for column, signals in enumerate(one.signals[:_CANDIDATES]):
                self._signals[row, column] = [signals.get(name, 0) for name in SIGNALS]
                self._gains[row, column] = len(one.evidence[column]) / one.wanted
                self._absent[row, column] = 0
                self._outdated[row, column] = one.is_outdated[column]
        self._gains /= np.maximum(1, self._gains.sum(axis=1, keepdims=True))
        self._rows, self._columns = np.nonzero(self._gains)

    def scores(self, weights: Numbers) -> Numbers:
        """As `rank` computes them."""
        is_fit = np.arange(len(SIGNALS)) < len(FIT_WEIGHTS)
        fits = self._signals @ (weights * is_fit)
        fits /= np.maximum(fits.max(axis=1, keepdims=True), 1e-9)
        scores: Numbers = fits + self._signals @ (weights * ~is_fit) + self._absent
        return scores

    def merit(self, weights: Numbers) -> float:
        """A smooth stand-in for `found`, which also rewards the first place a little."""
        scores = self.scores(weights) - 9 * self._outdated
        ahead = scores[self._rows] - scores[self._rows, self._columns, None]
        places = (0.5 + 0.5 * np.tanh(ahead / _SOFTNESS)).sum(axis=1) + 0.5
        worth = 1 / (1 + (places / (_PLACES + 0.5)) ** 3) + 0.25 / places
        return float(worth @ self._gains[self._rows, self._columns]) / len(self.questions)

    def found(self, weights: Numbers, least_share: float = 0) -> tuple[float, float]:
        """The percentages of the evidence in the top 5, and of the top 10 that is to the point."""
        found, precision = [], []
        for one, scores in zip(self.questions, self.scores(weights), strict=True):
            order = np.argsort(-scores, kind="stable")[: min(10, len(one.signals))]
            kept = [n for n in order if not least_share or scores[n] >= least_share * scores.max()]
            found.append(len(set().union(*(one.evidence[n] for n in kept[:_PLACES]))) / one.wanted)
            useful = sum(bool(one.evidence[n]) or one.is_outdated[n] for n in kept)
            precision.append(useful / max(1, len(kept)))
        return 100 * statistics.mean(found), 100 * statistics.mean(precision)


def fitted(sets: Sequence[Set], without: str = "") -> Numbers:
    """Coordinate ascent from words and meaning alone. Sets count alike, and `words` is the unit."""

    def merit(weights: Numbers) -> float:
        mean = statistics.mean(one.merit(weights) for one in sets)
        return mean - _DECAY * float(weights[2:] @ weights[2:])

    weights = np.array([float(n in ("words", "meaning") and n != without) for n in SIGNALS])
    best = merit(weights)
    free = [unit for unit, n in zip(np.eye(len(SIGNALS)), SIGNALS, strict=True) if n != without]
    for step in _STEPS:
        before = -np.inf
        while best > before + 1e-4:
            before = best
            for move in (sign * step * unit for unit in free[1:] for sign in (1, -1)):
                while (tried := merit(weights + move)) > best:
                    weights, best = weights + move, tried
    return weights


def asked(case: quality.Case) -> Iterator[Question]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(quality.filled(case, Path(folder, "home"), with_model=True)) as memory,
    ):
        view = View(memory.home.stores, memory.caller)
        for text, wanted in case.questions:
            hits = view.ranked(text, by_meaning=True)
            held = [case.evidence.get(hit.item.text, set()) for hit in hits]
            outdated = case.earlier_versions(wanted)
            yield Question(
                [hit.signals for hit in hits],
                [ids & wanted for ids in held],
                len(wanted),
                [bool(ids & outdated) for ids in held],
            )


def load(locomo: Path | None) -> dict[str, Set]:
    cases = {"lives": quality.lives(), "German": [quality.german()]}
    if locomo:
        for name in ("facts", "turns"):
            cases[name] = [quality.locomo(one, name) for one in quality.conversations(locomo)]
    return {name: Set([q for case in some for q in asked(case)]) for name, some in cases.items()}


def report(sets: dict[str, Set]) -> None:
    def row(label: str, cells: Sequence[object]) -> None:
        print(f"| {label} |", " | ".join(map(str, cells)), "|", flush=True)

    def figures(weights: Numbers) -> list[str]:
        return [f"{one.found(weights)[0]:.1f}" for one in sets.values()]

    everything = list(sets.values())
    weights = fitted(everything)
    print(json.dumps(dict(zip(SIGNALS, weights.round(2).tolist(), strict=True))), end="\n\n")
    row("At 5", list(sets))
    print("|---" + "|--:" * len(sets) + "|")
    row("Questions", [len(one.questions) for one in everything])
    in_use = np.array([*FIT_WEIGHTS.values(), *CUE_WEIGHTS.values()])
    row("Weights in use", figures(in_use))
    row("Fitted on all", figures(weights))
    # Facts and turns share their questions, so they are left out together.
    sources = {name: "LoCoMo" if name in ("facts", "turns") else name for name in sets}
    unseen = {
        source: fitted([sets[name] for name in sets if sources[name] != source])
        for source in set(sources.values())
    }
    row("Fitted on the others", [f"{sets[n].found(unseen[sources[n]])[0]:.1f}" for n in sets])
    for name in SIGNALS[1:]:
        row(f"Without `{name}`", figures(fitted(everything, without=name)))
    for share in (0.5, 0.6, 0.7):
        cells = ["{:.1f} / {:.0f}".format(*one.found(in_use, share)) for one in everything]
        row(f"Cut at {share}, with precision", cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--locomo", type=Path)
    parser.add_argument("--beam", type=Path)
    parser.add_argument("--all", action="store_true")
    arguments = parser.parse_args()
    report(load(arguments.locomo))
    if arguments.beam:
        chats.report(arguments.beam, arguments.locomo)
    if arguments.all:
        fit_versions.main()
        fit_confidence.main([str(arguments.locomo)] if arguments.locomo else [])


if __name__ == "__main__":
    main()
