"""Days, months and other mentions of time in German or English text."""

import calendar
import re
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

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
_DAYS_BACK |= dict.fromkeys(["this morning", "this afternoon", "this evening", "vorhin"], 0)
_DAYS_BACK |= {"heutigen": 0, "gestrigen": 1, "day before yesterday": 2}
_NUMBER_NAMES = [
    "a one einem einer",
    "two zwei beiden",
    "three drei",
    "four vier",
    "five fünf fuenf",
    "six sechs",
    "seven sieben",
    "eight acht",
    "nine neun",
    "ten zehn",
    "eleven elf",
    "twelve zwölf zwoelf",
    "thirteen dreizehn",
    "fourteen vierzehn",
]
_NUMBERS = {name: n for n, names in enumerate(_NUMBER_NAMES, 1) for name in names.split()}
_VAGUE = ("a few", "few", "a couple of", "couple of", "couple", "ein paar", "paar", "einigen")
_UNIT_NAMES = {
    "hour": "hour hours stunde stunden",
    "day": "day days tag tage tagen",
    "week": "week weeks woche wochen",
    "month": "month months monat monats monate monaten",
    "year": "year years jahr jahres jahre jahren",
}
_UNITS = {name: unit for unit, names in _UNIT_NAMES.items() for name in names.split()}
_HOURS = {"hour": 1, "day": 24, "week": 7 * 24, "month": 31 * 24, "year": 366 * 24}
_FEW = 4
_WEEKDAY_NAMES = [
    "monday montag",
    "tuesday dienstag",
    "wednesday mittwoch",
    "thursday donnerstag",
    "friday freitag",
    "saturday samstag sonnabend weekend wochenende",
    "sunday sonntag",
]
_WEEKDAYS = {name: n for n, names in enumerate(_WEEKDAY_NAMES) for name in names.split()}
_COUNT, _UNIT = rf"\d{{1,3}}|{'|'.join([*_VAGUE, *_NUMBERS])}", "|".join(_UNITS)
_LAST = r"last|past|previous|(?:letzte|vorige|vergangene)[mnrs]?"
_RELATIVE = re.compile(
    rf"\b(?:(?P<day>{'|'.join(_DAYS_BACK)})|(?P<night>last night|letzte nacht)"
    rf"|(?P<vor>vor )?(?P<ago>{_COUNT}) (?P<ago_unit>{_UNIT})(?(vor)| ago)"
    rf"|(?P<which>this|diese[mnrs]?|vorletzte[mnrs]?|{_LAST})"
    rf" (?:(?P<count>{_COUNT}) )?(?P<unit>{_UNIT})"
    rf"|(?:(?P<last>{_LAST}) )?(?P<weekday>{'|'.join(_WEEKDAYS)}))\b"
)
_PLURALS = {name for name in _UNITS if name.endswith(("s", "e", "en"))}
_PLURALS -= {"stunde", "woche", "monats", "jahres"}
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
    # A weekday alone mostly names a habit or a plan, and not the one that has just passed.
    found = (m for m in _RELATIVE.finditer(text.lower()) if m["last"] or not m["weekday"])
    return [Period(*_days_of(match, today), exact=True) for match in found]


def split_past(text: str, today: date) -> tuple[list[Period], str]:
    """The periods that a question about the past names, and the question without them."""
    periods = []

    def relative(match: re.Match[str]) -> str:
        periods.append(Period(*_days_of(match, today), exact=True))
        return " "

    def named(match: re.Match[str]) -> str:
        found = periods_in(match[0])
        periods.extend(_latest(period, today) for period in found)
        return " " if found else match[0]

    text = _RELATIVE.sub(relative, text.lower())
    for pattern in (_ISO, _DOTTED, _NAMED):
        text = pattern.sub(named, text)
    return periods, text


def today() -> date:
    """Where the user is."""
    return datetime.now().astimezone().date()


def asks_when(question: str) -> bool:
    return bool(_ASKS_WHEN.match(question.lower()))


def has_time_word(text: str) -> bool:
    return bool(_TIME_WORD.search(text.lower()))


def _days_of(match: re.Match[str], today: date) -> tuple[date, date]:
    """The first and the last day that a match of `_RELATIVE` means."""
    if match["day"]:
        return _around("day", today, _DAYS_BACK[match["day"]])
    if match["night"]:
        return today - timedelta(1), today
    if name := match["weekday"]:
        back = (today.weekday() - _WEEKDAYS[name]) % 7
        is_weekend = name in ("weekend", "wochenende")
        first = today - timedelta(back + 7 * bool(match["last"] and back <= is_weekend))
        return first, first + timedelta(is_weekend)
    word, which = match["ago"] or match["count"], match["which"] or ""
    unit = _UNITS[match["ago_unit"] or match["unit"]]
    is_vague = word in _VAGUE or (not word and match["unit"] in _PLURALS)
    count = _FEW if is_vague else _NUMBERS.get(word) or int(word or 1)
    if unit == "hour":
        return today - timedelta(count // 24), today
    if match["ago"] and not is_vague:
        return _around(unit, today, count)
    if word or is_vague or which == "past":
        return today - timedelta(count * _HOURS[unit] // 24), today
    back = 0 if which.startswith(("this", "diese")) else 1 + which.startswith("vorletzte")
    return _around(unit, today, back)


def _around(unit: str, today: date, back: int) -> tuple[date, date]:
    """The day, week, month or year of the calendar that lies this many before the present one."""
    first, last = _start_of(unit, today), today
    for _ in range(back):
        last = first - timedelta(1)
        first = _start_of(unit, last)
    return first, last


def _start_of(unit: str, day: date) -> date:
    if unit in ("day", "week"):
        return day - timedelta(day.weekday() * (unit == "week"))
    return day.replace(day=1) if unit == "month" else day.replace(month=1, day=1)


def _latest(period: Period, today: date) -> Period:
    """Without a year, the last such day or month that has begun."""
    day = str(period.first.day) if period.first == period.last else ""
    years = () if period.has_year else range(today.year, today.year - 9, -1)
    dated = (_period(str(year), period.first.month, day) for year in years)
    return replace(next((p for p in dated if p and p.first <= today), period), exact=True)


def _period(year: str, month: str | int, day: str) -> Period | None:
    try:
        first = date(int(year or _LEAP_YEAR), int(month), int(day or 1))
    except ValueError:
        return None
    last = first if day else first.replace(day=calendar.monthrange(first.year, first.month)[1])
    return Period(first, last, has_year=bool(year))
