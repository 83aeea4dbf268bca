"""Reads a recording as an Arrow table with one row for each call."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.clocks import shifts_to_one_clock, wall_origin_ns
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.events import DUMMY_VALUE, Event
from perfzone.recording.frames import read_frame_starts
from perfzone.recording.names import (
    COLLECTOR,
    COLLECTOR_ALIAS,
    FIRST_COLUMNS,
    FIXED_COLUMNS,
    LAST_COLUMNS,
)
from perfzone.recording.parts import TIMES, Part, read_parts, tag_columns_of
from perfzone.recording.passes import merge_pass
from perfzone.recording.process import Process
from perfzone.recording.tags import text_column

STATUSES = dict(enumerate(("ok", "error", "cancelled", "unfinished")))
_BATCH_ROWS = 65536  # keeps a batch's text within what a plain string column can hold

# These keep the values from a damaged file, and scaled counts, within their columns' types.
_ID_MASK = 0x7FFFFFFF
_MAX_ESTIMATE = 2**62

# struct pz_table_launch in native/replay/table.h.
_LAUNCH = np.dtype([(field, "<i8") for field in ("row", "frame", "call", "error_ns")])

_TEXT = pa.string()
_INT32 = pa.int32()
_INT64 = pa.int64()
_FIXED_COLUMN_TYPES: dict[str, pa.DataType] = {
    **dict.fromkeys(FIXED_COLUMNS, _INT64),
    **dict.fromkeys(("name", "host", "thread", "task", "status", "error", "queue"), _TEXT),
    **dict.fromkeys(("rank", "depth", "cpu", "node"), _INT32),
    "automatic": pa.bool_(),
    "timestamp": pa.timestamp("ns", "UTC"),
}


@dataclass(frozen=True)
class Calls:
    table: pa.Table
    processes: list[Process]
    warnings: list[str]  # one for each file that could not be read


def read_calls(
    source: Source, name: str | None, progress: Progress = ignore_progress, gpu: bool | None = None
) -> Calls:
    """Read the calls of the zone `name`, or of all zones, with the events of later passes.

    With a name, `gpu` chooses between a GPU zone and a CPU zone that share it.
    """
    names = None if name is None else {name}
    parts, warnings = read_parts(source, names, progress, gpu)
    table = _build_table(source, parts)
    if name in (COLLECTOR, COLLECTOR_ALIAS):  # Either name has read the calls of both.
        table = table.filter(table["name"].to_numpy() == name)
    processes = [part.process for part in parts]
    for later_source in source.later_passes():
        later = read_calls(later_source, name, gpu=gpu)
        warnings = warnings + later.warnings
        # Calls are matched by their order, which is unknown once a size limit has removed some.
        if not any(process.snapshot for process in processes + later.processes):
            table = merge_pass(table, later.table)
    return Calls(table, processes, warnings)


def _build_table(source: Source, parts: list[Part]) -> pa.Table:
    """Join the calls of all processes into one table, sorted by start and then by depth."""
    tag_columns = tag_columns_of(parts)
    types = {
        **{name: _FIXED_COLUMN_TYPES[name] for name in FIRST_COLUMNS},
        **_event_types(parts),
        **{name: _public_type(column.type) for name, column in tag_columns.items()},
        **{name: _FIXED_COLUMN_TYPES[name] for name in LAST_COLUMNS},
    }
    schema = pa.schema(types)
    if not any(len(part.rows) for part in parts):
        return schema.empty_table()

    processes = [part.process for part in parts]
    shifts_ns = shifts_to_one_clock(processes, source.from_ns)
    table = pa.concat_tables(
        (_process_table(source, part, at, shifts_ns[at]) for at, part in enumerate(parts)),
        promote_options="default",
    )
    for name, column in tag_columns.items():
        table = table.append_column(name, column)
    starts = table["at_ns"].to_numpy()
    wall_ns = starts + wall_origin_ns(processes, source.from_ns) % 2**63
    # Without pandas, `to_pylist` refuses a time that is not a whole number of microseconds.
    table = table.append_column("timestamp", pa.array(wall_ns // 1000 * 1000))
    if np.any(starts[1:] < starts[:-1]):
        table = table.take(np.lexsort((table["depth"].to_numpy(), starts)))
    batches = [_cast_to_schema(batch, schema) for batch in table.to_batches(_BATCH_ROWS)]
    return pa.Table.from_batches(batches, schema)


def _event_types(parts: list[Part]) -> dict[str, pa.DataType]:
    """The events' columns. An event that was ever multiplexed also gets a `coverage.` column."""
    multiplexed = set()
    for part in parts:
        for event in part.process.events:
            if event.lost_slot and np.any(part.slot_values(event.lost_slot) > 0):
                multiplexed.add(event.name)

    types: dict[str, pa.DataType] = {}
    for part in parts:
        for event in part.process.events:
            types[event.name] = _INT64
            if event.name in multiplexed:
                types[f"coverage.{event.name}"] = pa.float64()
    return types


