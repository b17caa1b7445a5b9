"""Snowball's stemmers: compiled where PyStemmer has a wheel, and in pure Python elsewhere."""

import sys
from collections.abc import Callable

if sys.version_info < (3, 15):
    import Stemmer

    VERSION: str = Stemmer.version()

    def stemmer(language: str) -> Callable[[str], str]:
        stem: Callable[[str], str] = Stemmer.Stemmer(language, 0).stemWord
        return stem

else:
    from importlib.metadata import version

    import snowballstemmer

    VERSION = version("snowballstemmer")

    def stemmer(language: str) -> Callable[[str], str]:
        # Such a stemmer keeps the word that it works on, so threads cannot share one.
        return lambda word: snowballstemmer.stemmer(language).stemWord(word)
