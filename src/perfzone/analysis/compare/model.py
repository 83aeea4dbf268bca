"""What `perfzone compare` says. A change is a share of the base: 0.1 is a tenth more."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["pass", "fail", "unknown"]


@dataclass(frozen=True)
class Change:
    base: float | None  # the median run's
    head: float | None
    change: float | None = None  # None from a base of 0, as well as where there is a reason
    low: float | None = None
    high: float | None = None
    significant: bool = False  # the interval leaves out 0
    reason: str | None = None  # why there is no change, or no interval


@dataclass(frozen=True)
class Origin:
    path: tuple[str, ...]  # of zones inside it; empty for its own code
    share: float  # of its change


@dataclass(frozen=True)
class ZoneChange:
    name: str
    changes: dict[str, Change]  # by metric
    origin: Origin | None
    outcome: Outcome | None  # None unless it is gated
    reason: str | None  # why the outcome is unknown
    detectable: float | None  # the least change that would have been found four times in five


@dataclass(frozen=True)
class Compared:
    base_runs: int
    head_runs: int
    paired: bool
    confidence: float
    metric: str
    clocks: tuple[str, ...]  # the metrics that are in nanoseconds
    fail_above: float | None
    outcome: Outcome | None  # None with no gate
    detectable: float | None  # in the least certain of the zones that matter
    needs_more_runs: bool
    zones: tuple[ZoneChange, ...]
    warnings: tuple[str, ...]
