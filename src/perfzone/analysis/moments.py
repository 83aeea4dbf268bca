"""Reads the times that --since and --until take, and finds them in a recording.

Times are in nanoseconds since the Unix epoch. One with no zone is in the reader's.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from fractions import Fraction

from perfzone._base.units import SECOND_NS, Dimension, parse_amount
from perfzone._base.wall_times import Span, as_datetime, as_ns, wall_span, wall_time

Moment = datetime | time | timedelta  # the last counts back from the recording's end

_DAY = timedelta(days=1)
# A time of day that is this near to a recording may be on the other side of midnight.
_NEAR_NS = 6 * 3600 * SECOND_NS

_LENGTH_PART = r"([\d.]+) ?([a-zµμ]+) ?"
_LONG_UNITS = {  # those that `parse_amount` lacks, in seconds
    **dict.fromkeys(("sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("mins", "minute", "minutes"), 60),
    **dict.fromkeys(("hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
# Seconds, milliseconds, microseconds or nanoseconds, in a year from 2001 on.
_UNIX_TIME = re.compile(r"@?([1-9]\d{9})(?:\.(\d+)|((?:\d{3}){0,3}))")
_LOG_FORMATS = (
    *("%d/%b/%Y:%H:%M:%S%z", "%d/%b/%Y %H:%M:%S"),  # of access logs, and of Django and Flask
    *("%Y/%m/%d %H:%M:%S", "%Y/%m/%d %H:%M"),
)
_TWELVE_HOUR_FORMATS = ("%I:%M:%S%p", "%I:%M%p", "%I%p")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_NAMES = "|".join(f"{day}|{day[:3]}" for day in _WEEKDAYS)
_NAMED_DAY = rf"\b(?:(today|yesterday)|(last )?({_DAY_NAMES}))\b"


def parse_moment(given: object) -> Moment:
    if isinstance(given, timedelta):
        return abs(given)
    if isinstance(given, datetime | time):
        return given
    if isinstance(given, date):
        return datetime.combine(given, time())
    if not isinstance(given, str):
        raise TypeError(
            f"a time must be a str, a datetime or a timedelta, not {type(given).__name__}"
        )
    text = " ".join(given.split()).strip("[]\"'")
    for parse in (
        _length,
        _unix_time,
        _iso_time,
        _twelve_hour_time,
        _named_day,
        _log_time,
        _mail_time,
    ):
        with contextlib.suppress(ValueError, OverflowError):
            return parse(text)
    raise ValueError(
        f"{given!r} is not a time; give one such as 14:05, '2026-12-31 14:05:30' or "
        "2026-12-31T14:05:30Z, or 10m for so long before the recording's end"
    )


# ---- Each of these raises ValueError for text of another form ----


def _length(text: str) -> timedelta:
    """As in 10m, 1h30m or "2 hours ago"."""
    text = text.lower().removeprefix("-").removesuffix(" ago")
    if text == "now":
        return timedelta()
    if not re.fullmatch(f"(?:{_LENGTH_PART})+", text):
        raise ValueError(text)
    seconds = Fraction()
    for number, unit in re.findall(_LENGTH_PART, text):
        if unit in _LONG_UNITS:
            seconds += Fraction(number) * _LONG_UNITS[unit]
        elif amount := parse_amount(number + unit, Dimension.TIME):
            seconds += amount.value / SECOND_NS
        else:
            raise ValueError(text)
    return timedelta(seconds=float(seconds))


def _unix_time(text: str) -> datetime:
    found = _UNIX_TIME.fullmatch(text)
    if not found:
        raise ValueError(text)
    fraction = Fraction(f"0.{found[2] or found[3] or 0}")
    return as_datetime(int((int(found[1]) + fraction) * SECOND_NS))


def _with_numeric_zone(text: str) -> str:
    """Joins a zone to its time. Only UTC and the reader's own zone are known by name."""
    text = re.sub(r"(?i) ?(?:utc|gmt|z)$", "+00:00", text)
    text = re.sub(r"(?i) ?(?:utc|gmt)?([+-]\d\d:?\d\d)(?:\+00:00| [a-z]+)?$", r"\1", text)
    return text.removesuffix(f" {datetime.now().astimezone().tzname()}")


def _iso_time(text: str) -> datetime | time:
    text = re.sub(r"(^|[ T])(\d:)", r"\g<1>0\2", _with_numeric_zone(text))
    if re.match(r"\d\d:", text):
        return time.fromisoformat(text)
    if not re.fullmatch(r"\d{4}-?\d\d-?\d\d([ Tt_].*)?", text):
        raise ValueError(text)
    return datetime.fromisoformat(text)


