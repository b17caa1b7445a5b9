"""Dates and times that callers send."""

import re
from datetime import UTC, date, datetime, time, timedelta

from merkwerk.errors import BadInput
from merkwerk.items import timestamp

Moment = str | date | datetime


def as_timestamp(field: str, moment: Moment, day_at: time = time.max) -> str:
    """Without a zone it is local time, and a bare date means the end of that day."""
    try:
        if isinstance(moment, str):
            text = moment.strip()
            moment = (date if len(text) <= 10 else datetime).fromisoformat(text)
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment, day_at)
        return timestamp(moment)
    except (ValueError, OverflowError, OSError) as error:
        problem = f"{field} must be an ISO date or time, such as 2026-03-01 or 2026-03-01T14:30Z."
        raise BadInput(problem) from error


def as_deadline(field: str, text: str) -> str:
    """A moment in the future, also given as 90d, 12h, 30m or 10s from now."""
    if span := re.fullmatch(r"([0-9]{1,5})([dhms])", text.strip()):
        unit = {"d": "days", "h": "hours", "m": "minutes", "s": "seconds"}[span[2]]
        text = timestamp(datetime.now(UTC) + timedelta(**{unit: int(span[1])}))
    if (deadline := as_timestamp(field, text)) <= timestamp():
        raise BadInput(f"{field} must lie in the future.")
    return deadline
