"""Holds very many runs of samples in bounded memory, and gives them back in order of time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.spool import Spool

Records = NDArray[np.void]  # Runs have the fields from_ns and span_ns.

RUNS_IN_A_CHUNK = 1 << 15
RUNS_IN_A_WINDOW = 1 << 17
LAST_NS = 2**62  # later than any sample; no sum of two earlier times overflows


class Chunk(NamedTuple):
    """Some runs that have been put aside, and the times of their first sample and their last."""

    from_ns: int
    to_ns: int
    load: Callable[[], Records]

    @staticmethod
    def of(runs: Records, spool: Spool) -> Chunk:
        """There must be some runs."""
        ends_ns = runs["from_ns"] + runs["span_ns"]
        return Chunk(int(runs["from_ns"].min()), int(ends_ns.max()), put_aside(runs, spool))


def put_aside(records: Records, spool: Spool) -> Callable[[], Records]:
    """What comes back is read-only."""
    load, dtype = spool.put(records.tobytes()), records.dtype
    return lambda: np.frombuffer(load(), dtype)


def join_records(parts: Sequence[Records | memoryview], dtype: np.dtype[np.void]) -> Records:
    """Like np.concatenate, which is slow for many small arrays of records."""
    return np.frombuffer(bytearray().join(part for part in parts), dtype)  # type: ignore[misc]


def in_order(runs: Records) -> Records:
    return runs.take(np.argsort(runs["from_ns"], kind="stable"))


class Window(NamedTuple):
    """A span of time, and in order, the runs that have a sample in it. Others may follow those."""

    from_ns: int
    to_ns: int
    runs: Records

    def beginning(self) -> Records:
        """The runs that begin in it."""
        first, end = np.searchsorted(self.runs["from_ns"], [self.from_ns, self.to_ns])
        return self.runs[first:end]


def windows(
    chunks: Sequence[Chunk],
    dtype: np.dtype[np.void],
    select: Callable[[Records], Records] = lambda runs: runs,
) -> Iterator[Window]:
    """Cuts all time into windows, of which there is just one unless the runs are very many.

    The chunks should be roughly in order, as a run is held until no later chunk has an earlier one.
    `select` may leave runs out, or cut them short.
    """
    earliest_ns = itertools.accumulate((chunk.from_ns for chunk in reversed(chunks)), min)
    held: list[Records] = []
    from_ns, new_runs = -LAST_NS, 0
    for chunk, to_ns in zip(chunks, reversed(list(earliest_ns)), strict=True):
        if new_runs >= RUNS_IN_A_WINDOW and to_ns > from_ns:
            runs = in_order(join_records(held, dtype))
            held = [runs[runs["from_ns"] + runs["span_ns"] >= to_ns]]
            yield Window(from_ns, to_ns, runs)
            from_ns, new_runs = to_ns, 0
        held.append(select(chunk.load()))
        new_runs += len(held[-1])
    yield Window(from_ns, 2 * LAST_NS - 1, in_order(join_records(held, dtype)))
