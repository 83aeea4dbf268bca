"""Words a time of the wall clock, which is held as nanoseconds since the Unix epoch.

The digits that do not fit are cut off, not rounded, so that `--since` with a call's time has it.
"""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MINUTE_NS = 60 * 10**9
_LATEST_NS = 2**63 - 1  # A damaged file can have any time, and datetime cannot.


class Span(NamedTuple):
    from_ns: int
    to_ns: int  # It is not part of the span.

    @property
    def length_ns(self) -> int:
        return self.to_ns - self.from_ns


def as_datetime(wall_ns: int) -> datetime:
    """In UTC."""
    return _EPOCH + min(max(wall_ns, 0), _LATEST_NS) // 1000 * _MICROSECOND


def as_ns(time: datetime | timedelta) -> int:
    """A datetime with no zone is local, as everywhere in Python."""
    length = time if isinstance(time, timedelta) else time.astimezone(UTC) - _EPOCH
    return length // _MICROSECOND * 1000


def wall_time(wall_ns: int) -> str:
    """For text, in the reader's zone: "2026-12-31 14:05:30.123"."""
    return as_datetime(wall_ns).astimezone().replace(tzinfo=None).isoformat(" ", "milliseconds")


def wall_span(from_ns: int, to_ns: int) -> str:
    """As in "2026-12-31 14:05:30.123 to 14:07:00.000". A second date is given if it differs."""
    first, last = wall_time(from_ns), wall_time(to_ns)
    date, _, _ = first.partition(" ")
    return f"{first} to {last.removeprefix(f'{date} ')}"


def wall_minute(wall_ns: int) -> str:
    """As `wall_time`, without the seconds."""
    return wall_time(wall_ns)[: -len(":00.000")]


def wall_minutes(span: Span) -> str:
    """As `wall_span`, for the whole minutes that have it in them."""
    first, last = wall_minute(span.from_ns), wall_minute(span.to_ns + _MINUTE_NS - 1)
    date, _, _ = first.partition(" ")
    return f"{first} to {last.removeprefix(f'{date} ')}"


def iso_time(wall_ns: int) -> str:
    """For JSON, in UTC: "2026-12-31T14:05:30.123456Z"."""
    return as_datetime(wall_ns).replace(tzinfo=None).isoformat("T", "microseconds") + "Z"
