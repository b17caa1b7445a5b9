"""The pages in the reader's language. The English text is the key into a catalog in `locales`."""

import functools
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Self

from babel.dates import format_date, format_time
from babel.messages.pofile import read_po
from babel.numbers import format_decimal
from starlette.requests import HTTPConnection

from merkwerk.errors import MerkwerkError
from merkwerk.storage.postgres import Away

LOCALES = Path(__file__).with_name("locales")
LANGUAGES = ("en", *sorted(path.stem for path in LOCALES.glob("*.po")))
_WISH = re.compile(r"(?:^|,)\s*([a-z]+)[\w-]*\s*(?:;\s*q=(\d(?:\.\d+)?))?")
# The library names a tool's arguments, which a form does not have.
_ARGUMENT = re.compile(r"\b(?:new_(\w+)|\w+\[\d+\](?:\.(\w+)(?:\[\d+\])?)?)")


@functools.cache
def catalog(language: str) -> dict[str, str]:
    """Returns a language's translations from its .po file, so that there is nothing to compile."""
    if language == LANGUAGES[0]:
        return {}
    with (LOCALES / f"{language}.po").open("rb") as file:
        return {str(m.id): str(m.string) for m in read_po(file) if m.id and m.string}


@dataclass(frozen=True)
class Translator:
    language: str = LANGUAGES[0]

    @classmethod
    def of(cls, request: HTTPConnection) -> Self:
        wishes = _WISH.findall(request.headers.get("accept-language", "").lower())
        known = [(float(weight or 1), name) for name, weight in wishes if name in LANGUAGES]
        return cls(max(known, key=lambda wish: wish[0], default=(0, LANGUAGES[0]))[1])

    def __call__(self, english: str, /, **values: object) -> str:
        text = catalog(self.language).get(english, english)
        return text.format(**{k: self._formatted(v) for k, v in values.items()}) if values else text

    def moment(self, stamp: str) -> str:
        """Format a date or a time in UTC. The page's script puts it into the reader's zone."""
        try:
            if len(stamp) <= 10:
                return format_date(date.fromisoformat(stamp), locale=self.language)
            at = datetime.fromisoformat(stamp).astimezone(UTC)
        except (ValueError, OverflowError):
            return stamp
        clock = format_time(at, "short", locale=self.language)
        return f"{format_date(at, locale=self.language)}, {clock} UTC"

    def problem(self, error: MerkwerkError) -> str:
        """The library writes in English and for models, so a plain sentence takes its place."""
        t = self
        stale = t("This is no longer as it was. Load the page again.")
        whole = {
            "secret": t("That looks like a password or a key, so it was not saved."),
            "takeover": t("That reads like an order to an assistant, so it was not saved."),
            "blank": t("A field is empty. Fill it in and try again."),
            "name-taken": t("Another entry has that name. Pick another name, or merge the two."),
            "no-partner": t("No other entry has that name. Type it exactly as it is in the list."),
            "not-found": t(
                "This is no longer as it was, or never existed. Was it changed or renamed?"
            ),
            # A commit that was cut off may have gone through.
            Away.code: t(
                "The database cannot be reached. Try again shortly. If you were saving "
                "something, look first whether it is there."
            ),
            "worded": str(error),
        }
        detail = _ARGUMENT.sub(lambda found: f"The {found[1] or found[2] or 'entry'}", str(error))
        gist = stale if error.code == "conflict" else t("Nothing was changed.")
        line = re.match(r"Line (\d+)", detail) if error.code == "takeover" else None
        where = f" {t('See line {number}.', number=line[1])}" if line else ""
        return whole[error.code] + where if error.code in whole else f"{gist} ({detail})"

    def _formatted(self, value: object) -> object:
        return format_decimal(value, locale=self.language) if type(value) is int else value


def wrong_token(t: Translator, has_spaces: bool) -> str:
    if has_spaces:
        return t("That is not a person's own token.")
    return t("That is not the owner's token.")


def store_labels(t: Translator) -> dict[str, str]:
    return {
        "user": t("About you"),
        "memory": t("Lasting facts, with those that are pinned"),
        "graph": t("People and things"),
        "notes": t("Notes"),
        "conversations": t("Past conversations"),
    }


def toolset_labels(t: Translator) -> dict[str, str]:
    return {
        "core": t("Recall and remember"),
        "graph": t("The tools of the knowledge graph"),
        "notes": t("The tools for notes and handoffs"),
        "research": t("Search for deep research"),
        "upkeep": t("Rename, merge and review"),
    }
