"""What `perfzone compare --by` says, as frozen dataclasses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

from perfzone._base.event_units import Unit
from perfzone.analysis.compare.model import Change, Outcome
from perfzone.analysis.lines.model import Line

_Figure = TypeVar("_Figure")


class Pair(NamedTuple, Generic[_Figure]):
    base: _Figure
    head: _Figure


@dataclass(frozen=True)
class PartChange:
    """One way of spending time, in the mean call of each side. No two parts overlap."""

    kind: Literal["zone", "own", "preempted"]
    zone: str | None
    detail: str | None  # such as a query's statement
    ns: Pair[float]
    calls: Pair[float] | None  # None unless it is a zone
    is_recounted: bool  # It is called far more often than it was, or far less.

    @property
    def extra_ns(self) -> float:
        return self.ns.head - self.ns.base


@dataclass(frozen=True)
class Behind:
    """What holds a change. It is found in the calls that decide one metric."""

    metric: str
    ns: Pair[float]  # the mean of those calls
    parts: tuple[PartChange, ...]  # the largest first
    lines: tuple[Line, ...]  # in the source of the slower side

    def is_mostly(self, is_wanted: Callable[[PartChange], bool]) -> bool:
        """Whether such parts hold half of the change."""
        return sum(part.extra_ns for part in self.parts if is_wanted(part)) / self.extra_ns >= 1 / 2

    @property
    def is_preemption(self) -> bool:
        return self.is_mostly(lambda part: part.kind == "preempted")

    @property
    def extra_ns(self) -> float:
        return self.ns.head - self.ns.base


@dataclass(frozen=True)
class ValueChange:
    """A change is `significant` only if it is beyond doubt, and otherwise may have a `reason`."""

    value: str
    zone: str
    calls: Pair[int]
    errors: Pair[int]
    have_errors_changed: bool
    changes: dict[str, Change]  # by metric
    behind: tuple[Behind, ...] = ()
    recounted: tuple[PartChange, ...] = ()  # the queries and the like, in the average call
    outcome: Outcome | None = None  # None unless it is gated
    reason: str | None = None  # why the outcome is unknown


@dataclass(frozen=True)
class ComparedBy:
    """The whole result."""

    by: str
    runs: Pair[int]
    is_by_runs: bool  # Each run was one sample. Otherwise the intervals come from within the runs.
    confidence: float  # that all the intervals hold at once
    metric: str
    units: dict[str, Unit]  # of each metric
    calls_a_second: Pair[float | None]
    common_change: float | None  # of the median, if all the values moved alike
    fail_above: float | None
    outcome: Outcome | None  # None with no gate
    values: tuple[ValueChange, ...]  # the costliest first
    lacks_old_calls: bool  # A value that one side seems to lack may then be among those.
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def has_intervals(self) -> bool:
        return any(value.changes[self.metric].low is not None for value in self.values)
