"""Keeps the history's segments few and within their budget, as periods are added and grow old.

New periods go in a segment of their own, and small segments are merged later, so segments may
overlap in time. When room is short, the periods that are shortest for their age are merged into
longer ones. So a minute stays a minute for as long as there is room for it.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from perfzone._base.wall_times import Span
from perfzone.recording.folders import File, MemoryFile
from perfzone.recording.history import (
    MAX_VALUES,
    Merged,
    StoredSegment,
    encode_merged,
    merge_periods,
)
from perfzone.recording.period_totals import (
    LENGTHS,
    LOSSES,
    MINUTE_NS,
    Legend,
    Period,
    RouteKey,
    add_up,
    as_other_values,
)

# A segment's rows take about this share of the budget before they are compressed.
_SEGMENT_DIVISOR = 16
_MIN_SEGMENT_BYTES, _MAX_SEGMENT_BYTES = 16 << 10, 4 << 20
_SEGMENTS_REWRITTEN = 2  # full ones, at a time
_MAX_SMALL_SEGMENTS = 8


class Segment(NamedTuple):
    """What the index knows of one. Every field is a value of JSON."""

    name: str
    size: int
    rows_size: int  # before compression
    from_ns: int
    to_ns: int
    # For each length of period that it has, that many minutes and the end of the oldest such.
    oldest: Sequence[Sequence[int]]


class Store(Protocol):
    def open(self, name: str, /) -> File: ...

    def write(self, data: bytes, /) -> str:
        """Makes a new file, and returns its name."""


def describe_segment(name: str, file: File) -> Segment:
    """Raises OSError or ValueError."""
    stored = StoredSegment(file)
    return Segment(name, file.size(), stored.rows_size(), *stored.span, _oldest(stored.outline()))


def _oldest(periods: Iterable[Period]) -> list[list[int]]:
    ends_ns: dict[int, int] = {}
    for period in periods:
        end_ns = period.span.to_ns
        ends_ns[period.minutes] = min(ends_ns.get(period.minutes, end_ns), end_ns)
    return [[minutes, end_ns] for minutes, end_ns in sorted(ends_ns.items())]


def update_history(
    segments: Sequence[Segment],
    periods: Sequence[Period],
    store: Store,
    *,
    budget: int,
    now_ns: int,
    keep_ns: int | None,
) -> list[Segment]:
    """Adds periods, and rewrites a few of the older segments if any need it. It removes no file.

    Call it again while the result is over the budget and differs from what it was given.
    """
    update = _Update(store, budget, now_ns, keep_ns)
    alive = [segment for segment in segments if segment.to_ns > update.expiry_ns]
    added = update.encode_new(periods)
    is_over = sum(each.size for each in alive) + sum(map(len, added)) > budget
    tidied = update.tidy(sorted(alive, key=_by_time), is_over=is_over)
    return sorted([*tidied, *map(update.write, added)], key=_by_time)


def _by_time(segment: Segment) -> tuple[int, str]:
    """By its end, as one that is being added to may have a few calls that began long ago."""
    return segment.to_ns, segment.name


def _next_length(minutes: int) -> int | None:
    return next(iter(LENGTHS[bisect.bisect(LENGTHS, minutes) :]), None)


class _Update:
    def __init__(self, store: Store, budget: int, now_ns: int, keep_ns: int | None) -> None:
        self._store = store
        self._budget = budget
        self._now_ns = now_ns
        self.expiry_ns = now_ns - keep_ns if keep_ns else -(2**64)
        share = budget // _SEGMENT_DIVISOR
        self._segment_bytes = min(max(share, _MIN_SEGMENT_BYTES), _MAX_SEGMENT_BYTES)

    def write(self, data: bytes) -> Segment:
        return describe_segment(self._store.write(data), MemoryFile(data))

    def encode_new(self, periods: Sequence[Period]) -> list[bytes]:
        """If they alone are over the budget, they are shrunk before they are ever written."""
        merged = merge_periods(self._unexpired(periods))
        encoded = self._encode(merged)
        while sum(map(len, encoded)) > self._budget:
            shrunk = self._shrink([each.period for each in merged])
            if shrunk is None:
                break
            merged, encoded = shrunk, self._encode(shrunk)
        return encoded

    def tidy(self, segments: list[Segment], *, is_over: bool) -> list[Segment]:
        """Does the one rewrite that is most needed."""
        expiring = [each for each in segments if self._has_expired_periods(each)]
        small = [each for each in segments if self._weight(each) < self._segment_bytes // 2]
        if expiring:
            return self._rewrite(segments, self._as_many_as_fit(expiring), shrinks=False)
        if len(small) > _MAX_SMALL_SEGMENTS:
            return self._rewrite(segments, self._as_many_as_fit(small), shrinks=False)
        if not is_over or not segments:
            return segments
        # The ripest goes with its neighbours, which may have other parts of the same periods.
        ripest = max(segments, key=lambda each: (self._ripeness(each.oldest), each.size))
        at = segments.index(ripest)
        nearest = sorted(segments, key=lambda each: abs(segments.index(each) - at))
        return self._rewrite(segments, self._as_many_as_fit(nearest), shrinks=True)

    def _has_expired_periods(self, segment: Segment) -> bool:
        return any(end_ns <= self.expiry_ns for _, end_ns in segment.oldest)

    def _unexpired(self, periods: Iterable[Period]) -> list[Period]:
        return [period for period in periods if period.span.to_ns > self.expiry_ns]

    @staticmethod
    def _weight(segment: Segment) -> int:
        return max(segment.rows_size, segment.size)

    def _as_many_as_fit(self, segments: Sequence[Segment]) -> list[Segment]:
        """The first two at least."""
        chosen: list[Segment] = []
        room = _SEGMENTS_REWRITTEN * self._segment_bytes
        for segment in segments:
            room -= self._weight(segment)
            if room < 0 and len(chosen) >= 2:
                break
            chosen.append(segment)
        return chosen

    def _rewrite(
        self, segments: list[Segment], chosen: list[Segment], *, shrinks: bool
    ) -> list[Segment]:
        periods = self._unexpired(period for each in chosen for period in self._read(each))
        merged = self._shrink(periods) if shrinks else None
        encoded = self._encode(merge_periods(periods) if merged is None else merged)
        if shrinks and merged is None and sum(map(len, encoded)) >= sum(c.size for c in chosen):
            return segments  # Nothing more can be done, short of losing counts.
        return [*(each for each in segments if each not in chosen), *map(self.write, encoded)]

    def _read(self, segment: Segment) -> list[Period]:
        """What is left of one that is damaged is the fact that calls were lost in its span."""
        try:
            with self._store.open(segment.name) as file:
                periods = StoredSegment(file).periods()
            add_up(periods)
        except (FileNotFoundError, ValueError):
            span = Span(segment.from_ns, segment.to_ns)
            return [Period(span, span.length_ns // MINUTE_NS + 1, Legend([], []), b"", {LOSSES: 1})]
        return periods

    def _ripeness(self, oldest: Iterable[Sequence[int]]) -> float:
        """The greatest age of those periods, each in units of the length that it would get."""
        return max(
            (
                (max(self._now_ns - end_ns, 0) + MINUTE_NS) / (length * MINUTE_NS)
                for minutes, end_ns in oldest
                if (length := _next_length(minutes))
            ),
            default=0,
        )

    def _shrink(self, periods: Sequence[Period]) -> list[Merged] | None:
        """Lengthens the ripest periods. Once none can be, it halves the values. None if neither."""
        ripest = self._ripeness(_oldest(periods))
        if ripest:
            return merge_periods(self._lengthened(periods, ripest))
        values = max(map(_count_values, merge_periods(periods)), default=0)
        return merge_periods(periods, min(values // 2, MAX_VALUES)) if values else None

    def _lengthened(self, periods: Sequence[Period], ripest: float) -> Iterator[Period]:
        for period in periods:
            length = _next_length(period.minutes)
            is_ripe = self._ripeness([(period.minutes, period.span.to_ns)]) >= ripest * 3 / 4
            yield period._replace(minutes=length) if length and is_ripe else period

    def _encode(self, merged: Sequence[Merged]) -> list[bytes]:
        """As segments of about equal size, one after another in time."""
        total = sum(len(each.period.rows) for each in merged)
        count = max(round(total / self._segment_bytes), 1)
        parts: dict[int, list[Merged]] = {}
        before = 0
        for each in merged:
            parts.setdefault(before * count // (total + 1), []).append(each)
            before += len(each.period.rows)
        return [encode_merged(part) for part in parts.values()]


def _count_values(merged: Merged) -> int:
    """How many tags or routes it has, apart from the overflows."""
    legend = merged.period.legend
    tags = [legend.tags[number] for number in merged.tags]
    subjects = [legend.subjects[number] for number in merged.subjects]
    return max(
        sum(each != as_other_values(each) for each in tags),
        sum(isinstance(each, RouteKey) and each.name is not None for each in subjects),
    )
