"""Keeping a file's bytes when its text comes back from a form."""

import itertools
from bisect import bisect_right
from difflib import SequenceMatcher

from merkwerk.guard import without_hidden
from merkwerk.markdown import lines_of
from merkwerk.text import LINE_END, common_ends


def retyped(old: str, typed: str, newline: str) -> str:
    """The typed text, with the old one's bytes wherever it shows the same.

    A browser sends its own line ends, and never saw the hidden characters.
    """
    olds, news = lines_of(old), lines_of(LINE_END.sub("\n", typed))
    shown = [LINE_END.sub("\n", without_hidden(line)) for line in olds]
    lines: list[str] = []
    for _, a, a_end, b, b_end in SequenceMatcher(None, shown, news).get_opcodes():
        if a_end - a == b_end - b:
            lines += map(_retyped_line, olds[a:a_end], news[b:b_end], itertools.repeat(newline))
        else:
            lines += (line.replace("\n", newline) for line in news[b:b_end])
    return "".join(lines)


def _retyped_line(old: str, typed: str, newline: str) -> str:
    raw, words = old.rstrip("\r\n"), typed.rstrip("\n")
    ending = (old[len(raw) :] or newline) * (words != typed)
    if (shown := without_hidden(raw)) in (words, raw):
        return (raw if shown == words else words) + ending
    start, end = common_ends(shown, words)
    offsets = range(len(raw) + 1)
    left = bisect_right(offsets, start, key=lambda n: len(without_hidden(raw[:n]))) - 1
    right = bisect_right(offsets, end, key=lambda n: len(without_hidden(raw[len(raw) - n :]))) - 1
    kept = raw[:left] + words[start : len(words) - end] + raw[max(left, len(raw) - right) :]
    return (kept if without_hidden(kept) == words else words) + ending
