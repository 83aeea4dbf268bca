"""Says which frames --where, --since and --until choose. A frame is always taken whole."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.choice import Choice
from perfzone.analysis.choosing import chosen_rows
from perfzone.recording.directory import WHOLE_RECORDING, Source, ignore_progress
from perfzone.recording.frames import read_frame_starts
from perfzone.recording.process import Process
from perfzone.recording.rows import Rows


def chosen_frames(
    source: Source, processes: Sequence[Process], choice: Choice
) -> dict[Path, list[int]]:
    """By file, the frames that began in the choice's period, and in which some call ended that
    meets its conditions."""
    windows = choice.period.windows if choice.period else {}
    ends_ns = _ends_ns(source, Choice(choice.where)) if choice.where else None
    chosen = {}
    for process in processes:
        frames = np.array(read_frame_starts(source, process.file), np.uint64).reshape(-1, 3)
        indices, starts_ns, _threads = frames.T
        from_ns, to_ns = map(np.uint64, windows.get(process.boot, WHOLE_RECORDING))
        is_chosen = (starts_ns >= from_ns) & (starts_ns < to_ns)
        if ends_ns is not None:
            ended_in = np.searchsorted(starts_ns, ends_ns.get(process.file, []), "right") - 1
            is_chosen &= np.isin(np.arange(len(indices)), ended_in)
        chosen[process.file] = indices[is_chosen].tolist()
    return chosen


def _ends_ns(source: Source, choice: Choice) -> dict[Path, NDArray[np.uint64]]:
    """By file, when the chosen calls ended."""
    rows = Rows(source, None, ignore_progress)
    at = np.flatnonzero(chosen_rows(rows, choice) & (rows.column("duration_ns") >= 0))
    ends_ns = (rows.column("start_ns", at) + rows.column("duration_ns", at)).astype(np.uint64)
    numbers = rows.process_numbers(at)
    return {each.file: ends_ns[numbers == number] for number, each in enumerate(rows.processes)}
