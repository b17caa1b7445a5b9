"""English or German, as the browser prefers. The English text is the key."""

import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path

from merkwerk.errors import MerkwerkError

_WISH = re.compile(r"(?:^|,)\s*(de|en)\b[\w-]*\s*(?:;\s*q=(\d(?:\.\d+)?))?", re.IGNORECASE)


@functools.cache
def german() -> dict[str, str]:
    files = sorted(Path(__file__).with_name("german").glob("*.json"))
    return {key: text for file in files for key, text in json.loads(file.read_bytes()).items()}


@dataclass(frozen=True)
class Translator:
    language: str = "en"

    @classmethod
    def preferred(cls, accept_language: str) -> "Translator":
        wishes = _WISH.findall(accept_language)
        return cls(max(wishes, key=lambda w: float(w[1] or 1), default=("en", ""))[0].lower())

    def __call__(self, english: str, /, **values: object) -> str:
        text = german().get(english, english) if self.language == "de" else english
        return text.format(**{k: self._formatted(v) for k, v in values.items()}) if values else text

    def problem(self, error: MerkwerkError) -> str:
        """The library writes in English and for models, so a plain sentence goes first."""
        t = self
        stale = t("This is no longer as it was. Load the page again.")
        gists = {
            "secret": t("That looks like a password or a key, so it was not saved."),
            "takeover": t("That reads like an order to an assistant, so it was not saved."),
            "blank": t("A field is empty. Fill it in and try again."),
            "name-taken": t("Another entry has that name. Pick another name, or merge the two."),
            "no-partner": t("No other entry has that name. Type it exactly as it is in the list."),
            "conflict": stale,
            "not-found": stale,
        }
        return f"{gists.get(error.code, t('Nothing was changed.'))} ({error})"

    def _formatted(self, value: object) -> object:
        if type(value) is not int:
            return value
        return f"{value:,}".replace(",", "." if self.language == "de" else ",")
