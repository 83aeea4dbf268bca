"""Reads a recording's files in parallel: on this machine's cores, and across MPI ranks."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

_Result = TypeVar("_Result")
_Progress = Callable[[float], object]

_MIN_BYTES_FOR_THREADS = 8 << 20

# Each file that is being read holds memory of its own. Replay gives further cores work by itself.
_MOST_FILES_AT_ONCE = 8


class Team(Protocol):
    """The part of an mpi4py communicator that is needed to share the files out."""

    rank: int
    size: int

    def bcast(self, value: Any) -> Any: ...
    def allgather(self, value: Any) -> list[Any]: ...


def read_in_parallel(
    files: list[Path],
    read: Callable[[Path, _Progress], _Result],
    size_of: Callable[[Path], int],
    progress: _Progress,
    team: Team | None,
) -> list[_Result]:
    """Call `read` on each file, and return the results in the files' order.

    The members of a team take the files round-robin, and each of them gets all the results.
    """
    if not team:
        return _read_on_all_cores(files, read, size_of, progress)
    # A directory that is still growing may look different to each member, so one list is used.
    files = team.bcast(files)
    own_files = files[team.rank :: team.size]
    results_by_rank = team.allgather(_read_on_all_cores(own_files, read, size_of, progress))
    return [results_by_rank[index % team.size][index // team.size] for index in range(len(files))]


def _read_on_all_cores(
    files: Sequence[Path],
    read: Callable[[Path, _Progress], _Result],
    size_of: Callable[[Path], int],
    progress: _Progress,
) -> list[_Result]:
    """Threads are enough, because replay runs without the GIL."""
    # Each is at least 1, as it is the weight of its file in the overall progress.
    sizes = [max(size_of(file), 1) for file in files]
    total_bytes = sum(sizes)
    fractions_done = [0.0] * len(files)
    bytes_done = 0.0
    progress_lock = threading.Lock()
    is_cancelled = False

    def read_one(index: int) -> _Result:
        def file_progress(fraction: float) -> None:
            nonlocal bytes_done
            if is_cancelled:  # raising from this callback is what stops a replay
                raise KeyboardInterrupt
            with progress_lock:
                bytes_done += (fraction - fractions_done[index]) * sizes[index]
                fractions_done[index] = fraction
                progress(bytes_done / total_bytes)

        return read(files[index], file_progress)

    workers = min(len(files), len(os.sched_getaffinity(0)), _MOST_FILES_AT_ONCE)
    if workers < 2 or total_bytes < _MIN_BYTES_FOR_THREADS:
        return [read_one(index) for index in range(len(files))]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(workers, "perfzone reader")
    try:
        return list(pool.map(read_one, range(len(files))))
    finally:
        is_cancelled = True
        pool.shutdown(cancel_futures=True)
