"""Finds what had the CPU for which the slowest frames waited."""

from dataclasses import replace

import numpy as np

from perfzone._base.text import approx_duration
from perfzone._base.units import MILLISECOND_NS
from perfzone.analysis.frames.findings import Findings, SlowFrame
from perfzone.analysis.withheld.calls import waits_of
from perfzone.analysis.withheld.cpu import find_cpu_culprit
from perfzone.analysis.withheld.wording import with_evidence
from perfzone.queries.machines import read_notes
from perfzone.recording.close_ups import CLOSE_UP, find_calls
from perfzone.recording.directory import Source
from perfzone.recording.frames import FrameSpan
from perfzone.recording.picked import PickedRows
from perfzone.recording.process import Process
from perfzone.recording.rows import Positions, Rows

_LEAST_SHARE_OF_EXTRA = 0.3  # A frame that waited for less of its extra time has another cause.
_MOST_CALLS = 100
_MOST_CALLS_READ = 20_000  # of each frame


def with_frame_culprits(
    findings: Findings, source: Source, process: Process, slowest: list[FrameSpan]
) -> Findings:
    """A frame's wait is that of the calls that lie within it, on the thread that marked it."""
    machines = read_notes(source, [process])
    spans = {frame.number: frame for frame in slowest}
    rows = _longest_calls_in(source, process, slowest)

    def blamed(frame: SlowFrame) -> SlowFrame:
        at = _outermost_within(rows, spans[frame.index])
        lost_ns = rows.preempted_ns(at).astype(float)
        if lost_ns.sum() < _LEAST_SHARE_OF_EXTRA * (frame.ms - frame.typical_ms) * MILLISECOND_NS:
            return frame
        most = np.argsort(lost_ns)[-_MOST_CALLS:]
        culprit = find_cpu_culprit(waits_of(machines, rows, at[most], lost_ns[most]))
        opening = f"It waited {approx_duration(lost_ns.sum())} for a CPU, at a time"
        return replace(frame, culprit=with_evidence(culprit, opening, "its", machines))

    return replace(findings, slowest=[*map(blamed, findings.slowest)])


def _longest_calls_in(source: Source, process: Process, frames: list[FrameSpan]) -> Rows:
    close_ups = np.zeros(len(frames), CLOSE_UP)
    close_ups["from_ns"] = [frame.start_ns for frame in frames]
    close_ups["to_ns"] = [frame.start_ns + frame.duration_ns for frame in frames]
    close_ups["most_others"], close_ups["wants_longest"] = _MOST_CALLS_READ, True
    _, calls = find_calls(source, process, close_ups, least_share=0)
    of_process = replace(source, excerpts={process.file: None}, team=None)
    return PickedRows(of_process, [process], {process.file: calls["id"]}, with_ancestors=False)


def _outermost_within(rows: Rows, frame: FrameSpan) -> Positions:
    starts_ns, durations_ns = rows.column("start_ns"), rows.column("duration_ns")
    is_within = (rows.column("thread") == frame.thread) & (durations_ns >= 0)
    is_within &= starts_ns >= frame.start_ns
    is_within &= starts_ns + durations_ns <= frame.start_ns + frame.duration_ns
    has_no_parent = rows.parents == np.arange(len(rows))
    return np.flatnonzero(is_within & (has_no_parent | ~is_within[rows.parents]))
