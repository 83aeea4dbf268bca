"""A recording as a table with one row for each call."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.events import DUMMY_VALUE, Event
from perfzone.recording.frames import read_frame_starts
from perfzone.recording.names import FIRST_COLUMNS, LAST_COLUMNS
from perfzone.recording.parts import TIMES, Part, read_parts, tag_columns_of
from perfzone.recording.passes import merge_pass
from perfzone.recording.process import Process
from perfzone.recording.tags import texts

_STATUSES = ("ok", "error", "cancelled", "unfinished")
_BATCH_ROWS = 65536  # keeps a batch's text within what a plain string column can hold

# struct pz_table_task and struct pz_table_launch in native/replay/table.h.
_LAUNCH = np.dtype([(field, "<i8") for field in ("row", "frame", "call", "error_ns")])
_TASK = np.dtype([("spawner", "<i8"), ("name", "<u8")])

_TEXT, _INT32, _INT64 = pa.string(), pa.int32(), pa.int64()
_TYPES: dict[str, pa.DataType] = {
    **dict.fromkeys(FIRST_COLUMNS + LAST_COLUMNS, _INT64),
    **dict.fromkeys(("name", "host", "thread", "task", "status", "error", "queue"), _TEXT),
    **dict.fromkeys(("rank", "depth", "cpu", "node"), _INT32),
    "automatic": pa.bool_(),
}


@dataclass(frozen=True)
class Calls:
    table: pa.Table
    processes: list[Process]
    warnings: list[str]


def read_calls(
    source: Source, name: str | None, progress: Progress = ignore_progress, gpu: bool | None = None
) -> Calls:
    parts, warnings = read_parts(source, None if name is None else {name}, progress, gpu)
    table, processes = _join(source, parts), [part.process for part in parts]
    for later in (read_calls(other, name, gpu=gpu) for other in source.later_passes()):
        if not any(process.snapshot for process in processes + later.processes):
            table = merge_pass(table, later.table)
    return Calls(table, processes, warnings)


def _join(source: Source, parts: list[Part]) -> pa.Table:
    tag_columns = tag_columns_of(parts)
    types = {
        **{name: _TYPES[name] for name in FIRST_COLUMNS},
        **_event_types(parts),
        **{name: _plain(column.type) for name, column in tag_columns.items()},
        **{name: _TYPES[name] for name in LAST_COLUMNS},
    }
    schema = pa.schema(types)
    if not any(len(part.rows) for part in parts):
        return schema.empty_table()

    table = pa.concat_tables(
        (
            pa.table(_columns(part, number) | _placement(source, part, number))
            for number, part in enumerate(parts)
        ),
        promote_options="default",
    )
    for name, column in tag_columns.items():
        table = table.append_column(name, column)
    starts = table["start_ns"].to_numpy()
    if np.any(starts[1:] < starts[:-1]):
        table = table.take(np.lexsort((table["depth"].to_numpy(), starts)))
    return pa.Table.from_batches(
        [_conform(batch, schema) for batch in table.to_batches(_BATCH_ROWS)], schema
    )


def _event_types(parts: list[Part]) -> dict[str, pa.DataType]:
    events = [(part.rows, event) for part in parts for event in part.process.events]
    multiplexed = {
        event.name
        for rows, event in events
        if event.lost_slot and np.any(rows[f"event{event.lost_slot}"] > 0)
    }
    types: dict[str, pa.DataType] = {}
    for _, event in events:
        types[event.name] = _INT64
        if event.name in multiplexed:
            types[f"coverage.{event.name}"] = pa.float64()
    return types


def _plain(kind: pa.DataType) -> pa.DataType:
    return _TEXT if kind == pa.large_string() else kind


def _conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    present = set(batch.schema.names)
    columns = [
        batch[field.name].cast(field.type)
        if field.name in present
        else pa.nulls(len(batch), field.type)
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _measured(values: NDArray[Any], plus: int = 0) -> pa.Array[Any]:
    column: pa.Array[Any] = pa.array(values + plus, mask=values < 0)
    return column


def _looked_up(
    numbers: NDArray[Any], find: Callable[[int], object], kind: pa.DataType
) -> pa.Array[Any]:
    """A column of `find(number)`, which is asked once for each. A negative number is null."""
    encoded = _measured(numbers).dictionary_encode()
    values = pa.array([find(number.as_py()) for number in encoded.dictionary], kind)
    if kind == _TEXT:
        distinct = values.dictionary_encode()  # as Arrow cannot join dictionaries that hold nulls
        return distinct.take(encoded.indices)
    return values.take(encoded.indices)


def _columns(part: Part, number: int) -> dict[str, pa.Array[Any]]:
    process, rows = part.process, part.rows
    slot = process.preempted_slot
    first_id = number << _replay.CALL_ID_BITS
    tasks, task_of_row = np.frombuffer(part.raw["tasks"], _TASK), _measured(rows["task"])
    statuses, everywhere = dict(enumerate(_STATUSES)), np.zeros(len(rows), np.int8)
    tids = {index: thread.tid & 0x7FFFFFFF for index, thread in process.threads.items()}
    queues = {index: queue.name for index, queue in process.queues.items()}
    names = {index: thread.name for index, thread in process.threads.items()} | queues
    return {
        "name": _looked_up(rows["zone"], lambda zone: process.zone(zone).name, _TEXT),
        "automatic": _looked_up(
            rows["zone"], lambda zone: process.zone(zone).automatic, pa.bool_()
        ),
        "host": _looked_up(everywhere, lambda _: process.host, _TEXT),
        "pid": _looked_up(everywhere, lambda _: process.pid & 0x7FFFFFFF, _INT64),
        "rank": _looked_up(everywhere, lambda _: process.rank, _INT32),
        "tid": _looked_up(rows["thread"], tids.get, _INT64),
        "thread": _looked_up(rows["thread"], names.get, _TEXT),
        "task": texts(tasks["name"], part.raw).take(task_of_row),
        "queue": _looked_up(rows["thread"], queues.get, _TEXT),
        "status": _looked_up(rows["status"], statuses.get, _TEXT),
        "error": _looked_up(rows["exception"], process.strings.get, _TEXT),
        "start_ns": pa.array(rows["start_ns"]),
        **{name: _measured(rows[name], first_id) for name in ("call_id", "parent_id")},
        **{name: _measured(rows[name]) for name in ("depth", "cpu", "node", *TIMES)},
        "preempted_ns": _measured(rows[f"event{slot}"] if slot else everywhere - 1).cast(_INT64),
        **{name: column for event in process.events for name, column in _counts(rows, event)},
    }


def _placement(source: Source, part: Part, number: int) -> dict[str, pa.Array[Any]]:
    """A call has the frame it ended in, and its task's spawner. A GPU zone has its launch's."""
    rows, launches = part.rows, np.frombuffer(part.raw["launches"], _LAUNCH)
    spawners = np.append(np.frombuffer(part.raw["tasks"], _TASK)["spawner"], -1)[rows["task"]]
    frames, errors = _frames_ended_in(source, part), np.full(len(rows), -1)
    for column, field in ((frames, "frame"), (spawners, "call"), (errors, "error_ns")):
        column[launches["row"]] = launches[field]
    return {
        "frame": _measured(frames),
        "spawned_by": _measured(spawners, number << _replay.CALL_ID_BITS),
        "start_error_ns": _measured(errors),
    }


def _frames_ended_in(source: Source, part: Part) -> NDArray[np.int64]:
    starts = np.array(read_frame_starts(source, part.process.file), np.int64).reshape(-1, 3)
    if not len(starts):
        return np.full(len(part.rows), -1)
    indices, durations = starts[:, 0], part.rows["duration_ns"]
    known = np.where(np.diff(indices, append=indices[-1] + 1) == 1, indices, -1)
    found = np.searchsorted(starts[:, 1], part.rows["start_ns"] + durations, "right")
    return np.where(durations < 0, -1, np.append(-1, known)[found])


def _counts(rows: NDArray[np.void], event: Event) -> Iterator[tuple[str, pa.Array[Any]]]:
    """A call during which the event waited for the PMU has an estimate, or if it never ran null."""
    counts = rows[f"event{event.slot}"]
    if event.lost_slot:
        running_ns, lost_ns = (rows[f"event{event.group + at}"] for at in (0, 1))
        coverage = np.divide(
            running_ns, running_ns + lost_ns, np.ones(len(rows)), where=lost_ns > 0
        )
        yield f"coverage.{event.name}", pa.array(coverage, mask=counts < 0)
        partial = (counts >= 0) & (coverage < 1)
        estimates = np.divide(counts, coverage, np.full(len(rows), -1.0), where=coverage > 0)
        counts = np.where(partial, np.rint(estimates.clip(-1, 2**62)).astype(np.int64), counts)
    yield event.name, _measured(counts, DUMMY_VALUE * event.is_dummy)
