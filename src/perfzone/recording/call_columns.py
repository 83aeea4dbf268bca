"""Turns one process's rows into the columns of the table of calls.

These tables are *compact*: their fixed columns of text are dictionary-encoded. That makes them
cheaper to sort and to write, and `public_schema` says what a user gets.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.events import DUMMY_VALUE, Event
from perfzone.recording.frame_numbers import FrameNumbers
from perfzone.recording.names import FIRST_COLUMNS, FIXED_COLUMNS, LAST_COLUMNS
from perfzone.recording.parts import TIMES, Part
from perfzone.recording.process import Process
from perfzone.recording.tags import TagSchema, text_column

STATUSES = dict(enumerate(("ok", "error", "cancelled", "unfinished")))

# These keep the values from a damaged file, and scaled counts, within their columns' types.
_ID_MASK = 0x7FFFFFFF
_MAX_ESTIMATE = 2**62

_LEAST_SHARED_ROWS, _MOST_SHARED_COLUMNS = 2048, 32

# struct pz_table_launch in native/replay/table.h.
_LAUNCH = np.dtype([(field, "<i8") for field in ("row", "frame", "call", "error_ns")])

_TEXT = pa.dictionary(pa.int32(), pa.string())
_INT32 = pa.int32()
_INT64 = pa.int64()
_FIXED_COLUMN_TYPES: dict[str, pa.DataType] = {
    **dict.fromkeys(FIXED_COLUMNS, _INT64),
    **dict.fromkeys(("name", "host", "thread", "status", "error", "queue"), _TEXT),
    **dict.fromkeys(("rank", "depth", "cpu", "node"), _INT32),
    "task": pa.string(),  # There can be a name for every few calls.
    "automatic": pa.bool_(),
    "timestamp": pa.timestamp("ns", "UTC"),
}

_Fields = Mapping[str, NDArray[Any]]


def compact_schema(processes: list[Process], multiplexed: set[str], tags: TagSchema) -> pa.Schema:
    """An event that was ever multiplexed also gets a `coverage.` column."""
    types = {name: _FIXED_COLUMN_TYPES[name] for name in FIRST_COLUMNS}
    for process in processes:
        for event in process.events:
            types[event.name] = _INT64
            if event.name in multiplexed:
                types[f"coverage.{event.name}"] = pa.float64()
    for name, tag_type in tags.types.items():
        types[name] = pa.string() if tag_type == pa.large_string() else tag_type
    types |= {name: _FIXED_COLUMN_TYPES[name] for name in LAST_COLUMNS}
    return pa.schema(types)


def public_schema(compact: pa.Schema) -> pa.Schema:
    return pa.schema(
        {field.name: pa.string() if field.type == _TEXT else field.type for field in compact}
    )


class ProcessColumns:
    """Makes a compact table of any part of one process."""

    def __init__(
        self,
        process: Process,
        frames: FrameNumbers,
        number: int,
        shift_ns: int,
        wall_origin_ns: int,
        schema: pa.Schema,
        tags: TagSchema,
    ) -> None:
        self._process = process
        self._frames = frames
        # A call's id is unique only in its process, so the process's number goes in the high bits.
        self._id_offset = number << _replay.CALL_ID_BITS
        # The clocks of a damaged file can be further apart than 63 bits hold.
        self._shift_ns = np.uint64(shift_ns % 2**64).view(np.int64)
        self._wall_origin_ns = wall_origin_ns % 2**63
        self._schema = schema
        self._tags = tags

    def at_ns(self, start_ns: int) -> int:
        return int(np.add(start_ns, self._shift_ns))

    def table(self, part: Part) -> pa.Table:
        fields = _split_fields(part)
        columns = {
            **self._named_columns(part, fields),
            **self._measured_columns(fields),
            **self._origin_columns(part, fields),
            **self._tags.columns(self._process, part.raw, part.rows),
        }
        arrays = []
        for name, value_type in zip(self._schema.names, self._schema.types, strict=True):
            column = columns.get(name)
            if column is None:
                column = _constant(None, value_type, len(part.rows))
            arrays.append(column if column.type == value_type else column.cast(value_type))
        return pa.Table.from_arrays(arrays, schema=self._schema)

    def _named_columns(self, part: Part, fields: _Fields) -> dict[str, pa.Array[Any]]:
        process = self._process
        rows = len(part.rows)

        def tid(number: int) -> int | None:
            thread = process.threads.get(number)
            return thread.tid & _ID_MASK if thread else None

        def thread_name(number: int) -> str | None:
            owner = process.queues.get(number) or process.threads.get(number)
            return owner.name if owner else None

        def queue_name(number: int) -> str | None:
            return process.queues[number].name if number in process.queues else None

        by_zone, by_thread = _Lookup(fields["zone"]), _Lookup(fields["thread"])
        columns = {
            "name": by_zone.column(lambda zone: process.zone(zone).name, _TEXT),
            "automatic": by_zone.column(lambda zone: process.zone(zone).automatic, pa.bool_()),
            "host": _constant(process.host, _TEXT, rows),
            "pid": _constant(process.pid & _ID_MASK, _INT64, rows),
            "rank": _constant(process.rank, _INT32, rows),
            "tid": by_thread.column(tid, _INT64),
            "thread": by_thread.column(thread_name, _TEXT),
            "queue": by_thread.column(queue_name, _TEXT),
            "status": _Lookup(fields["status"]).column(STATUSES.get, _TEXT),
            "error": _Lookup(fields["exception"]).column(process.strings.get, _TEXT),
        }
        if len(part.tasks):
            columns["task"] = _task_names(part).take(_nullable(fields["task"]))
        return columns

    def _measured_columns(self, fields: _Fields) -> dict[str, pa.Array[Any]]:
        process = self._process
        at_ns = fields["start_ns"] + self._shift_ns
        # Without pandas, `to_pylist` refuses a time that is not a whole number of microseconds.
        wall_ns = (at_ns + self._wall_origin_ns) // 1000 * 1000
        columns = {
            "start_ns": pa.array(np.ascontiguousarray(fields["start_ns"])),
            "at_ns": pa.array(at_ns),
            "timestamp": pa.array(wall_ns),
            **{name: _nullable(fields[name], self._id_offset) for name in ("call_id", "parent_id")},
            **{name: _nullable(fields[name]) for name in ("depth", "cpu", "node", *TIMES)},
        }
        if process.preempted_slot:
            columns["preempted_ns"] = _nullable(fields[f"event{process.preempted_slot}"])
        for event in process.events:
            columns.update(_event_columns(fields, event))
        return columns

    def _origin_columns(self, part: Part, fields: _Fields) -> dict[str, pa.Array[Any]]:
        """The columns that say which frame each call belongs to, and which call spawned it.

        A call on the CPU has the frame that it ended in, and the call that spawned its task. A GPU
        zone has the frame and the call in which it was launched.
        """
        launches = np.frombuffer(part.raw["launches"], _LAUNCH)
        if not len(launches) and not len(part.tasks) and not self._frames:
            return {}
        spawners = part.spawner_ids()
        frames = self._frames.at(fields["start_ns"] + fields["duration_ns"])
        frames[fields["duration_ns"] < 0] = -1
        start_errors_ns = np.full(len(part.rows), -1)
        frames[launches["row"]] = launches["frame"]
        spawners[launches["row"]] = launches["call"]
        start_errors_ns[launches["row"]] = launches["error_ns"]
        return {
            "frame": _nullable(frames),
            "spawned_by": _nullable(spawners, self._id_offset),
            "start_error_ns": _nullable(start_errors_ns),
        }


def _split_fields(part: Part) -> _Fields:
    """Each field by itself. One that has a single value is broadcast, and so takes no memory."""
    types = {name: part.rows.dtype[name] for name in part.rows.dtype.names or ()}
    columns = _replay.columns(part.raw["rows"], bytes(each.itemsize for each in types.values()))
    fields = {}
    for (name, dtype), column in zip(types.items(), columns, strict=True):
        stride = dtype.itemsize if len(column) > dtype.itemsize else 0
        fields[name] = np.ndarray(len(part.rows), dtype, column, strides=(stride,))
    return fields


def _is_broadcast(values: NDArray[Any]) -> bool:
    return values.strides == (0,)


def _constant(value: object, value_type: pa.DataType, rows: int) -> pa.Array[Any]:
    """A long one is a slice of one that is made for many batches."""
    if rows < _LEAST_SHARED_ROWS:
        return _repeated(value, value_type, rows)
    return _shared(value, value_type, 1 << rows.bit_length()).slice(0, rows)


def _repeated(value: object, value_type: pa.DataType, rows: int) -> pa.Array[Any]:
    column: pa.Array[Any]
    if value is not None and value_type == _TEXT:
        dictionary = pa.array([value], pa.string())
        column = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), dictionary, safe=False)
    else:
        column = pa.repeat(pa.scalar(value, value_type), rows)  # type: ignore[call-overload]
    return column


_shared = functools.lru_cache(maxsize=_MOST_SHARED_COLUMNS)(_repeated)


def _nullable(values: NDArray[Any], offset: int = 0) -> pa.Array[Any]:
    """A column of `values + offset`, which is null where the value is negative (not measured)."""
    value_type = _INT32 if values.dtype == np.int32 else _INT64
    if _is_broadcast(values):
        value = int((values[:1] + offset)[0]) if values[0] >= 0 else None
        return _constant(value, value_type, len(values))
    validity = None
    if values.min() < 0:
        if values.max() < 0:
            return _constant(None, value_type, len(values))
        validity = pa.py_buffer(np.packbits(values >= 0, bitorder="little").data)
    numbers = np.ascontiguousarray(values + offset if offset else values)
    buffers: list[Any] = [validity, pa.py_buffer(numbers.data)]
    return pa.Array.from_buffers(value_type, len(values), buffers)


class _Lookup:
    """Makes columns from some numbers, by looking up each distinct one. A negative one is null."""

    def __init__(self, numbers: NDArray[Any]) -> None:
        self._rows = len(numbers)
        self._places: pa.Array[Any] | None = None  # of each row's number among the distinct ones
        if _is_broadcast(numbers):
            self._distinct = [int(numbers[0])]
        else:
            encoded = pa.array(numbers).dictionary_encode()
            self._distinct, self._places = encoded.dictionary.to_pylist(), encoded.indices

    def column(self, look_up: Callable[[int], object], value_type: pa.DataType) -> pa.Array[Any]:
        values = [look_up(number) if number >= 0 else None for number in self._distinct]
        if self._places is None or len(set(values)) == 1:
            return _constant(values[0], value_type, self._rows)
        if value_type == _TEXT:
            # Encoding again moves the nulls into the indices, as Arrow cannot concatenate
            # dictionaries that hold nulls.
            return pa.array(values, pa.string()).dictionary_encode().take(self._places)
        return pa.array(values, value_type).take(self._places)


def _task_names(part: Part) -> pa.Array[Any]:
    """The name of each task, which is null for a job or a greenlet."""
    names = text_column(part.tasks["name"], part.raw)
    has_no_name = pc.equal(names, pa.scalar("", names.type))
    named: pa.Array[Any] = pc.if_else(has_no_name, pa.scalar(None, names.type), names)
    return named


def _event_columns(fields: _Fields, event: Event) -> Iterator[tuple[str, pa.Array[Any]]]:
    """The column of an event's counts, and that of their coverage if it can be multiplexed.

    Coverage is the share of a call for which the event had a hardware counter. A count with partial
    coverage is scaled up to an estimate, and one with no coverage is null.
    """
    counts = fields[f"event{event.slot}"]
    if event.lost_slot:
        running_ns = fields[f"event{event.group}"]
        lost_ns = fields[f"event{event.lost_slot}"]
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
