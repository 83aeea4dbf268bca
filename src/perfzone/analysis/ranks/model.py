"""The result of comparing a job's ranks, which `perfzone ranks` shows.

Imbalance is the usual measure of load imbalance: the maximum over the mean, minus 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from perfzone.analysis.lines.model import Line

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class ThreadId:
    name: str
    tid: int | None  # None if a size limit has forgotten it
    process_rank: int | None


@dataclass(frozen=True)
class Rank:
    """One rank of the job, or else a process or thread, which is given a number in its place."""

    rank: int
    host: str
    pid: int
    thread: ThreadId | None
    complete: bool  # whether it closed its file or is still running
    busy_ns: int | None  # its time in zones, less its waiting; None if it is not compared
    waiting_ns: int | None = None  # its time in the waits, if its group has any and it has too


@dataclass(frozen=True)
class ZoneSpread:
    """How a zone's total time varies between ranks. A rank that lacks it is in no figure."""

    name: str
    waiting: bool  # whether ranks wait for each other in it
    ranks: int  # how many ranks have it
    absent: tuple[int, ...]  # the ranks that do not
    calls: int
    min_ns: int
    mean_ns: float
    max_ns: int
    imbalance: float | None
    # The rank that spent most time in it or, if it is a wait, least. None if none stands out.
    straggler: int | None


@dataclass(frozen=True)
class GroupSpread:
    """Ranks that do the same work, and their zones."""

    ranks: tuple[Rank, ...]
    zones: tuple[ZoneSpread, ...]


@dataclass(frozen=True)
class Straggler:
    """The rank that holds up the others."""

    rank: int
    host: str
    late_ns: (
        float  # how much less it waits than the mean of the others or, with no waits, more busy
    )
    zone: str | None  # the zone that accounts for most of that, if one stands out
    # Where it spends more than the others: in each call of a zone, or else between two waits.
    lines: tuple[Line, ...] = ()
    lines_in: str | None = None  # that zone


@dataclass(frozen=True)
class FrameSpread:
    """How the busy time in one frame varies between ranks."""

    index: int
    ranks: int  # how many ranks have the frame
    mean_busy_ns: float
    max_busy_ns: int
    imbalance: float | None
    straggler: int | None  # the busiest rank, unless all are about as busy


class BusyFrames(NamedTuple):
    """One rank's busy time in each of its frames."""

    indices: "NDArray[np.int64]"
    busy_ns: "NDArray[np.int64]"


@dataclass(frozen=True)
class Imbalance:
    """Everything that is reported about a job's ranks."""

    of_threads: bool
    ranks: tuple[Rank, ...]
    missing: tuple[int, ...]  # the ranks that left no recording
    straggler: Straggler | None
    groups: tuple[GroupSpread, ...]  # with the straggler's first, and then the largest
    zones: tuple[ZoneSpread, ...]  # each once, over all the groups
    frames: tuple[FrameSpread, ...]
    busy_frames: Mapping[int, BusyFrames] = field(compare=False, repr=False)  # by rank
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def noun(self) -> str:
        return "thread" if self.of_threads else "rank"
