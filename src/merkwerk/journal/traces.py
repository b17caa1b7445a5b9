"""A purge's record, which finds the text again on any machine without holding it."""

import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from merkwerk.erasing import Needle

_BASE, _WORD = 0x9E3779B97F4A7C15, 1 << 64
# The hint spares all but one place in 16 million the digest, and is too short to spell the text.
_HINT_SHIFT = 40
_CHARACTERS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Trace:
    """A salted hash of a purged text. Like that of a password, it can only confirm a guess."""

    salt: str
    length: int
    hint: int
    digest: str
    seal: str = ""
    """A server's word that its operator made it."""

    @classmethod
    def of(cls, needle: Needle) -> "Trace":
        salt, text = secrets.token_hex(16), needle.folded
        hint = _Windows(text).hints(len(text), salt)[0]
        return cls(salt, len(text), int(hint), _digest(salt, text))


class Seeker(Needle):
    """A needle that matches nothing, but looks for the traces' texts in all that it is shown."""

    def __init__(self, traces: Iterable[Trace]) -> None:
        super().__init__(secrets.token_hex(16))
        self._sought, self._found = set(traces), dict[Trace, Needle]()
        self._shown: set[str] = set()
        self._size = 0

    def found(self) -> dict[Trace, Needle]:
        self._look()
        return self._found

    def _is_in(self, folded: str) -> bool:
        if self._sought and folded not in self._shown:
            self._shown.add(folded)
            self._size += len(folded)
            if self._size > _CHARACTERS_AT_ONCE:
                self._look()
        return False

    def _look(self) -> None:
        whole, self._shown, self._size = "\0".join(self._shown), set(), 0
        overlap = max((trace.length for trace in self._sought), default=0)
        for start in range(0, len(whole), _CHARACTERS_AT_ONCE):
            windows = _Windows(text := whole[start : start + _CHARACTERS_AT_ONCE + overlap])
            for trace in [trace for trace in self._sought if trace.length <= len(text)]:
                starts = (windows.hints(trace.length, trace.salt) == trace.hint).nonzero()[0]
                for candidate in {text[at : at + trace.length] for at in starts.tolist()}:
                    if _digest(trace.salt, candidate) == trace.digest:
                        self._found[trace] = Needle(candidate)
                        self._sought.discard(trace)


class _Windows:
    """A rolling hash of every stretch of a text at once. The arithmetic wraps at 64 bits."""

    def __init__(self, text: str) -> None:
        import numpy as np

        codes = np.frombuffer(b"\0\0\0\0" + text.encode("utf-32-le", "surrogatepass"), "<u4")
        self._sums = np.cumsum(codes * np.cumprod(np.full(len(codes), _BASE, np.uint64)))
        self._inverses = np.cumprod(np.full(len(codes), pow(_BASE, -1, _WORD), np.uint64))

    def hints(self, length: int, salt: str) -> Any:
        hashes = (self._sums[length:] - self._sums[:-length]) * self._inverses[:-length]
        return (hashes * (int(_digest(salt, "")[:16], 16) | 1)) >> _HINT_SHIFT


def _digest(salt: str, text: str) -> str:
    return hashlib.sha256(f"{salt}\0{text}".encode(errors="surrogatepass")).hexdigest()
