"""The history's totals for one period of the wall clock, and the adding up of periods.

A period has *rows*, which only C reads (native/replay/ledger.h). Each is of one *subject*, which is
a path of zones or a route, and of the calls that have the same values of the chosen tags. Rows give
those as numbers, and a *legend* says what they stand for. So a period needs nothing of the process
that it came from, and any two can be added.
"""

from __future__ import annotations

import collections
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from perfzone import _replay
from perfzone._base.units import SECOND_NS
from perfzone._base.wall_times import Span
from perfzone.recording.process import Zone

if TYPE_CHECKING:
    from perfzone._replay import RawDurations

MINUTE_NS = 60 * SECOND_NS
_DAY = 24 * 60
# The lengths, in minutes, that a period gets as it grows old. Each divides the next.
LENGTHS = (1, 5, 15, 60, 6 * 60, _DAY, 7 * _DAY, 28 * _DAY, 364 * _DAY)
OTHER_VALUES = "(other values)"

# A path's row has these sums, and then three for each of its events. A route's has the second list.
PATH_SUMS = (
    *("calls", "errors", "cancelled", "unfinished", "unseen", "broken"),
    *("self_ns", "active_ns", "yielded_ns", "stall_ns"),
)
ROUTE_SUMS = ("errors", "cancelled", "client_errors", "with_status", "queries", "queried_calls")

# A period's *facts* are counts of these.
ENDED = "ended"  # processes that ended in it
KILLED = "killed"  # those that did so without closing their files
LOSSES = "losses"  # times that a process was found to have dropped calls, or to be damaged
GAP_CALLS = "gap_calls"  # calls that came through a gap, and so have no minute and no tags

# Each chosen tag with its value, which is None if it is not set. One that is not known is left out.
Tags = tuple[tuple[str, str | None], ...]


class Step(NamedTuple):
    zone: Zone
    spawned: bool
    repeats: bool


class ZonePath(NamedTuple):
    events: str  # as JSON: what its process counted, and how
    queue: str | None  # of a GPU zone
    steps: tuple[Step, ...]  # from the outermost call


class RouteKey(NamedTuple):
    zone: str
    name: str | None  # None for all those past a limit, and empty if the tag is not set
    method: str
    of_waits: bool  # Its durations are the calls' waits in a queue, and it has no sums.


Subject = ZonePath | RouteKey


class Legend(NamedTuple):
    tags: list[Tags]
    subjects: list[Subject]


class Period(NamedTuple):
    """The calls that began in a span. A request or a task brings all that it led to."""

    span: Span
    minutes: int  # It is this long, unless its processes ran for only a part of that.
    legend: Legend
    rows: bytes
    facts: Mapping[str, int]


class Row(NamedTuple):
    tags: Tags
    subject: Subject
    sums: list[int]
    durations: RawDurations


_Key = TypeVar("_Key", bound=Hashable)


def _same(key: _Key) -> _Key:
    return key


class _Numbers(Generic[_Key]):
    def __init__(self, rename: Callable[[_Key], _Key | None]) -> None:
        self.keys: list[_Key] = []
        self._numbers: dict[_Key, int] = {}
        self._rename = rename

    def of(self, keys: Iterable[_Key]) -> array[int]:
        return array("i", map(self._number, map(self._rename, keys)))

    def _number(self, key: _Key | None) -> int:
        if key is None:
            return -1
        number = self._numbers.setdefault(key, len(self.keys))
        if number == len(self.keys):
            self.keys.append(key)
        return number


class Numbering:
    """A legend that grows as others are translated into it.

    Its two functions say what each row is to count as, or give None to leave it out. That is all
    that it takes to choose rows, to group them and to bound their number.
    """

    def __init__(
        self,
        tags: Callable[[Tags], Tags | None] = _same,
        subjects: Callable[[Subject], Subject | None] = _same,
    ) -> None:
        self._tags = _Numbers(tags)
        self._subjects = _Numbers(subjects)
        self.legend = Legend(self._tags.keys, self._subjects.keys)
        self._latest: tuple[Legend, array[int], array[int]] | None = None

    def translate(self, legend: Legend) -> tuple[array[int], array[int]]:
        """Consecutive periods mostly share a legend, so the latest result is kept."""
        if not self._latest or self._latest[0] is not legend:
            self._latest = legend, self._tags.of(legend.tags), self._subjects.of(legend.subjects)
        return self._latest[1:]


class Totals:
    """The sum of some periods. Several may share a numbering."""

    def __init__(self, numbering: Numbering | None = None) -> None:
        self._numbering = numbering or Numbering()
        self._ledger = _replay.Ledger()
        self.span: Span | None = None
        self.minutes = 0  # of the longest period
        self.facts: collections.Counter[str] = collections.Counter()

    def add(self, period: Period) -> None:
        """Raises ValueError if its rows are damaged."""
        self._ledger.add(period.rows, *self._numbering.translate(period.legend), False)
        self.span = hull([self.span or period.span, period.span])
        self.minutes = max(self.minutes, period.minutes)
        self.facts.update(period.facts)

    def remove(self, period: Period) -> None:
        """Takes away only its rows."""
        self._ledger.add(period.rows, *self._numbering.translate(period.legend), True)

    def period(self) -> Period:
        assert self.span
        legend = self._numbering.legend
        return Period(self.span, self.minutes, legend, self._ledger.write(), self.facts)

    def numbers_in_use(self) -> tuple[set[int], set[int]]:
        """Those of the legend's tags, and of its subjects."""
        keys = self._ledger.outline()
        return {key[0] for key in keys}, {key[1] for key in keys}

    def outline(self) -> Iterator[tuple[Tags, Subject, int]]:
        """Each row with only its total time, which is much quicker than `rows`."""
        tags, subjects = self._numbering.legend
        for group, subject, total_ns in self._ledger.outline():
            yield tags[group], subjects[subject], total_ns

    def rows(self) -> Iterator[Row]:
        tags, subjects = self._numbering.legend
        for group, subject, sums, durations in self._ledger.rows():
            yield Row(tags[group], subjects[subject], sums, durations)


def add_up(periods: Iterable[Period], numbering: Numbering | None = None) -> Totals:
    totals = Totals(numbering)
    for period in periods:
        totals.add(period)
    return totals


def subtract(later: Period, earlier: Period) -> Totals:
    """The difference between two totals of the same process, each since it began."""
    known = set(later.legend.subjects)

    def if_known(subject: Subject) -> Subject | None:
        return subject if subject in known else None

    def if_overflowed(subject: Subject) -> Subject | None:
        """The recorder has room for fewer routes than a checkpoint."""
        if isinstance(subject, ZonePath) or subject in known:
            return None
        return as_other_routes(subject)

    totals = add_up([later])
    for numbering in Numbering(subjects=if_known), Numbering(lambda _: (), if_overflowed):
        totals.remove(add_up([earlier], numbering).period())
    return totals


def hull(spans: Iterable[Span]) -> Span:
    """The shortest span that has all those in it."""
    starts_ns, ends_ns = zip(*spans, strict=True)
    return Span(min(starts_ns), max(ends_ns))


def as_other_values(tags: Tags) -> Tags:
    """What those count as once there are too many."""
    return tuple((key, None if value is None else OTHER_VALUES) for key, value in tags)


def as_other_routes(route: RouteKey) -> RouteKey:
    return route._replace(name=None, method="")
