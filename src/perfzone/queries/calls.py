"""Reads the calls of the zone that a user named."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.analysis.choice import EVERY_CALL, Choice
from perfzone.analysis.naming import UnknownZoneError, find_zone
from perfzone.analysis.profile import build_profile
from perfzone.queries.narrowing import narrow
from perfzone.queries.old_calls import describe_old_rows, with_old_calls_for
from perfzone.recording import call_sets
from perfzone.recording.calls import CallStream, stream_calls
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.kept.old_calls import has_old_calls, sample_weights
from perfzone.recording.names import SAMPLE_WEIGHT
from perfzone.recording.process import Process
from perfzone.recording.summary import read_summary
from perfzone.recording.tables import integers


def stream_chosen_calls(
    source: Source, name: str | None, progress: Progress = ignore_progress, gpu: bool | None = None
) -> CallStream:
    """As `stream_calls`, but --where leaves the table all its columns, even if it leaves no row.

    That takes a row for every call, as --where has already.
    """
    chosen = source.chosen
    if not chosen or not chosen.where or source.excerpts is not None:
        return _with_weights(stream_calls(source, name, progress, gpu), source)
    calls = stream_calls(replace(source, chosen=None), name, progress, gpu)

    def is_chosen(table: pa.Table) -> NDArray[np.bool_]:
        found = np.zeros(len(table), bool)
        for process, at, ids in _by_process(table, calls.processes):
            found[at] = call_sets.contains(chosen.ids.get(process.file, b""), ids)
        return found

    return _with_weights(calls.only(is_chosen), source)


def _by_process(
    table: pa.Table, processes: Sequence[Process]
) -> Iterator[tuple[Process, NDArray[np.intp], NDArray[np.int64]]]:
    """Each process's rows, and their ids as its own file has them."""
    numbers, ids = np.divmod(integers(table["call_id"]), 1 << _replay.CALL_ID_BITS)
    for number in np.unique(numbers[(numbers >= 0) & (numbers < len(processes))]):
        at = np.flatnonzero(numbers == number)
        yield processes[number], at, ids[at]


def _with_weights(calls: CallStream, source: Source) -> CallStream:
    """Adds a last column if some of the calls may be from a history's sample."""
    if not has_old_calls(source):
        return calls
    field = pa.field(SAMPLE_WEIGHT, pa.float64())

    def with_weights(table: pa.Table) -> pa.Table:
        weights, starts_ns = np.ones(len(table)), integers(table["start_ns"])
        for process, at, ids in _by_process(table, calls.processes):
            weights[at] = sample_weights(source, process, ids, starts_ns[at])
        return table.append_column(field, pa.array(weights))

    def tables(progress: Progress) -> Iterator[pa.Table]:
        return map(with_weights, calls.tables(progress))

    return replace(calls, schema=calls.schema.append(field), tables=tables)


def stream_named_calls(
    source: Source, name: str | None, choice: Choice = EVERY_CALL
) -> tuple[CallStream, str | None]:
    """The calls, and if the name is not that of a recorded zone, words that say so.

    A full name that a CPU zone and a GPU zone share gives the calls of both. A short name that fits
    several zones raises ValueError.
    """

    source = with_old_calls_for(source, choice)

    def read(zone: str | None, gpu: bool | None = None) -> CallStream:
        narrowed = narrow(source, choice, zone=zone, is_for_listing=True)
        calls = stream_chosen_calls(narrowed, zone, gpu=gpu)
        chosen = narrowed.chosen
        span = chosen.span if chosen else None
        lack = describe_old_rows(source, span) or (chosen.dropped if chosen and span else None)
        return replace(calls, warnings=[*calls.warnings, lack]) if lack else calls

    calls = read(name)
    if name is None or calls.is_zone_found:
        return calls, None
    # Only a name that is not a full one needs the list of zones, which takes another reading.
    try:
        zone = find_zone(name, build_profile(read_summary(source, by_thread=False)).flat)
    except UnknownZoneError as error:
        return calls, str(error)
    return read(zone.name, zone.gpu), None
