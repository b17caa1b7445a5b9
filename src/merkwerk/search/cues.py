"""What a question says about its answer besides the topic: who it is about, and when."""

from datetime import UTC, datetime

from merkwerk.items import Item
from merkwerk.search.analysis import Query, analyse_again
from merkwerk.search.dates import asks_when, has_time_word, periods_in, relative_periods_in

_DATE_BONUS = 0.35
_SUBJECT_BONUS = 0.25
_TIME_BONUS = 0.2


class Cues:
    def __init__(self, query: Query) -> None:
        today = datetime.now(UTC).date()
        self._periods = periods_in(query.text) + relative_periods_in(query.text, today)
        self._asks_when = asks_when(query.text)
        self._all_stems = set(analyse_again(query.text)[0].split())
        self._telling_stems = set(query.stems)

    def bonus(self, item: Item) -> float:
        bonus = _SUBJECT_BONUS * self._names_subject(item)
        if self._periods or self._asks_when:
            named = periods_in(item.text)
            dates = named or periods_in(item.date or "")
            if any(period.is_near(date) for period in self._periods for date in dates):
                bonus += _DATE_BONUS
            if self._asks_when:
                bonus += _TIME_BONUS * (bool(named) + has_time_word(item.text))
        return bonus

    def _names_subject(self, item: Item) -> bool:
        """Its entity or title, or its first word, which is mostly the subject or the speaker."""
        if (name := analyse_again(item.about)[0].split()) and self._all_stems.issuperset(name):
            return True
        first = analyse_again(item.text[:64].partition(" ")[0])[0].split()
        return bool(first) and self._telling_stems.issuperset(first)
