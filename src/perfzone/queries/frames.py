"""Finds the frames that were asked for: in the live history, or in one process's file."""

import os
from dataclasses import replace

from perfzone._base.text import parse_time
from perfzone.recording.directory import END_OF_TIME, Progress, Source, ignore_progress
from perfzone.recording.frames import FrameTotals, History, read_frame_starts, read_frames
from perfzone.recording.process import GpuLosses, Process, read_processes


def find_frames(
    source: Source,
    history: History | None = None,
    last: int | None = None,
    pid: int | None = None,
    progress: Progress = ignore_progress,
) -> FrameTotals:
    if last is not None and (not isinstance(last, int) or last < 1):
        raise ValueError(f"last is a number of frames, from 1; got {last!r}")
    most = min(last or END_OF_TIME, 2**62)
    if history and history.pid == os.getpid() and pid in (None, history.pid):
        return history.read(most)

    processes, warnings = read_processes(source)
    process, others = choose_process(source, processes, pid)
    totals = (
        read_frames(source, process.file, most, progress)
        if process
        else FrameTotals((b"", b"", b"", 0, False), {}, {}, (), GpuLosses())
    )
    return replace(totals, others=others, warnings=tuple(warnings))


def choose_process(
    source: Source, processes: list[Process], pid: int | None
) -> tuple[Process | None, tuple[int, ...]]:
    """The one with that pid, or else with most frames; and the pids of the others that have any."""
    counts = [len(read_frame_starts(source, process.file)) for process in processes]
    eligible = [at for at, process in enumerate(processes) if pid in (None, process.pid)]
    if not eligible and pid is not None:
        pids = ", ".join(str(process.pid) for process in processes[:8])
        raise ValueError(f"no process of the recording has the pid {pid}; it has {pids or 'none'}")
    chosen = max(eligible, key=counts.__getitem__, default=None)
    others = (process.pid for at, process in enumerate(processes) if counts[at] and at != chosen)
    return None if chosen is None else processes[chosen], tuple(others)


def parse_budget(budget: float | str | None) -> int | None:
    if budget is None:
        return None
    text = str(budget).lower().strip()
    rate = text.removesuffix("fps").removesuffix("hz")
    ns = parse_time(rate, "ms" if rate == text else "s")
    if not ns:
        raise ValueError(
            f"{budget!r} is not a budget; give a time or a rate, as in 16.6ms or 60fps"
        )
    return ns if rate == text else round(1e18 / ns)