def _public_type(tag_type: pa.DataType) -> pa.DataType:
    return _TEXT if tag_type == pa.large_string() else tag_type


def _cast_to_schema(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Put the columns in the schema's order and types. One that the batch lacks is all null."""
    present = set(batch.schema.names)
    columns: list[pa.Array[Any]] = []
    for field in schema:
        if field.name in present:
            columns.append(batch[field.name].cast(field.type))
        else:
            columns.append(pa.nulls(len(batch), field.type))
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _nullable(values: NDArray[Any], offset: int = 0) -> pa.Array[Any]:
    """A column of `values + offset`, which is null where the value is negative (not measured)."""
    column: pa.Array[Any] = pa.array(values + offset, mask=values < 0)
    return column


def _lookup_column(
    numbers: NDArray[Any], look_up: Callable[[int], object], value_type: pa.DataType
) -> pa.Array[Any]:
    """A column of `look_up(number)`, called once per distinct number. A negative one gives null."""
    encoded = _nullable(numbers).dictionary_encode()
    values = pa.array([look_up(number.as_py()) for number in encoded.dictionary], value_type)
    if value_type == _TEXT:
        # Encoding again moves the nulls into the indices, as Arrow cannot concatenate
        # dictionaries that hold nulls.
        return values.dictionary_encode().take(encoded.indices)
    return values.take(encoded.indices)


def _process_table(source: Source, part: Part, process_number: int, shift_ns: int) -> pa.Table:
    """One process's calls, without their tags."""
    # A call's id is unique only in its process, so the process's number goes in the high bits.
    id_offset = process_number << _replay.CALL_ID_BITS
    columns = _call_columns(part, id_offset) | _origin_columns(source, part, id_offset)
    # The clocks of a damaged file can be further apart than 63 bits hold.
    shifted_ns = part.rows["start_ns"].view(np.uint64) + np.uint64(shift_ns % 2**64)
    columns["at_ns"] = pa.array(shifted_ns.view(np.int64))
    return pa.table(columns)


def _call_columns(part: Part, id_offset: int) -> dict[str, pa.Array[Any]]:
    process = part.process
    rows = part.rows
    tids = {index: thread.tid & _ID_MASK for index, thread in process.threads.items()}
    queue_names = {index: queue.name for index, queue in process.queues.items()}
    thread_names = {index: thread.name for index, thread in process.threads.items()} | queue_names
    zeros = np.zeros(len(rows), np.int8)

    def constant(value: object, value_type: pa.DataType) -> pa.Array[Any]:
        return _lookup_column(zeros, lambda _: value, value_type)

    if process.preempted_slot:
        preempted_ns = _nullable(part.slot_values(process.preempted_slot))
    else:
        preempted_ns = pa.nulls(len(rows), _INT64)

    columns = {
        "name": _lookup_column(rows["zone"], lambda zone: process.zone(zone).name, _TEXT),
        "automatic": _lookup_column(
            rows["zone"], lambda zone: process.zone(zone).automatic, pa.bool_()
        ),
        "host": constant(process.host, _TEXT),
        "pid": constant(process.pid & _ID_MASK, _INT64),
        "rank": constant(process.rank, _INT32),
        "tid": _lookup_column(rows["thread"], tids.get, _INT64),
        "thread": _lookup_column(rows["thread"], thread_names.get, _TEXT),
        "task": _task_names(part).take(_nullable(rows["task"])),
        "queue": _lookup_column(rows["thread"], queue_names.get, _TEXT),
        "status": _lookup_column(rows["status"], STATUSES.get, _TEXT),
        "error": _lookup_column(rows["exception"], process.strings.get, _TEXT),
        "start_ns": pa.array(rows["start_ns"]),
        **{name: _nullable(rows[name], id_offset) for name in ("call_id", "parent_id")},
        **{name: _nullable(rows[name]) for name in ("depth", "cpu", "node", *TIMES)},
        "preempted_ns": preempted_ns,
    }
    for event in process.events:
        columns.update(_event_columns(part, event))
    return columns


def _task_names(part: Part) -> pa.Array[Any]:
    """The name of each task, which is null for a job or a greenlet."""
    names = text_column(part.tasks["name"], part.raw)
    has_no_name = pc.equal(names, pa.scalar("", names.type))
    named: pa.Array[Any] = pc.if_else(has_no_name, pa.scalar(None, names.type), names)
    return named


def _origin_columns(source: Source, part: Part, id_offset: int) -> dict[str, pa.Array[Any]]:
    """The columns that say which frame each call belongs to, and which call spawned it.

    A call on the CPU has the frame that it ended in, and the call that spawned its task. A GPU zone
    has the frame and the call in which it was launched.
    """
    spawners = part.spawner_ids()
    frames = _frames_ended_in(source, part)
    start_errors_ns = np.full(len(part.rows), -1)

    launches = np.frombuffer(part.raw["launches"], _LAUNCH)
    frames[launches["row"]] = launches["frame"]
    spawners[launches["row"]] = launches["call"]
    start_errors_ns[launches["row"]] = launches["error_ns"]
    return {
        "frame": _nullable(frames),
        "spawned_by": _nullable(spawners, id_offset),
        "start_error_ns": _nullable(start_errors_ns),
    }


def _frames_ended_in(source: Source, part: Part) -> NDArray[np.int64]:
    """The index of the frame in which each call ended, or -1 if that is unknown."""
    frames = np.array(read_frame_starts(source, part.process.file), np.int64).reshape(-1, 3)
    if not len(frames):
        return np.full(len(part.rows), -1)
    indices, starts_ns, _threads = frames.T
    durations_ns = part.rows["duration_ns"]
    # If the start of the next frame is missing, nothing says where this one ended.
    end_is_known = np.diff(indices, append=indices[-1] + 1) == 1
    # The leading -1 is for the calls that ended before the first frame began.
    frame_after_starts = np.append(-1, np.where(end_is_known, indices, -1))
    starts_passed = np.searchsorted(starts_ns, part.rows["start_ns"] + durations_ns, "right")
    return np.where(durations_ns < 0, -1, frame_after_starts[starts_passed])


def _event_columns(part: Part, event: Event) -> Iterator[tuple[str, pa.Array[Any]]]:
    """The column of an event's counts, and that of their coverage if it can be multiplexed.

    Coverage is the share of a call for which the event had a hardware counter. A count with partial
    coverage is scaled up to an estimate, and one with no coverage is null.
    """
    counts = part.slot_values(event.slot)
    if event.lost_slot:
        running_ns = part.slot_values(event.group)
        lost_ns = part.slot_values(event.lost_slot)
        coverage = np.divide(
            running_ns, running_ns + lost_ns, np.ones(len(counts)), where=lost_ns > 0
        )
        yield f"coverage.{event.name}", pa.array(coverage, mask=counts < 0)
        is_partial = (counts >= 0) & (coverage < 1)
        estimates = np.divide(counts, coverage, np.full(len(counts), -1.0), where=coverage > 0)
        counts = np.where(
            is_partial, np.rint(estimates.clip(-1, _MAX_ESTIMATE)).astype(np.int64), counts
        )
    yield event.name, _nullable(counts, offset=DUMMY_VALUE if event.is_dummy else 0)
