"""Fits the weights in search/succession.py to the lives, and reports each life as if unseen.

Usage: fit_versions.py. It needs the model on this machine (`merkwerk index` fetches it).
"""

import json
import random
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from merkwerk import model as models
from merkwerk.search import meaning, versions
from merkwerk.search.succession import NEIGHBOURS, Signals, probability, signals
from merkwerk.search.wording import wording_of

LIVES = Path(__file__).parent / "lives"
PENALTY = 0.3
FEW = 3

Fact = dict[str, Any]


class Arrival(NamedTuple):
    """One fact as it is stored."""

    replaced: list[int]
    """Its earlier versions, the latest first."""
    candidates: dict[int, Signals]


def inlined(fact: Fact) -> Fact:
    """The fact as an assistant writes it who does not use `about`."""
    name, text = fact["entity"], fact["text"]
    return fact | {"entity": None, "text": f"{name} {text[0].lower()}{text[1:]}"} if name else fact


def closeness_of(facts: list[Fact], model: models.Model) -> list[list[float]]:
    texts = [f"{f['entity']}: {f['text']}" if f["entity"] else f["text"] for f in facts]
    vectors = model.embed(texts)
    unrelated = np.median(vectors @ meaning.background(model).T, axis=1, keepdims=True)
    table: list[list[float]] = ((vectors @ vectors.T - unrelated) / (1 - unrelated)).tolist()
    return table


def arrivals(facts: list[Fact], closeness: list[list[float]] | None, small: bool) -> list[Arrival]:
    """With `small`, each fact arrives in a memory of a few others, as in the first days."""
    wordings = [wording_of(fact["entity"] or "", fact["text"]) for fact in facts]
    places = {fact["id"]: place for place, fact in enumerate(facts)}
    chance, found = random.Random(1), list[Arrival]()
    for place, (fact, new) in enumerate(zip(facts, wordings, strict=True)):
        last = places.get(fact["replaces"])
        replaced = [] if last is None else [last, *found[last].replaced]
        pool = list(range(place))
        if small and place > FEW:
            named = [n for n in pool if new.words and wordings[n].words[:1] == new.words[:1]]
            named += [n for n in pool if new.names and wordings[n].names == new.names]
            pool = sorted({*chance.sample(pool, FEW), *replaced[:1], *named[:1]})
        shared = [sum(map(old.holds, [*new.words, *new.names])) for old in wordings[:place]]
        nearness = closeness[place] if closeness else shared
        pool = sorted(pool, key=nearness.__getitem__, reverse=True)[:NEIGHBOURS]
        earlier = [(wordings[n], closeness[place][n] if closeness else None) for n in pool]
        found.append(Arrival(replaced, {pool[n]: each for n, each in signals(new, earlier)}))
    return found


def fit(stored: Iterable[Arrival]) -> Signals:
    """Logistic regression with a small ridge penalty, by Newton's method."""
    rows = [(*each, n in one.replaced) for one in stored for n, each in one.candidates.items()]
    table = np.array(rows, float)
    x, y, weights = table[:, :-1], table[:, -1], np.zeros(len(Signals._fields))
    for _ in range(15):
        p = 1 / (1 + np.exp(-x @ weights))
        curvature = (x.T * (p * (1 - p))) @ x + PENALTY * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, x.T @ (p - y) + PENALTY * weights)
    return Signals(*weights.round(2).tolist())


def figures(stored: list[Arrival], weights: Signals) -> str:
    warned, nagged = [], []
    for arrival in stored:
        chances = {n: probability(each, weights) for n, each in arrival.candidates.items()}
        listed = versions.worth_a_look(chances)
        if arrival.replaced:
            warned.append(arrival.replaced[0] in listed)
        else:
            nagged.append(bool(listed))
    return f"warned {statistics.mean(warned):.0%}, nagged {statistics.mean(nagged):.0%}"


def main() -> None:
    model = models.load(models.DEFAULT_MODEL, Path.home() / ".merkwerk")
    paths = sorted(LIVES.glob("*.json"))
    lives = {path.stem: json.loads(path.read_text(encoding="utf-8"))["facts"] for path in paths}
    for name, by_meaning in (("BY_MEANING", True), ("BY_WORDS", False)):
        forms: dict[str, list[list[Arrival]]] = {life: [] for life in lives}
        for life, facts in lives.items():
            for form in (facts, [inlined(fact) for fact in facts]):
                closeness = closeness_of(form, model) if by_meaning else None
                forms[life] += [arrivals(form, closeness, small) for small in (False, True)]
        stored = {life: [one for form in forms[life] for one in form] for life in lives}
        for life in lives:
            weights = fit(one for other in lives if other != life for one in stored[other])
            print(f"{life}, left out:", figures(forms[life][0], weights))
        print(f"{name} =", fit(one for life in lives for one in stored[life]))


if __name__ == "__main__":
    main()
