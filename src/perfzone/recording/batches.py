"""Reads one file's rows a few blocks at a time, in memory that does not grow with the file."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from perfzone import _replay
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.names import ZoneFilter
from perfzone.recording.parts import Part
from perfzone.recording.process import Process, describe

if TYPE_CHECKING:
    from perfzone._replay import RawProcess

BLOCKS_IN_A_BATCH = 16  # A block has at most about 4,000 calls.


class Batch(NamedTuple):
    """The calls that ended in some blocks, each with all of its own tags.

    Those that never ended are in the file's last batch, and those that the size limit kept are in
    the first. Either part may be empty.
    """

    within: Part  # They also began in those blocks, and are in that order.
    carried: Part  # They began in an earlier batch's blocks.


class FileBatches:
    """Can be iterated once, and raises what `_replay` does.

    A file that has not changed gives the same batches each time that it is read.
    """

    def __init__(
        self,
        source: Source,
        file: Path,
        wanted: ZoneFilter | None = None,
        progress: Progress = ignore_progress,
        blocks: int | None = None,
    ) -> None:
        """`blocks` is how many make a batch, if not the usual number."""
        self._file = file
        reading = source.reading(file, progress)
        self._replay = _replay.Batches(reading, wanted, blocks or BLOCKS_IN_A_BATCH)

    def __iter__(self) -> Iterator[Batch]:
        """The parts' process has its zones, strings and events, but not yet its threads."""
        process = self.process()
        for within, carried in self._replay:
            yield Batch(Part.of(process, within), Part.of(process, carried))

    def process(self) -> Process:
        """Its threads, its end and any damage are known only after the last batch."""
        return describe(self._file, self.raw_process())

    def raw_process(self) -> RawProcess:
        return self._replay.describe()
