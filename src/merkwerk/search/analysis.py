"""Text to search terms, the same way for German and English, since most memories mix the two."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

from merkwerk.search import languages
from merkwerk.storage.courtesy import politely
from merkwerk.text import composed

VERSION = f"3/{languages.VERSION}"
"""Raise the first number when a text gets other terms: every index is then rebuilt."""

# The vowel marks of Hebrew, Arabic and Syriac, which most writing leaves out.
_VOWEL_MARKS = (
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670"
    "\u06d6-\u06dc\u06df-\u06e4\u06e7\u06e8\u06ea-\u06ed\u0730-\u074a"
)
_OPTIONAL_MARK = re.compile(f"[\u0300-\u036f{_VOWEL_MARKS}]+")
_MARKS = f"\u0300-\u036f{_VOWEL_MARKS}\u0900-\u0963\u0966-\u0dff\u0e31-\u0e4e\u3099\u309a"
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_WORD = re.compile(rf"[{_UNSPACED}]+|(?:[^\W_{_UNSPACED}]|[{_MARKS}])+")
_UNSPACED_RUN = re.compile(rf"[{_UNSPACED}]")
_IDENTIFIER = re.compile(r"[a-z0-9]+(?:(?:[-_.=/:@]{1,3}[a-z0-9]+)+|\+\+|#)")
_PUNCTUATION = re.compile(r"[^a-z0-9]")
_WRITTEN_OUT_UMLAUT = re.compile(r"(?<=[aou])e+")
_PLAIN_LETTERS = str.maketrans("øæœłđıٱ", "oaoldiا")
_WORD_SIGN = re.compile("[\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff]")
# What stands alone between these particles, pronouns and kana is a word of one character.
_BETWEEN_WORDS = re.compile(
    "[\u3040-\u309f的了是我你他她它们在有和不吗呢吧这那哪个只一什么谁叫里]+"
)
# Longer runs are hashes or encoded data: stemming means nothing there, and caching them is waste.
_LONGEST_WORD = 64
_MOST_QUERY_WORDS = 32
_TEXTS_AT_ONCE = 250
# A token that stands between texts. No text holds it, since all are in lower case by then.
_BORDER = "B"

_english = languages.stemmer("english")
_german = languages.stemmer("german")


def fold(word: str) -> str:
    """One spelling for Müller, MUELLER and Muller, and for Straße and Strasse."""
    if not word.isascii():
        word = _OPTIONAL_MARK.sub("", unicodedata.normalize("NFKD", word.casefold()))
        word = word.translate(_PLAIN_LETTERS).lower()
    return _WRITTEN_OUT_UMLAUT.sub("", word) if "e" in word else word


def holds_words(text: str, typed: str) -> bool:
    """For a filter: each typed word is part of the text, however its umlauts are spelled."""
    if not typed:
        return True
    plain, folded = text.casefold(), fold(text.casefold())
    return all(word in plain or fold(word) in folded for word in typed.casefold().split())


def sort_key(name: str) -> str:
    """As in a dictionary: Ä with A, and é with e."""
    if name.isascii():
        return name.lower()
    bare = _OPTIONAL_MARK.sub("", unicodedata.normalize("NFKD", name.casefold()))
    return bare.translate(_PLAIN_LETTERS)


def stems_of(word: str) -> list[str]:
    if _UNSPACED_RUN.match(word):
        return [word[i : i + 2] for i in range(max(1, len(word) - 1))]
    return _WORD.findall(_stem(word))


def _stem(word: str) -> str:
    # Folded before the English stemmer too, or the spellings of an umlaut would stem apart.
    return _german(fold(_english(fold(word[:_LONGEST_WORD]))))


def trigrams_of(text: str) -> list[str]:
    return [text[i : i + 3] for i in range(len(text) - 2)]


def _identifiers(token: str) -> list[str]:
    """`finalize=true` and `node.js` as one term each, in a form that FTS5 does not split."""
    if token.isalnum() or len(token) > _LONGEST_WORD:
        return []
    return [_PUNCTUATION.sub("·", found) for found in _IDENTIFIER.findall(token)]


def _analyse_token(token: str) -> tuple[str, str]:
    if token.isascii() and token.isalnum():  # most are, and need none of the patterns
        stemmed, folded = _stem(token), fold(token)
    else:
        token = composed(token)
        words = _WORD.findall(token)
        stems = [stem for word in words for stem in stems_of(word)] + _identifiers(token)
        if not token.isascii():
            stems += _WORD_SIGN.findall(token)
        stemmed, folded = " ".join(stems), " ".join(filter(None, map(fold, words)))
    # One object for equal texts keeps the cache small enough to be quick.
    folded = token if folded == token else folded
    return folded if stemmed == folded else stemmed, folded


class _TokenCache(dict[str, tuple[str, str]]):
    """A plain dict is several times faster than lru_cache, and indexing asks millions of times."""

    def __missing__(self, token: str) -> tuple[str, str]:
        if token.isascii() and token.isdigit():  # numbers would crowd out the words
            return token[:_LONGEST_WORD], token
        if len(self) > 60_000:
            self.clear()
        terms = ("\0", "\0") if token == _BORDER else _analyse_token(token)
        if len(token) <= _LONGEST_WORD:
            self[token] = terms
        return terms


_tokens = _TokenCache()


def analyse(text: str) -> tuple[str, str]:
    """The text's stems and its folded words, each with a space on both sides of every term."""
    pairs = [*map(_tokens.__getitem__, text.lower().split())]
    return _spaced(pairs, 0), _spaced(pairs, 1)


