"""Reads a recording as Arrow tables with one row for each call, in the order of their starts.

Each file is first surveyed, which gives the schema. The files' batches are then read in the order
in which they begin, through a sorter that lets out each row once no earlier one can come.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone.recording.call_columns import STATUSES as STATUSES
from perfzone.recording.call_columns import ProcessColumns, compact_schema, public_schema
from perfzone.recording.clocks import shifts_to_one_clock, wall_origin_ns
from perfzone.recording.directory import Progress, Source, ignore_progress, read_each
from perfzone.recording.names import COLLECTOR, COLLECTOR_ALIAS, rename_collector, zones_named
from perfzone.recording.parts import Part
from perfzone.recording.passes import PassMerger
from perfzone.recording.process import Process
from perfzone.recording.sorting import Sorter
from perfzone.recording.spool import Spool
from perfzone.recording.survey import LateRows, Plan, Survey, survey_file
from perfzone.recording.tables import regrouped
from perfzone.recording.tags import TagSchema

BATCH_ROWS = 65536  # keeps a batch's text within what a plain string column can hold
MOST_OPEN_FILES = 16
_MOST_SURVEYS_AT_ONCE = 4
_LEAST_BLOCKS, MOST_BLOCKS = 2, 8  # in a batch
_BLOCKS_IN_THE_SORTER = 32


@dataclass(frozen=True)
class Calls:
    table: pa.Table
    processes: list[Process]
    warnings: list[str]  # one for each file that could not be read


@dataclass(frozen=True)
class CallStream:
    """Calls that are read as they are asked for. They are the same each time."""

    schema: pa.Schema  # a compact one, as `call_columns` describes
    tables: Callable[[Progress], Iterator[pa.Table]]
    processes: list[Process]
    warnings: list[str]
    is_zone_found: bool  # Some call has the name that was asked for, whatever `only` leaves.

    def only(self, is_wanted: Callable[[pa.Table], NDArray[np.bool_]]) -> CallStream:
        def tables(progress: Progress) -> Iterator[pa.Table]:
            return (table.filter(is_wanted(table)) for table in self.tables(progress))

        return replace(self, tables=tables)

    def batches(self, progress: Progress = ignore_progress) -> pa.RecordBatchReader:
        """The rows as a user gets them."""
        schema = public_schema(self.schema)
        tables = regrouped(self.tables(progress), BATCH_ROWS)
        batches = (table.cast(schema).combine_chunks().to_batches()[0] for table in tables)
        return pa.RecordBatchReader.from_batches(schema, batches)

    def read_all(self, progress: Progress = ignore_progress) -> Calls:
        return Calls(self.batches(progress).read_all(), self.processes, self.warnings)


def read_calls(
    source: Source, name: str | None, progress: Progress = ignore_progress, gpu: bool | None = None
) -> Calls:
    """As `stream_calls`, but in one table."""
    return stream_calls(source, name, gpu=gpu).read_all(progress)


def stream_calls(
    source: Source, name: str | None, progress: Progress = ignore_progress, gpu: bool | None = None
) -> CallStream:
    """The calls of the zone `name`, or of all zones, with the events of later passes.

    With a name, `gpu` chooses between a GPU zone and a CPU zone that share it.
    """
    first = _stream_one_pass(source, name, progress, gpu)
    merger = PassMerger(first.schema, lambda: first.tables(ignore_progress))
    warnings = list(first.warnings)
    for later_source in source.later_passes():
        later = _stream_one_pass(later_source, name, ignore_progress, gpu)
        warnings += later.warnings
        # Calls are matched by their order, which is unknown once a size limit has removed some.
        if not any(process.snapshot for process in first.processes + later.processes):
            merger.add(later.schema, later.tables(ignore_progress))

    def tables(progress: Progress) -> Iterator[pa.Table]:
        return merger.merged(first.tables(progress))

    return replace(first, schema=merger.schema, tables=tables, warnings=warnings)


def _stream_one_pass(
    source: Source, name: str | None, progress: Progress, gpu: bool | None
) -> CallStream:
    source = replace(source)  # The copy keeps a temporary recording, even if that is then saved.
    surveys, warnings = _survey_all(source, name, progress, gpu)
    rename_collector([(survey.process, survey.collectors) for survey in surveys])
    processes = [survey.process for survey in surveys]
    tags = TagSchema(survey.tags for survey in surveys)
    multiplexed = {event for survey in surveys for event in survey.multiplexed}
    schema = compact_schema(processes, multiplexed, tags)
    shifts_ns = shifts_to_one_clock(processes, source.from_ns)
    origin_ns = wall_origin_ns(processes, source.from_ns)
    columns = [
        ProcessColumns(
            each.process, each.frames, number, shifts_ns[number], origin_ns, schema, tags
        )
        for number, each in enumerate(surveys)
    ]
    tables = functools.partial(_in_start_order, surveys, columns)
    stream = CallStream(schema, tables, processes, warnings, any(each.calls for each in surveys))
    if name not in (COLLECTOR, COLLECTOR_ALIAS):
        return stream
    # Either name has read the calls of both.
    found = {each.process.zone(zone).name for each in surveys for zone in each.collectors}
    stream = replace(stream, is_zone_found=name in found)
    return stream.only(lambda table: table["name"].cast(pa.string()).to_numpy() == name)


def _survey_all(
    source: Source, name: str | None, progress: Progress, gpu: bool | None
) -> tuple[list[Survey], list[str]]:
    # Processes that ran side by side each have a batch in the sorter, so theirs are smaller.
    share = _BLOCKS_IN_THE_SORTER // max(len(source.files()), 1)
    blocks = min(max(share, _LEAST_BLOCKS), MOST_BLOCKS)
    plan = Plan(source, None if name is None else zones_named({name}, gpu), blocks, Spool())
    turn = threading.Semaphore(_MOST_SURVEYS_AT_ONCE)

    def read(file: Path, file_progress: Progress) -> Survey:
        with turn:
            return survey_file(plan, file, file_progress)

    return read_each(source, read, progress)


class _Piece(NamedTuple):
    at_ns: int  # when its first call began
    process: int
    late: LateRows | None  # None stands for the process's next batch of timely rows.


def _in_start_order(
    surveys: list[Survey], columns: list[ProcessColumns], progress: Progress
) -> Iterator[pa.Table]:
    pieces = []
    for number, survey in enumerate(surveys):
        at_ns_of = columns[number].at_ns
        pieces += [_Piece(at_ns_of(timely.start_ns), number, None) for timely in survey.timely]
        pieces += [_Piece(at_ns_of(late.start_ns), number, late) for late in survey.late]
    pieces.sort(key=lambda piece: piece.at_ns)

    files = _OpenFiles(surveys)
    sorter = Sorter("at_ns", "depth", "call_id")
    for done, (at_ns, number, late) in enumerate(pieces):
        progress(done / len(pieces))
        yield from sorter.take_before((at_ns,))
        for part in [surveys[number].load(late)] if late else files.read(number):
            sorter.add(columns[number].table(part))
    yield from sorter.take_all()


class _OpenFiles:
    """The second readings of the processes' files, of which only so many are open at once."""

    def __init__(self, surveys: list[Survey]) -> None:
        self._surveys = surveys
        self._unread = [len(survey.timely) for survey in surveys]
        self._open: dict[int, Iterator[Part]] = {}

    def read(self, number: int) -> Iterator[Part]:
        """The process's next batch, or else all that are left if its file cannot stay open."""
        parts = self._open.pop(number, None) or self._surveys[number].read_timely()
        while self._unread[number]:
            self._unread[number] -= 1
            yield next(parts)
            if self._unread[number] and len(self._open) < MOST_OPEN_FILES:
                self._open[number] = parts
                return
