"""Finds the frames that were asked for: in the live history, or in one process's file."""

import os
from collections.abc import Iterator
from dataclasses import replace

from perfzone._base.units import MILLISECOND_NS, SECOND_NS, Dimension, parse_amount, parse_time
from perfzone.analysis.choice import EVERY_CALL, Choice, with_period
from perfzone.analysis.frames.findings import Findings, build_findings
from perfzone.analysis.notes import describe_dropped, describe_span
from perfzone.recording.clocks import shifts_to_wall_clock
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.frames import (
    FrameTotals,
    History,
    frame_limit,
    read_frame_starts,
    read_frames,
)
from perfzone.recording.process import Process, read_processes
from perfzone.recording.stack_files import has_stacks

_MAX_PIDS_LISTED = 8
_MIN_FRAMES_A_SECOND = 1e-9


def find_frames(
    source: Source,
    history: History | None = None,
    last: int | None = None,
    pid: int | None = None,
    progress: Progress = ignore_progress,
    choice: Choice = EVERY_CALL,
) -> FrameTotals:
    """The totals of one process's newest `last` frames, or of all its frames.

    `history` is used if this process owns it (a forked child does not) and no other pid is wanted,
    and if there is no choice.
    """
    max_frames = frame_limit(last)
    if history and history.pid == os.getpid() and pid in (None, history.pid) and not choice:
        return history.read(max_frames)

    processes, warnings = read_processes(source)
    indices = None
    if choice:
        # This is imported late because it loads NumPy and PyArrow.
        from perfzone.queries.chosen_frames import chosen_frames

        choice = with_period(choice, source)
        indices = chosen_frames(source, processes, choice)
        frame_counts = [len(indices[each.file]) for each in processes]
    else:
        frame_counts = [len(read_frame_starts(source, each.file)) for each in processes]
    process, other_pids = _choose_process(processes, frame_counts, pid)
    if process:
        wall_shift_ns = shifts_to_wall_clock(processes)[process.boot]
        totals = read_frames(
            source,
            process.file,
            wall_shift_ns,
            max_frames,
            indices[process.file] if indices else None,
            progress,
        )
    else:
        totals = FrameTotals.empty()
    return replace(
        totals,
        other_pids=other_pids,
        notes=tuple(_describe(choice, processes)),
        warnings=tuple(warnings),
    )


def study_frames(source: Source, totals: FrameTotals, budget_ns: int | None) -> Findings:
    """The findings, with what was behind the slowest frames unless these are the live history."""
    findings = build_findings(totals, budget_ns)
    if not findings.slowest or not totals.process:
        return findings
    # These are imported late because they load NumPy, which a program's own overlay does not need.
    if has_stacks(source):
        from perfzone.queries.frame_lines import with_frame_lines

        findings = with_frame_lines(findings, source, totals.process, totals)
    if source.machine_files():
        from perfzone.queries.frame_culprits import with_frame_culprits

        findings = with_frame_culprits(findings, source, totals.process, totals.slowest())
    return findings


def _describe(choice: Choice, processes: list[Process]) -> Iterator[str]:
    for condition in choice.where:
        yield f"Only the frames that have a call with {condition.text} are shown."
    if choice.period:
        yield describe_span(choice.period.span)
        if dropped := describe_dropped(processes, choice.period.span):
            yield f"Frames are missing, as {dropped}."


def _choose_process(
    processes: list[Process], frame_counts: list[int], pid: int | None
) -> tuple[Process | None, tuple[int, ...]]:
    """Chooses the process with that pid, or else the one with most frames.

    Also returns the pids of the other processes that have frames.
    """
    eligible = [at for at, process in enumerate(processes) if pid in (None, process.pid)]
    if not eligible:
        if pid is None:
            return None, ()
        pids = ", ".join(str(process.pid) for process in processes[:_MAX_PIDS_LISTED])
        raise ValueError(f"no process of the recording has the pid {pid}; it has {pids or 'none'}")
    chosen = max(eligible, key=frame_counts.__getitem__)
    other_pids = tuple(
        process.pid for at, process in enumerate(processes) if frame_counts[at] and at != chosen
    )
    return processes[chosen], other_pids


def parse_budget(budget: float | str | None) -> int | None:
    """The nanoseconds that a frame may take, from a time or a rate. A bare number is in ms."""
    if budget is None:
        return None
    rate = parse_amount(str(budget), Dimension.RATE)
    if rate and rate.value >= _MIN_FRAMES_A_SECOND:
        budget_ns: int | None = round(SECOND_NS / rate.value)
    else:
        budget_ns = parse_time(str(budget), MILLISECOND_NS)
    if not budget_ns:
        raise ValueError(
            f"{budget!r} is not a budget; give a time or a rate, as in 16.6ms or 60fps"
        )
    return budget_ns
