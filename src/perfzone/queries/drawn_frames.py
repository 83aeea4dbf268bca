"""Reads what the page's Frames tab shows: the frames to draw, and each one that can be opened."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from perfzone.analysis.frames.findings import typical_frame
from perfzone.analysis.lines.profile import Sampled
from perfzone.analysis.lines.program import Program
from perfzone.analysis.page.downsample import downsample
from perfzone.analysis.page.frames import break_down, ladder_of, slowest_to_list
from perfzone.analysis.page.model import FrameStudy, ListedFrames
from perfzone.analysis.show.model import SampledLine
from perfzone.analysis.show.waterfall import main_lines
from perfzone.queries.drawn_calls import Window
from perfzone.queries.frames import study_frames
from perfzone.queries.insides import Background
from perfzone.recording.directory import Source
from perfzone.recording.frames import FrameSpan, FrameTotals, read_frame_items
from perfzone.recording.process import Process
from perfzone.recording.sampled_spans import samples_of_threads

MOST_DRAWN_FRAMES = 3000
_CLOSE_UPS, _CLOSE_UPS_IF_LARGE = 1000, 200  # So many frames have lines and a timeline.


def read_frame_study(
    background: Background,
    source: Source,
    totals: FrameTotals,
    budget_ns: int | None,
    origin_ns: int,
    also_listed: Sequence[int],
) -> tuple[FrameStudy | None, list[Window]]:
    """Also gives the times of the slowest few, for their timelines.

    `source` has no old calls. `also_listed` are the indices of the frames that another chart draws.
    """
    indices, starts_ns, durations_ns, threads = (
        np.asarray(totals.column(name)) for name in ("number", "start_ns", "duration_ns", "thread")
    )
    if not totals.process or not len(indices):
        return None, []
    shift_ns = totals.wall_shift_ns - origin_ns
    drawn = downsample(durations_ns, MOST_DRAWN_FRAMES)
    slowest_first = np.argsort(-durations_ns, kind="stable")
    rows = list(totals.rows())
    calls = sum(calls for level, _, _, calls, _ in rows if level)
    slowest = slowest_to_list(len(indices), len(rows), calls)
    is_listed = np.isin(indices, also_listed)
    is_listed[drawn] = is_listed[slowest_first[:slowest]] = True
    at = slowest_first[is_listed[slowest_first]]

    itemized, items = read_frame_items(source, totals, totals.process.file, indices[at].tolist())
    typical = typical_frame(totals)
    close_ups = _CLOSE_UPS_IF_LARGE if background.is_large else _CLOSE_UPS
    closest = [totals.span(each) for each in at[: min(close_ups, slowest)].tolist()]
    listed = ListedFrames(
        indices=indices[at].tolist(),
        starts_ns=(starts_ns[at] + shift_ns).tolist(),
        durations_ns=durations_ns[at].tolist(),
        threads=[totals.thread_name(each) for each in threads[at].tolist()],
        slowest=len(at) if len(at) == len(indices) else slowest,
        breakdowns=break_down(totals, at, itemized, items, typical),
        lines=list(_lines_of_each(background, totals.process, closest)),
    )
    study = FrameStudy(
        findings=study_frames(source, totals, budget_ns),
        process=totals.owner,
        indices=indices[drawn].tolist(),
        starts_ns=(starts_ns[drawn] + shift_ns).tolist(),
        durations_ns=durations_ns[drawn].tolist(),
        listed=listed,
        typical_ns=typical.ns if typical else None,
        ladder=ladder_of(durations_ns[slowest_first]),
    )
    file = totals.process.file
    windows = [
        Window(file, each.start_ns + totals.wall_shift_ns, each.duration_ns) for each in closest
    ]
    return study, windows


def _lines_of_each(
    background: Background, process: Process, frames: Sequence[FrameSpan]
) -> Iterator[list[SampledLine]]:
    """The main lines of the thread that marked each frame."""
    tids = {number: thread.tid for number, thread in process.threads.items()}
    spans = [
        (process, tids.get(each.thread, 0), each.start_ns, each.start_ns + each.duration_ns)
        for each in frames
    ]
    all_samples = samples_of_threads(background.stacks, spans)
    for at, frame in enumerate(frames):
        samples = all_samples.of_span(at)
        weights_ns = np.bincount(samples.state, samples.weight_ns).tolist()
        counts = np.bincount(samples.state, samples.count).tolist()
        states = {
            state: Sampled(round(ns), round(count))
            for state, ns, count in zip(samples.states, weights_ns, counts, strict=True)
        }
        # As in a waterfall, only the samples' shares are used.
        scale = frame.duration_ns / max(sum(weights_ns), 1)
        program = Program(state.stack for state in states)
        yield main_lines(states, samples, program, scale, frame.duration_ns)
