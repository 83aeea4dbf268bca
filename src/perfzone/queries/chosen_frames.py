"""Says which frames --where, --since and --until choose. A frame is always taken whole."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from perfzone.analysis.choice import Choice
from perfzone.analysis.criteria import Chooser
from perfzone.recording.directory import WHOLE_RECORDING, Source
from perfzone.recording.frames import read_frame_starts
from perfzone.recording.process import Process
from perfzone.recording.streams import Batch, stream_values
from perfzone.recording.subjects import Scope, Subject


class _Frames:
    """One process's frames, and in which of them some of the calls that it takes have ended."""

    def __init__(self, source: Source, process: Process) -> None:
        self.process = process
        frames = np.array(read_frame_starts(source, process.file), np.uint64).reshape(-1, 3)
        self.indices, self.starts_ns, _threads = frames.T
        self.has_calls = np.zeros(len(frames), bool)

    def take(self, batch: Batch) -> None:
        ends_ns = (batch["start_ns"] + batch["duration_ns"]).astype(np.uint64)
        ended_in = np.searchsorted(self.starts_ns, ends_ns, "right") - 1
        self.has_calls[ended_in[ended_in >= 0]] = True


def chosen_frames(
    source: Source, processes: Sequence[Process], choice: Choice
) -> dict[Path, list[int]]:
    """By file, the frames that began in the choice's period, and in which some call ended that
    meets its conditions."""
    if choice.where:
        scope = Scope(Chooser(source).choose(Choice(choice.where)).all_ids())
        each_process = stream_values(
            source, processes, Subject(), lambda process: _Frames(source, process), scope=scope
        )
    else:
        each_process = (_Frames(source, process) for process in processes)
    windows = choice.period.windows if choice.period else {}
    chosen: dict[Path, list[int]] = {process.file: [] for process in processes}
    for frames in each_process:
        from_ns, to_ns = map(np.uint64, windows.get(frames.process.boot, WHOLE_RECORDING))
        is_chosen = (frames.starts_ns >= from_ns) & (frames.starts_ns < to_ns)
        if choice.where:
            is_chosen &= frames.has_calls
        chosen[frames.process.file] = frames.indices[is_chosen].tolist()
    return chosen
