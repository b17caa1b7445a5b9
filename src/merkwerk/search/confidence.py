"""How sure a search is: whether it has an answer at all, and what is worth bringing unasked.

Each judgement is a sum of named signals, with weights that `benchmarks/fit_confidence.py` fits.
No signal depends on the ranking's score, so a change there leaves the weights valid.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from merkwerk.search.analysis import Word, analyse_again
from merkwerk.search.languages import ENGLISH, GERMAN
from merkwerk.search.meaning import background, once_per_model
from merkwerk.search.ranking import Hit

if TYPE_CHECKING:
    from merkwerk.model import Model
    from merkwerk.search.matrix import Vectors

Signals = dict[str, float]

# Above 0, an item answers the question.
ANSWER = {
    "base": -8.56,
    "rest": 18.03,
    "share": 6.24,
    "missing": 1.57,
    "other_subject": -2.08,
    "crowd": -5.71,
}
ANSWER_BY_WORDS = {"base": -0.81, "share": 3.22, "other_subject": -2.21}
# An estimate of `rest` where words are shared, since the true value takes a run of the model.
REST = {"base": 0.0, "cosine": 0.83, "overlap": -0.31, "share": 0.13}
# Above 0, an item may help with the prompt.
HELP = {"base": -4.93, "cosine": 12.37, "words": 2.2, "subject": 0.37}
# Above 0, the prompt is one for the memory.
NEED = {"base": -5.02, "personal": 6.29, "help": 1.1}

_JUDGED = 3
# This far from 0, a sum with the estimate of `rest` seldom has the wrong sign.
_CLEAR = 1.5
_MOST_OVERLAP = 0.5
_CONSIDERED = 40
_CROWD = 5
# What falls this far behind the most helpful item would only distract from it.
_HELP_MARGIN = 5.0
_STRONG_SHARE = 0.6
_MOST_RECENT = 256
# In "What do you know about Lena?", no item needs to hold "know".
_ASKING = frozenset(
    """
    know tell told remember recall show find info information details everything
    weißt weisst weiß wissen erzähl erzähle erzählt erinnerst sag zeig zeige infos alles
    kennst nenn nenne lautet
    """.split()
)
# A prompt about the world may share a topic with the memory, and still has no use for it.
_GENERAL = (
    "Explain how this works in general",
    "Erklär mir den Unterschied zwischen den beiden Begriffen",
    "What is the history and origin of it?",
    "Warum ist das so, und woher kommt das Wort?",
    "Translate this sentence and correct the grammar",
    "Wie viel ergibt das? Rechne es aus",
    "Write a poem or tell a joke",
    "Danke, mach weiter",
    "Who invented it, and how is it made?",
    "Was bedeutet dieser Ausdruck?",
)
_PERSONAL = (
    "Plan next week for me and suggest a date",
    "Schreib eine Nachricht an meine Kollegin",
    "Add this to our project and set it up",
    "Was soll ich kaufen? Empfiehl mir etwas Passendes",
    "Draft an email to the customer",
    "Mach mir eine Liste für morgen",
    "Book something for us for the weekend",
    "Ich muss das heute noch vorbereiten",
    "When is our next appointment, and with whom?",
    "Welchen Anbieter nutzen wir dafür?",
)


def is_weak(hits: Sequence[Hit]) -> bool:
    """Whether even the best matches probably do not answer the question.

    The model runs again only for those about which the estimate leaves a doubt.
    """
    close = []
    for hit, signals in answer_signals(hits):
        total = weighed(signals, ANSWER if "rest" in signals else ANSWER_BY_WORDS)
        if "rest" in signals and _is_in_doubt(hit, total, signals):
            close.append((hit, signals))
        elif total > 0:
            return False
    totals = (weighed(signals | {"rest": rest(hit)}, ANSWER) for hit, signals in close)
    return not is_settled(hits) and not any(total > 0 for total in totals)


def is_settled(hits: Sequence[Hit]) -> bool:
    """Whether the best match replies to a stored question, or one of the best holds every word."""
    return any(hit.is_reply for hit in hits[:1]) or any(map(_holds_all, hits[:_JUDGED]))


def answer_signals(hits: Sequence[Hit]) -> Iterator[tuple[Hit, Signals]]:
    """What speaks for each of the best matches, with `rest` estimated. Each costs when asked."""
    subjects = {word.text for hit in hits[:10] for word in _subject(hit)}
    for hit in hits[:_JUDGED]:
        # Everything about Lena holds her name, whether or not it says what was asked.
        words = {word.text for word in _asked(hit)}
        asked = words - {word.text for word in _subject(hit)}
        signals = {
            "share": len(asked.intersection(hit.words)) / max(1, len(asked)),
            "missing": math.log1p(len(words.difference(hit.words))),
            "other_subject": float(not subjects.issubset(hit.words)),
        }
        if hit.meaning and hit.vector is not None:
            signals["cosine"] = cosine = _cosine(hit)
            signals["overlap"] = _overlap(hit)
            signals["rest"] = weighed(signals, REST) if hit.words else cosine
            # The larger the memory, the closer something is by chance.
            signals["crowd"] = hit.meaning.closeness_at(_CROWD)
        yield hit, signals


def rest(hit: Hit) -> float:
    """How close the query is to an item with a vector, apart from the words that they share."""
    return _cosine(hit, without=_shared_text(hit))


def strong(hits: Sequence[Hit]) -> list[Hit]:
    """Of a whole ranking, those worth showing when nobody has asked, the most helpful first."""
    hits = hits[:_CONSIDERED]
    # Without the model, or while an item waits for its vector, only its words can tell.
    plain = [hit for hit in hits if hit.vector is None and _shares_enough(hit)]
    chosen = [hit for hit in plain if hit.fit >= _STRONG_SHARE * plain[0].fit]
    helps = [(weighed(signals, HELP), hit) for hit, signals in help_signals(hits)]
    helps.sort(key=lambda pair: -pair[0])
    if helps:
        most, best = helps[0]
        need = need_signals(best, most)
        if weighed(need, NEED) > 0:
            chosen += [hit for value, hit in helps if value > max(0, most - _HELP_MARGIN)]
        elif _answers_outright(best, need):
            chosen.append(best)
    # The ranking knows more than these signals, such as which project an item belongs to.
    return sorted(chosen, key=lambda hit: hit is not hits[0])


def help_signals(hits: Sequence[Hit]) -> Iterator[tuple[Hit, Signals]]:
    """What ties each of the first items to a prompt, which seldom asks for it outright."""
    for hit in hits[:_CONSIDERED]:
        if hit.meaning and hit.vector is not None:
            cosine, words = _cosine(hit), math.log1p(len(_telling(hit)))
            yield hit, {"cosine": cosine, "words": words, "subject": float(bool(_subject(hit)))}


def need_signals(best: Hit, its_help: float) -> Signals:
    """What says that a prompt concerns the user's own affairs, and that the memory knows them."""
    assert best.meaning
    general, personal = _poles(best.meaning.model)
    axis = personal - general
    place = (best.meaning.nearness.query - general) @ axis / (axis @ axis)
    return {"personal": float(place), "help": its_help}


