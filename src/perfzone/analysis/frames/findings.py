"""Builds what `perfzone frames` shows: the average frame, percentiles and the slowest frames.

Times are in milliseconds, as they are in the profiler of ernie, whose output `--brief` matches.
A "typical" frame is one in the middle half by duration.
"""

from __future__ import annotations

import array
import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from perfzone._base.text import counted
from perfzone.analysis.frames.rows import average_frame
from perfzone.analysis.warnings import describe_gpu_losses, recording_warnings
from perfzone.recording.directory import END_OF_TIME
from perfzone.recording.frames import TYPICAL, FrameSpan, FrameTotals, RowDetail
from perfzone.recording.labels import ProcessId, process_label
from perfzone.recording.process import GpuLosses

if TYPE_CHECKING:
    from perfzone.analysis.lines.model import Line
    from perfzone.analysis.withheld.model import Culprit

_PERCENTILES = (50, 90, 95, 99)
# A frame is reported as slow if it exceeds the typical frame by more than this fraction.
MIN_SLOWDOWN = 0.05
# A zone is reported as having grown if it accounts for this fraction of the frame's extra time.
MIN_GROWTH_SHARE = 0.05
MAX_GROWN_ZONES = 3
_MAX_PIDS_LISTED = 8
_MAX_WORST_NAMED = 8


@dataclass(frozen=True)
class FrameNode:
    """A thread, a GPU queue or a zone in the average frame. Its figures are means per frame."""

    name: str
    ms: float
    calls: float
    percent: float | None
    counters: dict[str, float | None]  # None unless every call was counted exactly
    children: list[FrameNode] = field(default_factory=list)


@dataclass(frozen=True)
class FrameTree:
    """The average frame on the CPU or on the GPU."""

    ms: float
    frames: int  # how many were averaged
    zones: list[FrameNode]


@dataclass(frozen=True)
class Budget:
    """The time that a frame may take, and the frames that took longer."""

    ms: float
    over: int  # how many took longer
    frames: list[int]  # their indices
    worst: list[tuple[int, float]]  # the index and the milliseconds of a few, slowest first


class Place(NamedTuple):
    """A path of zones on a thread or a GPU queue. An empty one is the time outside all zones."""

    number: int  # of the thread, or of the queue's name
    thread: str
    path: tuple[str, ...]
    gpu: bool = False


@dataclass(frozen=True)
class TypicalFrame:
    """The mean of the typical frames."""

    ns: float
    _self_ns: Mapping[Place, float]

    def self_ns(self, place: Place) -> float:
        """The time there, less that in the zones inside."""
        if place.path:
            return self._self_ns.get(place, 0)
        return max(self.ns - _time_on_thread_ns(self._self_ns, place.number), 0)


@dataclass(frozen=True)
class Growth:
    """A zone's self time in one slow frame, beside its mean in the typical frames.

    An empty path stands for the time that the thread spent outside all zones.
    """

    thread: str  # the name of a thread or of a GPU queue
    gpu: bool
    path: tuple[str, ...]
    ms: float
    typical_ms: float

    @property
    def extra_ms(self) -> float:
        return self.ms - self.typical_ms


@dataclass(frozen=True)
class SlowFrame:
    """One of the slowest frames, with the zones that grew most in it."""

    index: int
    ms: float
    typical_ms: float
    grew: list[Growth]
    timestamp_ns: int
    process: ProcessId
    lines: tuple[Line, ...] = ()  # at which the thread that marked it spent the extra time
    culprit: Culprit | None = None  # that kept that thread from a CPU


@dataclass(frozen=True)
class Findings:
    """Everything that is reported about a range of frames."""

    cpu: FrameTree
    gpu: FrameTree
    event_names: dict[str, str]  # the full name of each event in the trees
    first: int | None  # the index of the first frame
    last: int | None
    frame_ms: dict[str, float | None]  # "min", each percentile such as "p50", and "max"
    budget: Budget | None
    slowest: list[SlowFrame]
    gpu_lost: GpuLosses
    notes: list[str]
    warnings: list[str]


def build_findings(totals: FrameTotals, budget_ns: int | None) -> Findings:
    indices, durations_ns = totals.column("number"), totals.column("duration_ns")
    return Findings(
        cpu=_tree(totals, gpu=False),
        gpu=_tree(totals, gpu=True),
        event_names={event.name: event.full_name for event in totals.events},
        first=indices[0] if indices else None,
        last=indices[-1] if indices else None,
        frame_ms=_percentiles_ms(sorted(durations_ns)),
        budget=None if budget_ns is None else _check_budget(indices, durations_ns, budget_ns),
        slowest=list(_slowest(totals)),
        gpu_lost=totals.gpu_losses,
        notes=list(_notes(totals)),
        warnings=list(_warnings(totals)),
    )


def _percentiles_ms(durations_ns: Sequence[int]) -> dict[str, float | None]:
    """The minimum, the nearest-rank percentiles and the maximum of some sorted durations."""
    positions = {"min": 0}
    for percentile in _PERCENTILES:
        rank = (len(durations_ns) * percentile + 99) // 100  # rounded up, and counted from 1
        positions[f"p{percentile}"] = rank - 1
    positions["max"] = len(durations_ns) - 1
    if not durations_ns:
        return dict.fromkeys(positions)
    return {name: durations_ns[position] / 1e6 for name, position in positions.items()}


def _check_budget(indices: Sequence[int], durations_ns: Sequence[int], budget_ns: int) -> Budget:
    over = list(itertools.compress(indices, (ns > budget_ns for ns in durations_ns)))
    frames = zip(indices, durations_ns, strict=True)
    worst = heapq.nlargest(min(len(over), _MAX_WORST_NAMED), frames, key=lambda frame: frame[1])
    return Budget(budget_ns / 1e6, len(over), over, [(index, ns / 1e6) for index, ns in worst])


