"""What `perfzone compare` says, as frozen dataclasses.

A change is a share of the base: 0.1 is a tenth more.
"""

from dataclasses import dataclass
from typing import Literal

from perfzone._base.event_units import Unit

Outcome = Literal["pass", "fail", "unknown"]

MOST_RUNS = 2000  # that --runs takes


@dataclass(frozen=True)
class Change:
    """How one metric of one zone changed."""

    base: float | None  # the median over the runs
    head: float | None
    change: float | None = None  # None if the runs cannot be compared, or for a rise from 0
    low: float | None = None  # With `high`, this is the confidence interval of the change.
    high: float | None = None
    significant: bool = False  # The interval leaves out 0.
    reason: str | None = None  # why there is no change, or no interval
    at_most: float | None = None  # the upper bound that a gate passes by, which may be one-sided
    repeats: bool | None = None  # whether the runs agree on it; None unless such a count may repeat
    without_cpu_waits: bool = False  # The change leaves out waiting for a CPU. The medians do not.

    @property
    def excludes_zero(self) -> bool:
        return (self.low or 0) > 0 or (self.high or 0) < 0


@dataclass(frozen=True)
class Origin:
    """Where inside a zone most of its change is."""

    path: tuple[str, ...]  # of zones inside it; empty for its own code
    share: float  # of its change


@dataclass(frozen=True)
class ZoneChange:
    name: str
    changes: dict[str, Change]  # by metric
    origin: Origin | None
    outcome: Outcome | None  # None unless it is gated
    reason: str | None  # why the outcome is unknown
    detectable: float | None  # the minimum detectable effect, at 80% power
    runs_needed: int | None = None  # about how many a side would decide an unknown outcome
    is_negligible: bool = False  # It is undecided, but too small to hold up the gate.


@dataclass(frozen=True)
class Compared:
    """The whole result of `perfzone compare`."""

    base_runs: int
    head_runs: int
    paired: bool
    confidence: float
    metric: str
    units: dict[str, Unit]  # of each metric
    repeatable: tuple[str, ...]  # the metrics that are counts which may repeat
    fail_above: float | None
    outcome: Outcome | None  # None with no gate
    detectable: float | None  # the largest minimum detectable effect of the zones that matter
    needs_more_runs: bool
    runs_needed: int | None  # about how many a side would decide the gate, if more runs can
    repeats: bool | None  # whether the metric does in every zone that matters; None if it cannot
    zones: tuple[ZoneChange, ...]
    warnings: tuple[str, ...]
    notes: tuple[str, ...] = ()  # for the text alone

    @property
    def has_intervals(self) -> bool:
        return any(not zone.changes[self.metric].reason for zone in self.zones)