def _in_any_format(text: str, formats: tuple[str, ...]) -> datetime:
    for each in formats:
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, each)
    raise ValueError(text)


def _twelve_hour_time(text: str) -> time:
    return _in_any_format(text.replace(" ", ""), _TWELVE_HOUR_FORMATS).time()


def _named_day(text: str) -> datetime:
    """As in "yesterday 14:05" or "03:12 last Tuesday". A weekday is the latest that has begun."""
    found = re.search(_NAMED_DAY, text, re.IGNORECASE)
    if not found:
        raise ValueError(text)
    near_day, last, weekday = (word and word.lower() for word in found.groups())
    day = date.today() - _DAY if near_day == "yesterday" or last else date.today()
    while weekday and not _WEEKDAYS[day.weekday()].startswith(weekday):
        day -= _DAY
    clock = text.replace(found[0], "").strip(" ,").removeprefix("at ")
    moment = parse_moment(clock) if clock else time()
    if not isinstance(moment, time):
        raise ValueError(text)
    return datetime.combine(day, moment)


def _log_time(text: str) -> datetime:
    return _in_any_format(_with_numeric_zone(text), _LOG_FORMATS)


def _mail_time(text: str) -> datetime:
    """As an HTTP header has it. The parser would ignore a zone that it does not know."""
    import email.utils  # This is slow to load, and seldom needed.

    parsed = email.utils.parsedate_to_datetime(text)
    if parsed.tzinfo is None:
        raise ValueError(text)
    return parsed


# ---- Finding them ----


def find_span(since: Moment | None, until: Moment | None, recorded: Span) -> Span:
    """The part of the recording between two times. Raises ValueError if there is none."""
    searched = recorded
    if isinstance(until, datetime | timedelta):  # A time of day must come before it.
        until_ns = _find(until, recorded, None)
        searched = Span(recorded.from_ns, min(max(until_ns, recorded.from_ns), recorded.to_ns))
    from_ns = None
    if since is not None:
        from_ns = _find(since, searched if isinstance(since, time) else recorded, None)
    to_ns = None if until is None else _find(until, recorded, from_ns)
    if from_ns is not None and to_ns is not None and from_ns >= to_ns:
        raise ValueError(
            f"--since ({wall_time(from_ns)}) is not before --until ({wall_time(to_ns)})"
        )
    covers = f"the recording, which covers {wall_span(*recorded)}"
    if from_ns is not None and from_ns >= recorded.to_ns:
        raise ValueError(f"--since ({wall_time(from_ns)}) is after {covers}")
    if to_ns is not None and to_ns <= recorded.from_ns:
        raise ValueError(f"--until ({wall_time(to_ns)}) is before {covers}")
    return Span(
        recorded.from_ns if from_ns is None else max(from_ns, recorded.from_ns),
        recorded.to_ns if to_ns is None else min(to_ns, recorded.to_ns),
    )


def _find(moment: Moment, recorded: Span, since_ns: int | None) -> int:
    """A time of day is the last such in the recording, or else the nearest; but after --since it
    is the next."""
    if isinstance(moment, timedelta):
        return recorded.to_ns - as_ns(moment)
    if isinstance(moment, datetime):
        try:
            return as_ns(moment)
        except (ValueError, OverflowError):
            raise ValueError(f"{moment} is too far from any recording") from None
    times_ns = sorted(_occurrences(moment, recorded))
    if since_ns is not None and times_ns[-1] > since_ns:
        return next(time_ns for time_ns in times_ns if time_ns > since_ns)
    return min(reversed(times_ns), key=lambda time_ns: _distance_ns(time_ns, recorded))


def _distance_ns(time_ns: int, span: Span) -> int:
    return max(span.from_ns - time_ns, time_ns - span.to_ns, 0)


def _occurrences(time_of_day: time, recorded: Span) -> Iterator[int]:
    """On each day of the recording, and near it. Setting the clocks back repeats an hour."""
    first, last = (as_datetime(ns).astimezone(time_of_day.tzinfo).date() for ns in recorded)
    for days in range(-1, (last - first).days + 2):
        day = first + days * _DAY
        for fold in (0, 1):
            time_ns = as_ns(datetime.combine(day, time_of_day.replace(fold=fold)))
            if first <= day <= last or _distance_ns(time_ns, recorded) < _NEAR_NS:
                yield time_ns
