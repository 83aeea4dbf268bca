"""The first of two passes over a file, for one who wants its rows in the order of their starts.

It finds what must be known before the first row: the tags' types, the threads' last names, and how
early each batch begins. Rows that come late, as a long call's does, are put aside. The rest are
read again in the second pass.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from perfzone._base.errors import RecordingError
from perfzone.recording.batches import FileBatches
from perfzone.recording.directory import Progress, Source, ignore_progress, read_with_retries
from perfzone.recording.frame_numbers import FrameNumbers
from perfzone.recording.given_cells import GivenCells
from perfzone.recording.names import COLLECTOR, COLLECTOR_ALIAS, ZoneFilter
from perfzone.recording.parts import Part
from perfzone.recording.process import Process
from perfzone.recording.spool import Spool
from perfzone.recording.tags import TagTypes

if TYPE_CHECKING:
    from perfzone._replay import RawProcess


class Plan(NamedTuple):
    """What to read of each file, and how."""

    source: Source
    wanted: ZoneFilter | None
    blocks: int  # in a batch
    spool: Spool

    def open(self, file: Path, progress: Progress = ignore_progress) -> FileBatches:
        return FileBatches(self.source, file, self.wanted, progress, self.blocks)


class LateRows(NamedTuple):
    start_ns: int  # the earliest
    load: Callable[[], bytes]


class TimelyRows(NamedTuple):
    """A batch's `within`. It begins no earlier than the one before."""

    start_ns: int
    batch: int
    rows: int


class Survey:
    """What the first pass found in one file."""

    def __init__(self, plan: Plan, batches: FileBatches) -> None:
        self._plan = plan
        self._given = GivenCells(plan.spool)
        self.late: list[LateRows] = []
        self.timely: list[TimelyRows] = []
        self.calls = 0
        self.tags = TagTypes()
        self.multiplexed: set[str] = set()  # the events that ever lost time
        self.collectors: set[int] = set()  # the zones that had calls, of those named as it is

        is_settled = _is_settled(batches.process())
        for number, (within, carried) in enumerate(batches):
            self._given.add(within)
            self._note(within, number if is_settled else None)
            self._note(carried, None)
        self.process = batches.process()
        self.frames = FrameNumbers(plan.source, self.process.file, plan.spool)
        if self._given:  # Which of those count, and with what types, shows only once they are in.
            self.tags = TagTypes()
            for part in self._all_parts():
                self.tags.add(part.process, part.raw, part.rows)

    def _note(self, part: Part, batch: int | None) -> None:
        """`batch` is the number by which the part can be read again, if it can."""
        process, rows = part.process, part.rows
        if not len(rows):
            return
        self.calls += len(rows)
        self.tags.add(process, part.raw, rows)
        for event in process.events:
            if event.lost_slot and np.any(part.slot_values(event.lost_slot) > 0):
                self.multiplexed.add(event.name)
        self.collectors.update(
            zone for zone in _collectors(process) - self.collectors if zone in rows["zone"]
        )

        start_ns = int(rows["start_ns"].min())
        if batch is not None and (not self.timely or start_ns >= self.timely[-1].start_ns):
            self.timely.append(TimelyRows(start_ns, batch, len(rows)))
        else:
            raw = {
                key: value if isinstance(value, int) else bytes(value)  # type: ignore[call-overload]
                for key, value in part.raw.items()
            }
            self.late.append(LateRows(start_ns, self._plan.spool.put(pickle.dumps(raw))))

    def load(self, late: LateRows) -> Part:
        return self._given.complete(Part.of(self.process, pickle.loads(late.load())))

    def read_timely(self) -> Iterator[Part]:
        """Reads the file again, and gives a part for each of `timely`. Raises RecordingError."""
        if not self.timely:
            return
        file = self.process.file
        try:
            batches = enumerate(self._plan.open(file))
            for expected in self.timely:
                found = (batch.within for number, batch in batches if number == expected.batch)
                part = next(found, None)
                if part is None or len(part.rows) != expected.rows:
                    raise ValueError("it has changed")
                yield self._given.complete(replace(part, process=self.process))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise RecordingError(f"cannot read {file} again: {cause}") from None

    def _all_parts(self) -> Iterator[Part]:
        yield from self.read_timely()
        yield from map(self.load, self.late)


def survey_file(plan: Plan, file: Path, progress: Progress) -> Survey:
    """Raises what `_replay` does."""

    def read() -> tuple[RawProcess, Survey]:
        batches = plan.open(file, progress)
        survey = Survey(plan, batches)
        return batches.raw_process(), survey

    return read_with_retries(read)[1]


def _is_settled(process: Process) -> bool:
    """Whether a second reading will find the same. A buffered file's writer may be on another
    host, and so seem to have ended."""
    return process.state == "closed" or (process.state == "ended" and not process.buffered)


def _collectors(process: Process) -> set[int]:
    names = COLLECTOR, COLLECTOR_ALIAS
    return {number for number, zone in process.zones.items() if zone.name in names}
