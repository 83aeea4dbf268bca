"""Finds the frame in which each call ended, without holding all of a process's frames in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.directory import Source, ignore_progress
from perfzone.recording.spool import Spool

BLOCKS_IN_A_PIECE = 8  # A block has at most about 2,000 frames.


class FrameNumbers:
    """Is true if the file has any frame. Making one raises what `_replay` does."""

    def __init__(self, source: Source, file: Path, spool: Spool) -> None:
        # A piece has the index and the start of some frames, and then of the next piece's first.
        self._pieces: list[Callable[[], bytes]] = []
        self._first_starts_ns: list[int] = []
        last = np.empty((0, 2), np.int64)
        for frames in _read_pieces(source, file):
            if len(last):  # Only a damaged file has frames out of order.
                frames = np.concatenate([last, frames[np.all(frames > last, axis=1)]])
            if len(frames) > len(last):
                self._pieces.append(spool.put(frames.tobytes()))
                self._first_starts_ns.append(int(frames[0, 1]))
                last = frames[-1:]

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def at(self, times_ns: NDArray[np.int64]) -> NDArray[np.int64]:
        """The index of the frame that each time is in, or -1 if that is unknown."""
        found = np.full(len(times_ns), -1)
        numbers = np.searchsorted(self._first_starts_ns, times_ns, "right") - 1
        for number in np.flatnonzero(np.bincount(numbers + 1)[1:]):
            indices, starts_ns = np.frombuffer(self._pieces[number](), np.int64).reshape(-1, 2).T
            # If the start of the next frame is missing, nothing says where this one ended.
            known = np.where(np.diff(indices, append=indices[-1] + 1) == 1, indices, -1)
            is_in_piece = numbers == number
            found[is_in_piece] = known[starts_ns.searchsorted(times_ns[is_in_piece], "right") - 1]
        return found


def _read_pieces(source: Source, file: Path) -> Iterator[NDArray[np.int64]]:
    contents = source.folder_of(file).contents(file)
    reading = source.of_file(file).reading(file, ignore_progress)
    shared = [block for block in contents.blocks if block.is_shared]
    for first in range(0, len(shared), BLOCKS_IN_A_PIECE):
        piece = contents.with_blocks(shared[first : first + BLOCKS_IN_A_PIECE])
        _, starts = _replay.frame_starts((piece, *reading[1:]))
        yield np.frombuffer(starts, np.int64).reshape(-1, 3)[:, :2]
