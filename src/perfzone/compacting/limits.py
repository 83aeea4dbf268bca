"""The settings of a service's directory, and how its bound is shared out."""

from __future__ import annotations

from typing import NamedTuple

from perfzone.recording.contents import BLOCK_BYTES

MIB = 1 << 20
DEFAULT_TOTAL_BYTES = 1 << 30
LEAST_TOTAL_BYTES = MIB
FAILED_AND_SAID_WHY = 3  # an exit status of the compactor's

# However much room there is, the recent tier stays within these, so that it is quick to read.
MOST_RECENT_FILES = 2048
MOST_RECENT_SIZE = 8 << 30  # in bytes that are not compressed


class Limits(NamedTuple):
    total_bytes: int
    keep_ns: int | None = None
    tag: str | None = None  # by which the history has totals, if not the route
    ring_bytes: int | None = None  # --max-size, if it was given

    @property
    def process_bytes(self) -> int:
        """The size limit of each running process's files."""
        return self.ring_bytes or min(max(self.total_bytes // 32, MIB), 16 * MIB)

    @property
    def blocks_to_take(self) -> int:
        """So many are left to gather in a running process's file."""
        return min(max(self.process_bytes // BLOCK_BYTES // 16, 1), 16)

    @property
    def segment_bytes(self) -> int:
        return min(self.total_bytes // 64, 16 * MIB)

    @property
    def carried_bytes(self) -> int:
        """For the stack samples that wait in the index for their calls."""
        return self.segment_bytes // 2

    @property
    def notes_bytes(self) -> int:
        """For all the notes of machines. One file may have half."""
        return self.total_bytes // 16


class Usage(NamedTuple):
    """The bytes in the directory, but for the files of dead processes, which are about to go."""

    recent: int
    old: int  # the history and the kept calls
    live: int
    other: int  # the index, rosters, notes, drafts, directories, and whatever is not perfzone's
    processes: int  # that are running
    free: int  # on the disk

    @property
    def unmovable(self) -> int:
        return self.live + self.other


class Shares(NamedTuple):
    old_bytes: int
    recent_bytes: int  # Past this, the oldest recent segments are folded.
    full_bytes: int  # Past this, folding has fallen behind, and running processes are left alone.


def share_out(limits: Limits, usage: Usage) -> Shares:
    """An eighth is kept free, for segments that are being rewritten and processes that arrive."""
    total = limits.total_bytes
    spare = total - total // 8 - usage.unmovable
    # On a disk that is filling up, recent calls make way for the running processes' files.
    left = min(spare - usage.old, usage.recent + usage.free - total // 8)
    left = max(left, total // 32)
    growth = min(max(usage.processes * limits.process_bytes - usage.live, 0), total // 4)
    return Shares(
        old_bytes=min(max(spare - total // 16, total // 8), total // 2),
        recent_bytes=max(left - growth, min(left, total // 16)),
        full_bytes=left + total // 16,
    )


def needed_total(usage: Usage) -> int:
    """The least bound within which the shares can be had."""
    return usage.unmovable * 4 // 3


class Plan(NamedTuple):
    """What one fold is to do."""

    through: int  # the number of the last recent segment that goes into the history
    old_bytes: int
    is_hurried: bool = False  # Folding has fallen behind.