def _tree(totals: FrameTotals, *, gpu: bool) -> FrameTree:
    """Nests the rows of the average frame, and adds their counters."""
    average = average_frame(totals, gpu)
    details = [
        detail
        for (_, on_gpu, _, _, _), detail in zip(totals.rows(), totals.details(), strict=True)
        if on_gpu == gpu
    ]
    hidden_rows = len(details) - len(average.rows)  # A lone GPU queue has no row of its own.

    roots: list[FrameNode] = []
    siblings_at_depth = [roots]
    for row, detail in zip(average.rows, details[hidden_rows:], strict=True):
        counters = {} if gpu else _counts_per_frame(totals, detail, average.frames)
        node = FrameNode(row.name, row.ms, row.calls, row.percent, counters)
        siblings_at_depth[row.depth].append(node)
        siblings_at_depth[row.depth + 1 :] = [node.children]
    return FrameTree(average.ms, average.frames, roots)


def _counts_per_frame(
    totals: FrameTotals, detail: RowDetail, frames: int
) -> dict[str, float | None]:
    """Each event's mean count, or None if a call lacked it or it was multiplexed."""
    counts: dict[str, float | None] = {}
    for event in totals.events:
        if event.is_dummy:
            continue
        count = detail.counts[event.slot]
        lost_time = detail.counts[event.lost_slot] if event.lost_slot else 0
        is_exact = count >= 0 and not lost_time
        counts[event.name] = count / frames if is_exact else None
    return counts


def places_of_rows(totals: FrameTotals) -> Iterator[Place]:
    """One for each row, in the same order."""
    path: list[str] = []
    root = Place(0, "", ())
    for level, gpu, name, _, _ in totals.rows():
        if level == 0:
            thread = totals.names[name] if gpu else totals.thread_name(name)
            root = Place(name, thread, (), bool(gpu))
        path[max(level - 1, 0) :] = [totals.names[name]] if level else []
        yield root._replace(path=tuple(path))


def typical_frame(totals: FrameTotals) -> TypicalFrame | None:
    """None if there are too few frames to call any typical."""
    is_typical = map(TYPICAL.__eq__, totals.column("slow_rank"))
    durations_ns = array.array("q", itertools.compress(totals.column("duration_ns"), is_typical))
    if not durations_ns:
        return None
    rows = zip(places_of_rows(totals), totals.details(), strict=True)
    means_ns = {place: row.typical_self_ns / len(durations_ns) for place, row in rows if place.path}
    return TypicalFrame(sum(durations_ns) / len(durations_ns), means_ns)


def _slowest(totals: FrameTotals) -> Iterator[SlowFrame]:
    """The frames that stand out from the typical ones, slowest first."""
    typical = typical_frame(totals)
    if not typical:
        return
    typical_ms = typical.ns / 1e6
    for span in totals.slowest():
        ms = span.duration_ns / 1e6
        if ms > typical_ms * (1 + MIN_SLOWDOWN):
            min_extra_ms = (ms - typical_ms) * MIN_GROWTH_SHARE
            growths = _growths(totals, span, typical)
            grew = [growth for growth in growths if growth.extra_ms >= min_extra_ms]
            grew.sort(key=lambda growth: -growth.extra_ms)
            timestamp_ns = span.start_ns + totals.wall_shift_ns
            yield SlowFrame(
                span.number, ms, typical_ms, grew[:MAX_GROWN_ZONES], timestamp_ns, totals.owner
            )


def _growths(totals: FrameTotals, span: FrameSpan, typical: TypicalFrame) -> Iterator[Growth]:
    """Compares a slow frame with the typical ones, for every path of zones.

    The last item is for the time outside all zones, on the thread that marked the frame.
    """
    rows = zip(places_of_rows(totals), totals.details(), strict=True)
    times_ns: dict[Place, float] = {
        place: row.slow_self_ns[span.slow_rank] for place, row in rows if place.path
    }
    outside = Place(span.thread, totals.thread_name(span.thread), ())
    times_ns[outside] = max(span.duration_ns - _time_on_thread_ns(times_ns, span.thread), 0)
    for place, ns in times_ns.items():
        yield Growth(place.thread, place.gpu, place.path, ns / 1e6, typical.self_ns(place) / 1e6)


def _time_on_thread_ns(times_ns: Mapping[Place, float], thread: int) -> float:
    return sum(ns for place, ns in times_ns.items() if not place.gpu and place.number == thread)


def _notes(totals: FrameTotals) -> Iterator[str]:
    yield from totals.notes
    process = totals.process
    if process and totals.other_pids:
        pids = ", ".join(map(str, totals.other_pids[:_MAX_PIDS_LISTED]))
        if len(totals.other_pids) > _MAX_PIDS_LISTED:
            pids += ", ..."
        label = process_label(process, with_host=False)
        yield (
            f"These are the frames of {label}. `perfzone frames --pid` chooses among the "
            f"{counted(len(totals.other_pids), 'other')}: {pids}."
        )
    if process and process.snapshot:
        yield "The size limit was reached, so this covers only the newest frames."
    if totals.has_too_many_paths:
        yield "There were too many paths of zones, and the newest are part of their parents."


def _warnings(totals: FrameTotals) -> Iterator[str]:
    yield from totals.warnings
    if totals.process:
        yield from recording_warnings([totals.process], (0, END_OF_TIME))
    else:
        yield from describe_gpu_losses(totals.gpu_losses)
