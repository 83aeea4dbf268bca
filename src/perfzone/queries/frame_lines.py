"""Names the lines behind the slowest frames, from the samples of the thread that marks frames."""

from dataclasses import replace

import numpy as np

from perfzone.analysis.frames.findings import Findings
from perfzone.analysis.lines.contrast import contrast
from perfzone.analysis.stats.subsamples import stratified_sample
from perfzone.recording.directory import Source
from perfzone.recording.frames import TYPICAL, FrameSpan, FrameTotals
from perfzone.recording.process import Process
from perfzone.recording.sampled_spans import samples_of_threads
from perfzone.recording.stacks import read_stacks

_MOST_TYPICAL_FRAMES = 2000
# These frames are chosen for being the slowest, so they are the ones that a hiccup of the machine
# has hit. A line needs more samples here than it would in many calls.
_FEWEST_SAMPLES = 8


def with_frame_lines(
    findings: Findings, source: Source, process: Process, totals: FrameTotals
) -> Findings:
    """Each slow frame is set against the typical ones by itself, as each may have its own cause."""
    stacks, warnings = read_stacks(source, only={(process.host, process.pid)})
    is_known = np.isin(totals.column("thread"), list(process.threads))

    def span_of(frame: FrameSpan) -> tuple[Process, int, int, int]:
        tid = process.threads[frame.thread].tid
        return process, tid, frame.start_ns, frame.start_ns + frame.duration_ns

    typical = np.flatnonzero(is_known & (np.asarray(totals.column("slow_rank")) == TYPICAL))
    typical = typical[stratified_sample(len(typical), _MOST_TYPICAL_FRAMES)]
    typical_spans = [span_of(totals.span(at)) for at in typical.tolist()]
    slow_spans = {
        frame.number: span_of(frame)
        for frame in totals.slowest()
        if frame.thread in process.threads
    }
    is_slow = np.arange(1 + len(typical_spans)) == 0

    slowest, notes = [], []
    for frame in findings.slowest:
        if frame.index not in slow_spans:
            slowest.append(frame)
            continue
        sampled = samples_of_threads(stacks, [slow_spans[frame.index], *typical_spans])
        found = contrast(sampled, is_slow)
        lines = tuple(line for line in found.lines if line.samples >= _FEWEST_SAMPLES)
        slowest.append(replace(frame, lines=lines))
        matters = frame is findings.slowest[0] and (not findings.budget or findings.budget.over)
        if matters and not lines and (found.shortage or found.lines):
            notes.append(
                f"Frame {frame.index} has too few stack samples to tell which line grew. "
                "A higher rate, with --stacks HZ, gives more."
            )
    return replace(
        findings,
        slowest=slowest,
        notes=[*findings.notes, *notes],
        warnings=[*findings.warnings, *warnings],
    )
