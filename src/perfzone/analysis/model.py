"""What a report says. None is a figure that was not measured."""

from dataclasses import dataclass
from typing import Literal

from perfzone.recording.process import GpuLosses

Status = Literal["exact", "estimated", "missing", "dummy"]


@dataclass(frozen=True)
class Counter:
    value: int | None
    status: Status
    reason: str | None


@dataclass(frozen=True, order=True)
class Location:
    file: str
    line: int


@dataclass(frozen=True)
class PerItem:
    items: float
    ns: float | None
    per_second: float | None
    counters: dict[str, float | None]


@dataclass(frozen=True)
class Node:
    """The calls of one zone: on one path in a tree, or on all of them in a flat list."""

    name: str
    automatic: bool  # nobody marked it: the garbage collector
    gpu: bool
    calls: int  # that finished; the figures below cover those alone
    errors: int
    cancelled: int
    unfinished: int
    total_ns: int | None
    self_ns: int | None
    active_ns: int | None
    stall_ns: int | None
    share: float | None  # of the time spent in any zone of the CPU, or of the GPU
    mean_ns: float | None  # of every call, recursive ones too
    p50_ns: int | None
    p99_ns: int | None
    max_ns: int | None
    tail_ns: int | None  # what its slowest calls took beyond the median
    per_item: PerItem | None
    counters: dict[str, Counter]
    ratios: dict[str, float | None]
    overhead_ns: int | None  # the estimated part of its total that is the marks' own
    overhead: dict[str, int]  # and of each named event
    locations: tuple[Location, ...]
    children: tuple["Node", ...] = ()


@dataclass(frozen=True)
class ThreadProfile:
    host: str
    pid: int
    tid: int | None  # None for the threads that a size limit has merged
    name: str
    zones: tuple[Node, ...]
    flat: tuple[Node, ...]


@dataclass(frozen=True)
class QueueProfile:
    name: str
    start_error_ns: int | None  # the most by which a zone's start may be off on the CPU's clock
    zones: tuple[Node, ...]
    flat: tuple[Node, ...]


@dataclass(frozen=True)
class GroupProfile:
    value: str
    zones: tuple[Node, ...]
    flat: tuple[Node, ...]


@dataclass(frozen=True)
class ProcessFacts:
    host: str
    pid: int
    rank: int | None
    command: tuple[str, ...]
    state: str
    clock: str
    start_ns: int
    start_wall_ns: int
    sources: dict[str, tuple[str, ...]]
    zone_cost_ns: dict[str, int]  # for "python" and "c"


@dataclass(frozen=True)
class Profile:
    calls: int
    retained_calls: int  # those that still have a row; the rest are only in the totals
    zone_count: int
    thread_count: int
    duration_ns: int
    stall_ns: int
    percentile_error: float
    events: tuple[str, ...]
    event_names: dict[str, str]  # in full
    ratios: tuple[str, ...]
    passes: int
    zones: tuple[Node, ...]
    flat: tuple[Node, ...]
    threads: tuple[ThreadProfile, ...] | None  # None unless asked for
    queues: tuple[QueueProfile, ...]
    frames: int
    processes: tuple[ProcessFacts, ...]
    dropped: int
    gpu_lost: GpuLosses
    notes: tuple[str, ...]  # what the figures cover
    warnings: tuple[str, ...]
    costliest_tail: str | None = None  # a zone, spelled as `explain` takes it
    where: tuple[str, ...] = ()
    by: str | None = None
    per: str | None = None
    groups: tuple[GroupProfile, ...] | None = None
