"""Days, months and other mentions of time in German or English text."""

import calendar
import re
from dataclasses import dataclass
from datetime import date, timedelta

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
_DAYS_BACK = {"today": 0, "heute": 0, "yesterday": 1, "gestern": 1, "vorgestern": 2}
_RELATIVE = re.compile(
    rf"\b(?:({'|'.join(_DAYS_BACK)})|(\d{{1,3}}) days ago|vor (\d{{1,3}}) tagen"
    r"|(this|diese[mnrs]?|last|(?:letzte|vorige|vergangene)[mnrs]?)"
    r" (week|woche|month|monat|year|jahr))\b"
)
_ASKS_WHEN = re.compile(r"\W*(?:(?:since|until|seit|bis|ab) )?(?:when|wann|how long|wie lange)\b")
_TIME_WORD = re.compile(
    r"\b(?:(?:yester|to|mon|tues|wednes|thurs|fri|satur|sun)?days?|tomorrow|tonight|ago|since"
    r"|last|next|recently|week(?:end)?s?|months?|years?|(?:vor)?gestern|heute|morgen|seit|neulich"
    r"|kürzlich|(?:letzte|nächste)[mnrs]?|(?:mon|diens|donners|frei|sams|sonn)?tag(?:s|en?)?"
    r"|mittwochs?|wochen?|wochenende|monat(?:en?)?|jahr(?:en?)?|uhr|\d\d?:\d\d)\b"
)
_NEAR_DAYS = 7
_LEAP_YEAR = 2000


@dataclass(frozen=True)
class Period:
    first: date
    last: date
    has_year: bool = True
    exact: bool = False

    def is_near(self, other: "Period") -> bool:
        """Whether the two overlap. A single day reaches a week to each side, unless exact."""
        a, b = self, other
        if not (a.has_year and b.has_year):
            a, b = a._in_any_year(), b._in_any_year()
        gap_days = max((a.first - b.last).days, (b.first - a.last).days)
        loose = a.first == a.last and b.first == b.last and not (self.exact or other.exact)
        return gap_days <= (_NEAR_DAYS if loose else 0)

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


def relative_periods_in(text: str, today: date) -> list[Period]:
    """Yesterday, 3 days ago, letzte Woche. For questions only: a stored "yesterday" has aged."""
    periods = []
    for day, days, tage, which, unit in _RELATIVE.findall(text.lower()):
        if unit:
            first, last = _start_of(unit, today), today
            if not which.startswith(("this", "diese")):
                last = first - timedelta(1)
                first = _start_of(unit, last)
        else:
            first = last = today - timedelta(_DAYS_BACK[day] if day else int(days or tage))
        periods.append(Period(first, last, exact=True))
    return periods


def asks_when(question: str) -> bool:
    return bool(_ASKS_WHEN.match(question.lower()))


def has_time_word(text: str) -> bool:
    return bool(_TIME_WORD.search(text.lower()))


def _start_of(unit: str, day: date) -> date:
    if unit in ("week", "woche"):
        return day - timedelta(day.weekday())
    return day.replace(day=1) if unit in ("month", "monat") else day.replace(month=1, day=1)


def _period(year: str, month: str | int, day: str) -> Period | None:
    try:
        first = date(int(year or _LEAP_YEAR), int(month), int(day or 1))
    except ValueError:
        return None
    last = first if day else first.replace(day=calendar.monthrange(first.year, first.month)[1])
    return Period(first, last, has_year=bool(year))
