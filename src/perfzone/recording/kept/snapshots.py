"""Makes the records of a snapshot from a bundle's tables. docs/format.md describes them."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from perfzone.recording.inventory import DEFINE_PROPERTY
from perfzone.recording.kept.bundles import (
    CLOCKS,
    ROW_HALF_WORDS,
    ROW_WORDS,
    Bundle,
    Column,
    Mask,
    Table,
)
from perfzone.recording.sample_runs import expand_ranges

if TYPE_CHECKING:
    from perfzone._replay import RawThread

# These are those of native/format/format.h.
_SOURCES, _THREAD_NAME, _TASK, _KEPT_LEG = 65, 66, 73, 80
_SNAPSHOT, _THREAD, _OPEN, _ROW = 160, 162, 163, 164
_CHECKPOINT = 1
_VALUE_TYPE_SHIFT = 24
_OPEN_ID_WORD = 4
_DEFINITION_TEXT = 32  # its offset in the record
_UNTIL_NS = struct.Struct("<16xq")


def _head(kind: int, words: int, arg: int = 0) -> int:
    return kind | words << 8 | arg << 24


def _record(kind: int, arg: int, payload: bytes) -> bytes:
    payload += bytes(-len(payload) % 8)
    return _head(kind, 1 + len(payload) // 8, arg).to_bytes(8, "little") + payload


def value_record(kind: int, key: int, value_type: int, text: bytes = b"") -> bytes:
    """A number is added to its second word later."""
    arg = key | value_type << _VALUE_TYPE_SHIFT
    return _record(kind, arg, len(text).to_bytes(8, "little") + text)


def task_record(name: bytes, level: int) -> bytes:
    """The spawner is added to its second word later. Of its path, only the length is known."""
    padded = name + bytes(-len(name) % 8)
    return _record(_TASK, 1, struct.pack("<QII", 0, len(name), level) + padded + bytes(4 * level))


def thread_records(thread: RawThread) -> bytes:
    fields = struct.pack("<4Qq", thread["tid"], 0, 0, thread["exited"], thread["error_ns"])
    return (
        _record(_THREAD, thread["index"], fields)
        + _record(_THREAD_NAME, len(thread["name"]), thread["name"])
        + _record(_SOURCES, len(thread["sources"]), thread["sources"])
    )


def empty_checkpoint(until_ns: int) -> bytes:
    return _record(_SNAPSHOT, _CHECKPOINT, struct.pack("<5Q", 0, until_ns, 0, 0, 0))


def until_ns_of(snapshot: bytes) -> int:
    """The last time that it covers, or 0 if it is empty."""
    return int(_UNTIL_NS.unpack_from(snapshot)[0]) if snapshot else 0


def _word(record: bytes, number: int) -> int:
    return int.from_bytes(record[8 * number : 8 * number + 8], "little")


def _split(records: bytes) -> Iterator[bytes]:
    """They must all be long ones."""
    start = 0
    while start < len(records):
        end = start + 8 * max(int.from_bytes(records[start + 1 : start + 3], "little"), 1)
        yield records[start:end]
        start = end


def open_call_ids(snapshot: bytes) -> list[int]:
    return [_word(record, _OPEN_ID_WORD) for record in _split(snapshot) if record[0] == _OPEN]


def tid_in(thread: bytes) -> int:
    """Takes what `thread_records` made."""
    return _word(thread, 1) % 2**31


def text_in(value: bytes) -> bytes:
    """Takes what `value_record` made."""
    return value[16 : 16 + _word(value, 1)]


def without_properties(definitions: bytes, *keys: str) -> bytes:
    prefixes = tuple(f"{key}=".encode() for key in keys)
    return b"".join(
        record
        for record in _split(definitions)
        if not (record[0] == DEFINE_PROPERTY and record.startswith(prefixes, _DEFINITION_TEXT))
    )


class _Records(NamedTuple):
    """Each is a copy of some words of a pool, with a number added to its second word."""

    call: Column
    start: Column
    size: Column
    number: Column


def rows_by_process(bundle: Bundle, is_wanted: Mask, with_task_calls: bool) -> list[bytes]:
    """For each process, the threads and the rows of the wanted calls. A parent comes first."""
    calls = bundle["calls"]
    if not with_task_calls:
        is_wanted = is_wanted & (calls["is_task_call"] == 0)
        is_outermost = (calls["is_in_task_call"] != 0) & (calls["depth"] == 1)
        calls = calls | {
            "parent_id": np.where(is_outermost, -1, calls["parent_id"]),
            "depth": calls["depth"] - calls["is_in_task_call"],
        }
    pool, records = _all_records(bundle, calls)
    processes = bundle["units"]["process"][calls["unit"]]
    at = np.flatnonzero(is_wanted[records.call] & (records.size > 0))
    at = at[np.lexsort((records.call[at], processes[records.call[at]]))]
    call, start, size, number = (column[at] for column in records)
    words = pool[expand_ranges(start, start + size)[1]]
    offsets = np.append(0, np.cumsum(size))
    words[offsets[:-1] + 1] += number

    count = len(bundle["processes"]["name"])
    threads = [b""] * count
    pairs = np.unique(processes * len(bundle.blobs) + calls["thread_records"])
    for process, blob in (divmod(pair, len(bundle.blobs)) for pair in pairs.tolist()):
        threads[process] += bundle.blobs[blob]
    bounds = offsets[np.searchsorted(processes[call], np.arange(count + 1))].tolist()
    rows = (words[first:end].tobytes() for first, end in itertools.pairwise(bounds))
    return [first + second for first, second in zip(threads, rows, strict=True)]


def _all_records(bundle: Bundle, calls: Table) -> tuple[Column, _Records]:
    """A call's records are listed in the order in which they must come."""
    padded = [blob + bytes(-len(blob) % 8) for blob in bundle.blobs]
    sizes = np.array([len(blob) // 8 for blob in padded], np.int64)
    starts = np.cumsum(sizes) - sizes
    rows, legs = _row_words(calls), _leg_words(bundle["legs"])
    pool = np.concatenate([np.frombuffer(b"".join(padded), "<i8"), rows.ravel(), legs.ravel()])

    def of_blobs(owners: Column, blobs: Column, numbers: Column) -> _Records:
        return _Records(owners, starts[blobs], sizes[blobs], numbers)

    def of_words(owners: Column, first: int, width: int) -> _Records:
        places = first + width * np.arange(len(owners))
        return _Records(owners, places, np.full(len(owners), width), np.zeros_like(owners))

    every_call, values = np.arange(len(rows)), bundle["values"]
    parts = [
        of_words(every_call, int(sizes.sum()), rows.shape[1]),
        of_blobs(every_call, calls["task_record"], calls["spawner"]),
        of_blobs(values["call"], values["record"], values["number"]),
        of_words(bundle["legs"]["call"], len(pool) - legs.size, legs.shape[1]),
    ]
    return pool, _Records(*map(np.concatenate, zip(*parts, strict=True)))


def _row_words(calls: Table) -> Column:
    halves = np.stack([calls[column] for column in ROW_HALF_WORDS], axis=1).astype("<i4")
    events = sum(column.startswith("event") for column in calls)
    columns = [calls[column] for column in ROW_WORDS]
    columns += [*halves.view("<i8").T, *(calls[f"event{slot}"] for slot in range(events))]
    return _with_heads(_ROW, columns)


def _leg_words(legs: Table) -> Column:
    return _with_heads(
        _KEPT_LEG, [legs[each] for each in ("from_ns", "thread", "task", "kind", *CLOCKS)]
    )


def _with_heads(kind: int, columns: list[Column]) -> Column:
    heads = np.full(len(columns[0]), _head(kind, 1 + len(columns)))
    return np.stack([heads, *columns], axis=1)
