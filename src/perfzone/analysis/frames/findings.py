"""Builds what `perfzone frames` shows: the average frame, percentiles and the slowest frames.

Times are in milliseconds, as they are in the profiler of ernie, whose output `--brief` matches.
A "typical" frame is one in the middle half by duration.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from perfzone._base.event_units import Unit, unit_of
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
_MIN_SLOWDOWN = 0.05
# A zone is reported as having grown if it accounts for this fraction of the frame's extra time.
_MIN_GROWTH_SHARE = 0.05
_MAX_GROWN_ZONES = 3
_MAX_PIDS_LISTED = 8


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
    units: dict[str, Unit]  # of each event in the trees
    first: int | None  # the index of the first frame
    last: int | None
    frame_ms: dict[str, float | None]  # "min", each percentile such as "p50", and "max"
    budget: Budget | None
    slowest: list[SlowFrame]
    gpu_lost: GpuLosses
    notes: list[str]
    warnings: list[str]


def build_findings(totals: FrameTotals, budget_ns: int | None) -> Findings:
    spans = totals.spans()
    return Findings(
        cpu=_tree(totals, gpu=False),
        gpu=_tree(totals, gpu=True),
        units={event.name: unit_of(event.full_name) for event in totals.events},
        first=spans[0].number if spans else None,
        last=spans[-1].number if spans else None,
        frame_ms=_percentiles_ms(spans),
        budget=None if budget_ns is None else _check_budget(spans, budget_ns),
        slowest=list(_slowest(totals, spans)),
        gpu_lost=totals.gpu_losses,
        notes=list(_notes(totals)),
        warnings=list(_warnings(totals)),
    )


def _percentiles_ms(spans: Sequence[FrameSpan]) -> dict[str, float | None]:
    """The minimum, the nearest-rank percentiles and the maximum of the frames' durations."""
    positions = {"min": 0}
    for percentile in _PERCENTILES:
        rank = (len(spans) * percentile + 99) // 100  # rounded up, and counted from 1
        positions[f"p{percentile}"] = rank - 1
    positions["max"] = len(spans) - 1
    if not spans:
        return dict.fromkeys(positions)
    durations_ns = sorted(span.duration_ns for span in spans)
    return {name: durations_ns[position] / 1e6 for name, position in positions.items()}


def _check_budget(spans: Sequence[FrameSpan], budget_ns: int) -> Budget:
    over = [span.number for span in spans if span.duration_ns > budget_ns]
    return Budget(budget_ns / 1e6, len(over), over)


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


def _slowest(totals: FrameTotals, spans: Sequence[FrameSpan]) -> Iterator[SlowFrame]:
    """The frames that stand out from the typical ones, slowest first."""
    candidates = [span for span in spans if span.slow_rank >= 0]
    if not candidates:
        return
    typical_ns = [span.duration_ns for span in spans if span.slow_rank == TYPICAL]
    typical_ms = sum(typical_ns) / len(typical_ns) / 1e6  # the interquartile mean
    for span in sorted(candidates, key=lambda span: span.slow_rank):
        ms = span.duration_ns / 1e6
        if ms > typical_ms * (1 + _MIN_SLOWDOWN):
            min_extra_ms = (ms - typical_ms) * _MIN_GROWTH_SHARE
            growths = _growths(totals, span, len(typical_ns), typical_ms)
            grew = [growth for growth in growths if growth.extra_ms >= min_extra_ms]
            grew.sort(key=lambda growth: -growth.extra_ms)
            timestamp_ns = span.start_ns + totals.wall_shift_ns
            yield SlowFrame(
                span.number, ms, typical_ms, grew[:_MAX_GROWN_ZONES], timestamp_ns, totals.owner
            )


def _growths(
    totals: FrameTotals, span: FrameSpan, typical_frames: int, typical_frame_ms: float
) -> Iterator[Growth]:
    """Compares a slow frame with the typical ones, for every path of zones.

    The last item is for the time outside all zones, on the thread that marked the frame.
    """
    outside_ms = span.duration_ns / 1e6
    typical_outside_ms = typical_frame_ms
    path: list[str] = []
    thread = ""
    is_marking_thread = False
    for (level, gpu, name, _, _), detail in zip(totals.rows(), totals.details(), strict=True):
        if level == 0:
            thread = totals.names[name] if gpu else totals.thread_name(name)
            is_marking_thread = not gpu and name == span.thread
            continue
        path[level - 1 :] = [totals.names[name]]
        ms = detail.slow_self_ns[span.slow_rank] / 1e6
        typical_ms = detail.typical_self_ns / 1e6 / typical_frames
        yield Growth(thread, bool(gpu), tuple(path), ms, typical_ms)
        if is_marking_thread:
            outside_ms -= ms
            typical_outside_ms -= typical_ms
    marking_thread = totals.thread_name(span.thread)
    yield Growth(marking_thread, False, (), max(outside_ms, 0), max(typical_outside_ms, 0))


def _notes(totals: FrameTotals) -> Iterator[str]:
    yield from totals.notes
    process = totals.process
    if process and totals.other_pids:
        pids = ", ".join(map(str, totals.other_pids[:_MAX_PIDS_LISTED]))
        if len(totals.other_pids) > _MAX_PIDS_LISTED:
            pids += ", ..."
        label = process_label(process, with_host=False)
        yield (
            f"These are the frames of {label}. --pid chooses among the "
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
