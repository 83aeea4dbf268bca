"""All that there is to say about some frames. Times are in milliseconds, as ernie has them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from perfzone._base.text import counted
from perfzone.analysis.frames.rows import side_of
from perfzone.analysis.warnings import describe_gpu_losses, describe_trouble
from perfzone.recording.directory import END_OF_TIME
from perfzone.recording.frames import TYPICAL, Detail, FrameTotals, Span
from perfzone.recording.process import GpuLosses

_PERCENTILES = (50, 90, 95, 99)
_LEAST_EXTRA = 0.05  # of a typical frame, for a frame to be slow; of that, for a zone to have grown
_GROWN_ZONES = 3


@dataclass(frozen=True)
class FrameNode:
    name: str
    ms: float
    calls: float
    percent: float | None
    counters: dict[str, float | None]  # for each frame; None unless every call counted exactly
    children: list[FrameNode] = field(default_factory=list)


@dataclass(frozen=True)
class Tree:
    ms: float
    frames: int
    zones: list[FrameNode]


@dataclass(frozen=True)
class Budget:
    ms: float
    over: int
    frames: list[int]


@dataclass(frozen=True)
class Growth:
    """In one zone's own time. With no path, in the time outside all zones of the thread."""

    thread: str  # or a queue
    gpu: bool
    path: tuple[str, ...]
    ms: float
    typical_ms: float


@dataclass(frozen=True)
class SlowFrame:
    index: int
    ms: float
    typical_ms: float
    grew: list[Growth]


@dataclass(frozen=True)
class Findings:
    cpu: Tree
    gpu: Tree
    first: int | None
    last: int | None
    frame_ms: dict[str, float | None]
    budget: Budget | None
    slowest: list[SlowFrame]
    gpu_lost: GpuLosses
    notes: list[str]
    warnings: list[str]


def find(totals: FrameTotals, budget_ns: int | None) -> Findings:
    spans, process = totals.spans(), totals.process
    ordered = sorted(span.duration_ns for span in spans)
    ranks = {"min": 0, **{f"p{n}": -(-len(spans) * n // 100) - 1 for n in _PERCENTILES}, "max": -1}
    budget = None
    if budget_ns is not None:
        over = [span.number for span in spans if span.duration_ns > budget_ns]
        budget = Budget(budget_ns / 1e6, len(over), over)
    trouble = (
        describe_trouble([process], (0, END_OF_TIME))
        if process
        else describe_gpu_losses(totals.gpu_losses)
    )
    return Findings(
        cpu=_tree(totals, gpu=False),
        gpu=_tree(totals, gpu=True),
        first=spans[0].number if spans else None,
        last=spans[-1].number if spans else None,
        frame_ms={name: ordered[rank] / 1e6 if spans else None for name, rank in ranks.items()},
        budget=budget,
        slowest=list(_slowest(totals, spans)),
        gpu_lost=totals.gpu_losses,
        notes=list(_notes(totals)),
        warnings=[*totals.warnings, *trouble],
    )


def _tree(totals: FrameTotals, *, gpu: bool) -> Tree:
    side = side_of(totals, gpu)
    pairs = zip(totals.rows(), totals.details(), strict=True)
    details = [detail for row, detail in pairs if row[1] == gpu]
    levels: list[list[FrameNode]] = [[]]
    for row, detail in zip(side.rows, details[len(details) - len(side.rows) :], strict=True):
        counters = {} if gpu else dict(_counters(totals, detail, side.frames))
        node = FrameNode(row.name, row.ms, row.calls, row.percent, counters)
        levels[row.depth].append(node)
        levels[row.depth + 1 :] = [node.children]
    return Tree(side.whole_ns / side.frames / 1e6 if side.frames else 0.0, side.frames, levels[0])


def _counters(
    totals: FrameTotals, detail: Detail, frames: int
) -> Iterator[tuple[str, float | None]]:
    for event in totals.events:
        count = detail.counts[event.slot]
        if not event.is_dummy:
            exact = count >= 0 and not (event.lost_slot and detail.counts[event.lost_slot])
            yield event.name, count / frames if exact else None


def _slowest(totals: FrameTotals, spans: Sequence[Span]) -> Iterator[SlowFrame]:
    typical = [span.duration_ns for span in spans if span.rank == TYPICAL]
    for span in sorted((span for span in spans if span.rank >= 0), key=lambda span: span.rank):
        ms, typical_ms = span.duration_ns / 1e6, sum(typical) / len(typical) / 1e6
        if ms > typical_ms * (1 + _LEAST_EXTRA):
            growths = sorted(
                _growths(totals, span, len(typical), typical_ms),
                key=lambda growth: growth.typical_ms - growth.ms,
            )
            least_ms = (ms - typical_ms) * _LEAST_EXTRA
            grew = [growth for growth in growths if growth.ms - growth.typical_ms >= least_ms]
            yield SlowFrame(span.number, ms, typical_ms, grew[:_GROWN_ZONES])


def _growths(
    totals: FrameTotals, span: Span, typical_frames: int, typical_ms: float
) -> Iterator[Growth]:
    outside_ms, typical_outside_ms = span.duration_ns / 1e6, typical_ms
    path: list[str] = []
    thread, marks_frames = "", False
    for (level, gpu, name, _, _), detail in zip(totals.rows(), totals.details(), strict=True):
        if not level:
            thread = totals.names[name] if gpu else totals.thread_name(name)
            marks_frames = not gpu and name == span.thread
            continue
        path[level - 1 :] = [totals.names[name]]
        ms, usual_ms = detail.slow_self_ns[span.rank] / 1e6, detail.typical_self_ns / 1e6
        yield Growth(thread, bool(gpu), tuple(path), ms, usual_ms / typical_frames)
        outside_ms -= ms * marks_frames
        typical_outside_ms -= usual_ms / typical_frames * marks_frames
    thread = totals.thread_name(span.thread)
    yield Growth(thread, False, (), max(outside_ms, 0), max(typical_outside_ms, 0))


def _notes(totals: FrameTotals) -> Iterator[str]:
    process = totals.process
    if process and totals.others:
        pids = ", ".join(map(str, totals.others[:8])) + ", ..." * (len(totals.others) > 8)
        yield (
            f"These are the frames of process {process.pid}. --pid chooses among the "
            f"{counted(len(totals.others), 'other')}: {pids}."
        )
    if process and process.snapshot:
        yield "The size limit was reached, so this covers only the newest frames."
    if totals.has_left_out:
        yield "There were too many paths of zones, and the newest are part of their parents."
