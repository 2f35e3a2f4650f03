"""Reading the two ends of a period. A day or a month is taken whole, in UTC."""

from __future__ import annotations

import calendar
import re
from datetime import UTC, date, datetime

from arknode.messages.errors import InvalidInput
from arknode.protocol.delay import DAY
from arknode.protocol.text import shown

When = int | float | str | date
"""Unix seconds, a `date`, a `datetime` with its zone, or text such as "2026-03" or "2026-03-31"."""

_LATEST = calendar.timegm((9999, 1, 1, 0, 0, 0))
_WHOLE_DAYS = re.compile(r"([0-9]{4})-([0-9]{2})(?:-([0-9]{2}))?")
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ][0-9]{2}:[-+:.0-9Z]{2,24}")


def period(since: When | None, until: When | None) -> tuple[int, int | None]:
    """Its first second, and the first that is past it."""
    start = 0 if since is None else _span(since)[0]
    end = None if until is None else sum(_span(until))
    if end is not None and end < start:
        raise InvalidInput("the period ends before it begins", "invalid_date")
    return start, end


def just_after(when: When) -> int:
    start, length = _span(when)
    return start + (length or 1)


def _span(when: When) -> tuple[int, int]:
    """Its start and its length, which for a moment is zero."""
    try:
        start, length = _read(when.strip() if isinstance(when, str) else when)
    except InvalidInput:
        raise
    except (ValueError, OverflowError):
        start, length = -1, 0
    if not 0 <= start < _LATEST:
        forms = "2026-03, 2026-03-31, 2026-03-31T17:00+02:00 or Unix seconds"
        raise InvalidInput(f"{shown(when)} is no date: write {forms}", "invalid_date")
    return start, length


def _read(when: When) -> tuple[int, int]:
    match when:
        case datetime() if when.utcoffset() is None:
            raise InvalidInput("a datetime needs a time zone, such as tzinfo=UTC", "invalid_date")
        case datetime():
            return int(when.timestamp()), 0
        case date():
            return calendar.timegm(when.timetuple()), DAY
        case int() | float() if not isinstance(when, bool):
            return int(when), 0
        case str() if found := _WHOLE_DAYS.fullmatch(when):
            first = date(int(found[1]), int(found[2]), int(found[3] or 1))
            days = 1 if found[3] else calendar.monthrange(first.year, first.month)[1]
            return calendar.timegm(first.timetuple()), days * DAY
        case str() if _MOMENT.fullmatch(when):
            moment = datetime.fromisoformat(when)
            return _read(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
        case str() if re.fullmatch("[0-9]{9,12}", when):  # Fewer digits may be 20260331.
            return int(when), 0
    raise ValueError
