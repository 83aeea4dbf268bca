"""What an explanation says. None is a figure that is undefined."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["child", "blocked", "preempted", "gc", "counter", "tag", "cpu", "task", "thread"]
TagValue = int | float | str | bool


@dataclass(frozen=True)
class Cause:
    kind: Kind
    name: str
    evidence: str
    effect: float  # the mean share of a slow call's extra time that it accounts for, or predicts
    extra_ns: float | None  # for a part of the time, as against an association


@dataclass(frozen=True)
class Part:
    kind: Kind | Literal["own", "stall", "rest"]
    name: str
    slow_ns: float  # in the mean slow call
    typical_ns: float
    extra_ns: float


@dataclass(frozen=True)
class Pattern:
    kind: Literal["warm-up", "drift", "period", "modes"]
    value: float  # calls, a factor, calls, and the slower mode's share
    evidence: str


@dataclass(frozen=True)
class Tail:
    calls: int
    share: float
    from_ns: float
    mean_ns: float
    typical_ns: float  # the mean of the middle half
    extra_ns: float


@dataclass(frozen=True)
class Series:
    name: str
    calls: int  # that have an exact value
    mean: float | None
    bucket_means: tuple[float | None, ...]


@dataclass(frozen=True)
class Correlation:
    a: str
    b: str
    calls: int
    pearson: float | None
    spearman: float | None
    table: tuple[tuple[float, ...], ...] | None  # P(bucket of a, by row | bucket of b, by column)


@dataclass(frozen=True)
class Statistics:
    calls: int
    cpus: dict[str, int]
    series: tuple[Series, ...]
    correlations: tuple[Correlation, ...]


@dataclass(frozen=True)
class ThreadStatistics(Statistics):
    name: str
    host: str
    pid: int
    tid: int | None  # None for a GPU queue


@dataclass(frozen=True)
class Bin:
    from_ns: float
    to_ns: float
    calls: int


@dataclass(frozen=True)
class SlowCall:
    duration_ns: int
    at_ns: int  # from the start of its process's recording
    pid: int
    thread: str
    cpu: int | None
    counters: dict[str, int | None]
    tags: dict[str, TagValue]


@dataclass(frozen=True)
class Findings:
    """Of one set of calls. With a tag to go per, its times are for each item."""

    calls: int
    p50_ns: float | None
    p99_ns: float | None
    verdict: tuple[str, ...]
    tail: Tail | None
    causes: tuple[Cause, ...]
    parts: tuple[Part, ...]
    patterns: tuple[Pattern, ...]
    suggestions: tuple[str, ...]
    without_preemption: "Findings | None"  # if a busy machine may be hiding the zone's own tail


@dataclass(frozen=True)
class Group(Findings):
    value: str
    slow_calls: int  # of the whole zone's
    per: "Throughput | None"


@dataclass(frozen=True)
class Throughput:
    tag: str
    items: float
    ns_per_item: float | None
    items_per_second: float | None


@dataclass(frozen=True)
class Explained(Findings, Statistics):
    zone: str
    per: Throughput | None
    by: str | None
    groups: tuple[Group, ...]
    threads: tuple[ThreadStatistics, ...]
    histogram: tuple[Bin, ...]
    slowest: tuple[SlowCall, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