def _spaced(pairs: list[tuple[str, str]], column: int) -> str:
    terms = " ".join(filter(None, map(itemgetter(column), pairs)))
    return f" {terms} " if terms else " "


def analyse_all(texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """What `analyse` gives for each text, as two columns."""
    columns: tuple[list[str], list[str]] = [], []
    # In a longer run the tokens would not stay in the processor's cache.
    for start in politely(range(0, len(texts), _TEXTS_AT_ONCE)):
        joined = f" {_BORDER} ".join(map(str.lower, texts[start : start + _TEXTS_AT_ONCE]))
        pairs = [*map(_tokens.__getitem__, joined.split())]
        for number, column in enumerate(columns):
            column += _spaced(pairs, number).split("\0")
    return columns


# One search looks at an item several times. Indexing, which sees each once, goes around this.
analyse_again = functools.lru_cache(maxsize=4096)(analyse)


def substring_trigrams(text: str) -> list[str]:
    """Trigrams that every item holds in which this text occurs, whatever the letter case."""
    # A leading e may be the end of a written-out umlaut in the item, where folding dropped it.
    return trigrams_of(analyse(text)[1].strip().lstrip("e"))


def substring_stems(text: str) -> list[str]:
    """Likewise stems, longest first. The first and the last word may be parts of longer ones."""
    stems = analyse(" ".join(text.split()[1:-1]))[0].split()
    return sorted(dict.fromkeys(stems), key=len, reverse=True)


@dataclass(frozen=True)
class Word:
    text: str
    stems: tuple[str, ...]
    trigrams: tuple[str, ...]

    @functools.cached_property
    def spaced_stems(self) -> list[str]:
        """As they stand in what `analyse` gives."""
        return [f" {stem} " for stem in self.stems]


@dataclass(frozen=True)
class Query:
    text: str
    words: tuple[Word, ...]
    """Without stop words, unless there is nothing else."""

    @classmethod
    def parse(cls, text: str) -> "Query":
        lowered = composed(text.lower())
        found = _WORD.findall(lowered)
        parts = (p for run in found if _UNSPACED_RUN.match(run) for p in _BETWEEN_WORDS.split(run))
        found += [part for part in parts if len(part) == 1]
        words = [
            Word(word, tuple(stems_of(word)), tuple(trigrams_of(f" {fold(word)} ")))
            for word in _telling(found)
        ]
        identifiers = {term: None for token in lowered.split() for term in _identifiers(token)}
        words += [Word(term, (term,), ()) for term in list(identifiers)[:_MOST_QUERY_WORDS]]
        return cls(text, tuple(words))

    @functools.cached_property
    def is_first_person(self) -> bool:
        return not languages.FIRST_PERSON.isdisjoint(_WORD.findall(self.text.lower()))

    @functools.cached_property
    def is_only_about_user(self) -> bool:
        """Whether it names no topic but the user, as in "What do you know about me?"."""
        idle = languages.ENGLISH | languages.GERMAN | languages.ASKING
        return self.is_first_person and all(word.text in idle for word in self.words)

    @functools.cached_property
    def stems(self) -> list[str]:
        return list(dict.fromkeys(stem for word in self.words for stem in word.stems))

    @functools.cached_property
    def trigrams(self) -> list[str]:
        return list(dict.fromkeys(trigram for word in self.words for trigram in word.trigrams))


def _telling(words: list[str]) -> list[str]:
    """Drop the stop words of the question's language: "hat" and "war" count in English."""
    english = sum(word in languages.ENGLISH for word in words)
    german = sum(word in languages.GERMAN for word in words)
    kept = words
    if english >= german:
        kept = [word for word in kept if word not in languages.ENGLISH]
    if german >= english:
        kept = [word for word in kept if word not in languages.GERMAN]
    distinct = list(dict.fromkeys(word[:_LONGEST_WORD] for word in kept or words))
    if len(distinct) > _MOST_QUERY_WORDS:  # a pasted page: its long words say the most
        distinct = sorted(distinct, key=len, reverse=True)[:_MOST_QUERY_WORDS]
    return distinct
