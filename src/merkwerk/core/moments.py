"""Dates and times that callers send."""

from datetime import date, datetime, time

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