def weighed(signals: Signals, weights: Signals) -> float:
    """The sum of the signals that have a weight, from the weight `base` on."""
    return weights["base"] + sum(weights.get(name, 0) * value for name, value in signals.items())


def _is_in_doubt(hit: Hit, total: float, signals: Signals) -> bool:
    """With the estimate of `rest`. A name alone makes two texts close, and so fools it."""
    if abs(total) < _CLEAR or signals["overlap"] > _MOST_OVERLAP:
        return True
    shared, item = _shared_text(hit).split(), f"{hit.item.about} {hit.item.text}"
    return bool(shared) and all(not w.islower() or w.capitalize() in item for w in shared)


def _overlap(hit: Hit) -> float:
    """How much of the shorter text, the query or the item, the shared words make up."""
    shorter = min(len(hit.query.text), len(hit.item.about) + 1 + len(hit.item.text))
    return len(_shared_text(hit)) / max(1, shorter)


def _answers_outright(hit: Hit, need: Signals) -> bool:
    """A prompt that is a question of the user's own, or a few key words, is a search after all."""
    is_own_question = need["personal"] > 1 / 2 and hit.query.text.rstrip().endswith("?")
    return not is_weak([hit]) if is_own_question else len(hit.words) > 1 and _holds_all(hit)


def _asked(hit: Hit) -> Sequence[Word]:
    return [word for word in hit.query.words if word.text not in _ASKING] or hit.query.words


def _holds_all(hit: Hit) -> bool:
    return hit.holds(_asked(hit))


def _subject(hit: Hit) -> list[Word]:
    """The query's words that name the item's entity or heading, or else are a name at its start."""
    first = hit.item.text[:64].partition(" ")[0]
    is_name = first.istitle() and f" {first}" in hit.query.text
    stems = analyse_again(hit.item.about or (first if is_name else ""))[0]
    return [word for word in hit.query.words if any(s in stems for s in word.spaced_stems)]


def _telling(hit: Hit) -> list[str]:
    return [word for word in hit.words if word not in ENGLISH and word not in GERMAN]


def _shares_enough(hit: Hit) -> bool:
    count, is_named = len(_telling(hit)), len(_subject(hit)) >= len(hit.item.about.split()) > 0
    return is_named or count >= 3 or count * 2 >= len(hit.query.words) > 0


def _shared_text(hit: Hit) -> str:
    """The words that the item holds, in the query's spelling."""
    spellings = {word.lower(): word for word in re.findall(r"\w+", hit.query.text)}
    return " ".join(spellings[word] for word in hit.words if word in spellings)


def _cosine(hit: Hit, without: str = "") -> float:
    """Between query and item, apart from what all texts share and from what `without` means."""
    meaning, vector = hit.meaning, hit.vector
    assert meaning
    assert vector is not None
    centre = _centre(meaning.model)
    query, item = meaning.nearness.query - centre, vector - centre
    if without:
        shared = _embedded(meaning.model, without) - centre
        query, item = (v - shared * (v @ shared) / (shared @ shared) for v in (query, item))
    return float(query @ item) / max(1e-6, math.sqrt((query @ query) * (item @ item)))


def _embedded(model: "Model", text: str) -> "Vectors":
    recent = _recent(model)
    if (vector := recent.get(text)) is None:
        if len(recent) >= _MOST_RECENT:
            recent.clear()
        vector = recent[text] = model.embed([text])[0]
    return vector


@once_per_model
def _recent(_: "Model") -> "dict[str, Vectors]":
    """Questions often share the same few words with their answers, such as a name."""
    return {}


@once_per_model
def _centre(model: "Model") -> "Vectors":
    centre: Vectors = background(model).mean(axis=0)
    return centre


@once_per_model
def _poles(model: "Model") -> "tuple[Vectors, Vectors]":
    return model.embed(_GENERAL).mean(axis=0), model.embed(_PERSONAL).mean(axis=0)
