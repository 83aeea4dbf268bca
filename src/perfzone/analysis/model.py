"""The data of a report, which every renderer shows. A figure that was not measured is None."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from perfzone._base.event_units import Unit, unit_of
from perfzone._base.wall_times import Span
from perfzone.analysis.durations import Durations
from perfzone.analysis.routes import RouteTable
from perfzone.recording.boots import Boot
from perfzone.recording.pauses import NO_PAUSES, Pauses
from perfzone.recording.process import GpuLosses, Process

if TYPE_CHECKING:
    from perfzone.analysis.timeline import Timeline
    from perfzone.recording.history_reading import HistoryTotals

Status = Literal["exact", "estimated", "missing", "dummy"]


@dataclass(frozen=True)
class Counter:
    """The total of one event in one row."""

    value: int | None
    status: Status
    reason: str | None  # why it is not exact


@dataclass(frozen=True, order=True)
class Location:
    """Where in the source code a zone is marked."""

    file: str
    line: int


@dataclass(frozen=True)
class PerItem:
    """A row's costs divided by its items, which are the sum of the tag that --per names."""

    items: float
    ns: float | None
    per_second: float | None
    counters: dict[str, float | None]


@dataclass(frozen=True)
class Node:
    """The calls of one zone: on one path in a tree, or on all of them in a flat list."""

    name: str
    automatic: bool  # recorded with no mark in the program, as the garbage collector is
    gpu: bool
    spawned: bool  # in tasks that the parent's calls spawned, so that its time is beside theirs
    calls: int  # that finished; the figures below cover those alone
    errors: int
    cancelled: int
    unfinished: int
    total_ns: int | None
    self_ns: int | None  # not spent in a zone inside it
    active_ns: int | None  # not spent suspended
    stall_ns: int | None  # the recorder's slow work, as it timed that itself
    preempted_ns: int  # spent waiting for a CPU, by those of its calls for which that is known
    share: float | None  # of the time spent in the outermost zones of the CPU, or of the GPU
    mean_ns: float | None  # of every call, recursive ones too
    p50_ns: int | None
    p99_ns: int | None
    max_ns: int | None
    tail_ns: int | None  # what its slowest calls took beyond the median
    per_item: PerItem | None
    counters: dict[str, Counter]
    ratios: dict[str, float | None]
    overhead_ns: int | None  # the estimated part of its total that came from measuring zones
    overhead: dict[str, int]  # the same estimate for each named event
    locations: tuple[Location, ...]
    children: tuple["Node", ...] = ()
    ratio_reasons: dict[str, str] = field(default_factory=dict)  # why each missing ratio is so
    durations: Durations | None = field(default=None, compare=False, repr=False)  # of every call

    @functools.cached_property
    def largest_ns(self) -> int:
        """The largest total of this row and those below it. Spawned work can outlast its parent."""
        return max([self.total_ns or 0, *(child.largest_ns for child in self.children)])


def walk(nodes: Sequence[Node], level: int = 0) -> Iterator[tuple[int, Node]]:
    """Every node of the trees with its level, each before its children."""
    for node in nodes:
        yield level, node
        yield from walk(node.children, level + 1)


@dataclass(frozen=True)
class ThreadProfile:
    """One thread's calls. Here and below, `zones` is a tree and `flat` has one row per zone."""

    host: str
    pid: int
    rank: int | None
    tid: int | None  # None for the threads that a size limit has merged
    name: str
    zones: tuple[Node, ...]
    flat: tuple[Node, ...]


@dataclass(frozen=True)
class QueueProfile:
    """The zones of one GPU queue."""

    name: str
    start_error_ns: int | None  # the most by which a zone's start may be off on the CPU's clock
    zones: tuple[Node, ...]
    flat: tuple[Node, ...]


@dataclass(frozen=True)
class GroupProfile:
    """The calls that have one value, or one range of values, of the tag that --by names."""

    value: str
    zones: tuple[Node, ...]
    flat: tuple[Node, ...]


@dataclass(frozen=True)
class UnfinishedCall:
    zone: str
    thread: str | None  # None if it is awaiting
    timestamp_ns: int  # when it began, by the wall clock


@dataclass(frozen=True)
class ProcessFacts:
    host: str
    boot: Boot
    pid: int
    rank: int | None
    command: tuple[str, ...]
    state: str
    clock: str
    at_ns: int  # when it joined, from the start of the recording
    start_ns: int  # the same moment on its host's monotonic clock
    start_wall_ns: int
    sources: dict[str, tuple[str, ...]]  # for each event, the ways in which it was read
    zone_cost_ns: dict[str, int]  # for "python" and "c"
    open_calls: tuple[UnfinishedCall, ...]  # when its records end, the oldest first


@dataclass(frozen=True)
class WaitingTail:
    """A zone whose slowest calls are waits for other ranks, and what made those ranks late."""

    zone: str
    late_rank: int | None  # the one that most of the waiting is for, if there is one
    slow_zone: str | None  # likewise


@dataclass(frozen=True)
class OutOfMemory:
    """A kill for lack of memory, that a report warns of."""

    warning: str
    victims: tuple[Process, ...] = ()  # those that were recorded, the likeliest first
    capacity_bytes: float = 0  # all the memory that they could have


@dataclass(frozen=True)
class Profile:
    """A whole report, over all threads and processes."""

    calls: int
    retained_calls: int  # those that still have a row; the rest are only in the totals
    zone_count: int
    thread_count: int
    duration_ns: int
    stall_ns: int
    percentile_error: float  # the largest relative error of p50_ns and p99_ns
    events: tuple[str, ...]
    event_names: dict[str, str]  # the full name of each event
    ratios: tuple[str, ...]
    passes: int
    zones: tuple[Node, ...]
    flat: tuple[Node, ...]
    threads: tuple[ThreadProfile, ...] | None  # None unless asked for
    queues: tuple[QueueProfile, ...]
    frames: int
    processes: tuple[ProcessFacts, ...]
    dropped: int  # calls that could not be written
    gpu_lost: GpuLosses
    notes: tuple[str, ...]  # what the figures cover
    warnings: tuple[str, ...]
    costliest_tail: str | None = None  # a zone, spelled as `explain` takes it
    # If the costliest tail was one of waits, this says so, and `costliest_tail` is their cause.
    waiting_tail: WaitingTail | None = None
    route_tables: tuple[RouteTable, ...] = ()  # of a service's requests, and of its tasks
    out_of_memory: tuple[OutOfMemory, ...] = ()
    pauses: Pauses = NO_PAUSES  # those within its duration
    is_paused: bool = False  # now, or as it ended
    history: "HistoryTotals | None" = None  # if some of its calls are in a service's history
    timeline: "Timeline | None" = None  # likewise
    # The rest is set only if --where, --since, --until, --by or --per was given.
    where: tuple[str, ...] = ()
    span: Span | None = None  # by the wall clock
    by: str | None = None
    per: str | None = None
    groups: tuple[GroupProfile, ...] | None = None

    def unit(self, label: str) -> Unit:
        """The unit of the event with that label. Anything else, such as a tag, is a count."""
        return unit_of(self.event_names.get(label, ""))

    @property
    def is_of_chosen_calls(self) -> bool:
        return bool(self.where or self.span) or self.by is not None or self.per is not None

    @property
    def has_own_zones(self) -> bool:
        """Whether there is any zone besides those that perfzone adds by itself."""
        return self.zone_count > sum(node.automatic for node in self.flat)
