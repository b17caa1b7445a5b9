"""Days and months named in German or English text."""

import calendar
import re
from dataclasses import dataclass
from datetime import date

_MONTH_NAMES = [
    "january januar jänner jan",
    "february februar feb",
    "march märz maerz mar mär",
    "april apr",
    "may mai",
    "june juni jun",
    "july juli jul",
    "august aug",
    "september sept sep",
    "october oktober oct okt",
    "november nov",
    "december dezember dec dez",
]
_MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_DAY = r"(\d{1,2})(?:st|nd|rd|th|\.)?"
_NAMED = re.compile(
    rf"(?:\b(in|im) |\b{_DAY} (?:of )?)?\b({'|'.join(_MONTHS)})\b\.?"
    rf"(?: {_DAY}(?![\d:]))?(?:,? (\d{{4}})\b)?"
)
_ISO = re.compile(r"\b(\d{4})-(\d\d)(?:-(\d\d))?(?!\d)")
_DOTTED = re.compile(r"(?<![\d.])(\d{1,2})\.(\d{1,2})\.(\d{4})?(?!\d)")
_NEAR_DAYS = 7
_LEAP_YEAR = 2000


@dataclass(frozen=True)
class Period:
    first: date
    last: date
    has_year: bool = True

    def is_near(self, other: "Period") -> bool:
        """Whether the two overlap. A single day reaches a week to each side."""
        a, b = self, other
        if not (a.has_year and b.has_year):
            a, b = a._in_any_year(), b._in_any_year()
        gap_days = max((a.first - b.last).days, (b.first - a.last).days)
        return gap_days <= (_NEAR_DAYS if a.first == a.last and b.first == b.last else 0)

    def _in_any_year(self) -> "Period":
        first = self.first.replace(year=_LEAP_YEAR)
        return Period(first, first + (self.last - self.first), has_year=False)


def periods_in(text: str) -> list[Period]:
    text = text.lower()
    found = [(year, month, day) for year, month, day in _ISO.findall(text)]
    found += [(year, month, day) for day, month, year in _DOTTED.findall(text)]
    for preposition, day, name, day_after, year in _NAMED.findall(text):
        # Alone, "may" is a verb and "Jan" a name.
        if preposition or day or day_after or year or len(name) > 3:
            found.append((year, _MONTHS[name], day or day_after))
    return [period for parts in found if (period := _period(*parts))]


def _period(year: str, month: str | int, day: str) -> Period | None:
    try:
        first = date(int(year or _LEAP_YEAR), int(month), int(day or 1))
    except ValueError:
        return None
    last = first if day else first.replace(day=calendar.monthrange(first.year, first.month)[1])
    return Period(first, last, has_year=bool(year))
