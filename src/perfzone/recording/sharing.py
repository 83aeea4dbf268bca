"""Shares a recording's files out among this machine's cores, and among machines."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

_Result = TypeVar("_Result")
_Progress = Callable[[float], object]

_LEAST_BYTES_TO_SHARE = 8 << 20


class Team(Protocol):
    """As much of an mpi4py communicator as is needed."""

    rank: int
    size: int

    def bcast(self, value: Any) -> Any: ...
    def allgather(self, value: Any) -> list[Any]: ...


def read_in_parallel(
    files: list[Path],
    read: Callable[[Path, _Progress], _Result],
    progress: _Progress,
    team: Team | None,
) -> list[_Result]:
    """The results, in the files' order."""
    if not team:
        return _on_all_cores(files, read, progress)
    files = team.bcast(files)  # a growing directory may look different to each
    shares = team.allgather(_on_all_cores(files[team.rank :: team.size], read, progress))
    return [shares[at % team.size][at // team.size] for at in range(len(files))]


def _size(file: Path) -> int:
    try:
        return max(file.stat().st_size, 1)
    except OSError:
        return 1


def _on_all_cores(
    files: Sequence[Path], read: Callable[[Path, _Progress], _Result], progress: _Progress
) -> list[_Result]:
    """Replay runs without the GIL."""
    sizes, fractions = list(map(_size, files)), [0.0] * len(files)
    total, done, lock, is_abandoned = sum(sizes), 0.0, threading.Lock(), False

    def read_one(at: int) -> _Result:
        def file_progress(fraction: float) -> None:
            nonlocal done
            if is_abandoned:
                raise KeyboardInterrupt
            with lock:
                done += (fraction - fractions[at]) * sizes[at]
                fractions[at] = fraction
                progress(done / total)

        return read(files[at], file_progress)

    workers = min(len(files), len(os.sched_getaffinity(0)))
    if workers < 2 or total < _LEAST_BYTES_TO_SHARE:
        return list(map(read_one, range(len(files))))
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(workers, "perfzone reader")
    try:
        return list(pool.map(read_one, range(len(files))))
    finally:
        is_abandoned = True
        pool.shutdown(cancel_futures=True)
