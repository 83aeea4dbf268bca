"""Stores a bundle as one entry of an archive, with a frame for each column or short table.

Before it is compressed, a column is replaced by how it differs from what the others predict.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from perfzone.recording import archive
from perfzone.recording.kept.bundles import COLUMNS, Bundle, Table, length

VERSION = 1
_FEWEST_ROWS_APART = 200

# Calls and legs begin and end at the same few times, so these hold places in one sorted list.
_TIMES = ("calls", "start_ns"), ("calls", "duration_ns"), ("legs", "from_ns"), ("legs", "ready_ns")

# These are stored as the difference from the row before.
_RUNNING = {
    "calls": ("unit", "call_id", "start_ns", "spawner"),
    "values": ("call",),
    "legs": ("call", "from_ns", "task", "off_cpu_ns", "preempted_ns", "preemptions", "ready_ns"),
    "stacks": ("caller",),
    "samples": ("unit", "from_ns", "task"),
    "times": ("ns",),
}


def encode(bundle: Bundle) -> tuple[dict[str, Any], list[bytes]]:
    """The fields and the frames of its entry."""
    bundle = bundle.select()  # This puts the blobs in the order of their first use.
    tables = {name: dict(table) for name, table in bundle.tables.items()}
    calls = tables["calls"]
    _flip(calls)
    calls["duration_ns"] = calls["start_ns"] + calls["duration_ns"]
    all_times_ns = [tables[name][column] for name, column in _TIMES]
    times_ns, places = np.unique(np.concatenate(all_times_ns), return_inverse=True)
    ends = np.cumsum([len(each) for each in all_times_ns])
    for (name, column), part in zip(_TIMES, np.split(places, ends[:-1]), strict=True):
        tables[name][column] = part
    calls["duration_ns"] = calls["duration_ns"] - calls["start_ns"]

    records = tables["values"]["record"]
    is_new = records > np.maximum.accumulate(np.append(0, records))[:-1]
    tables["values"]["record"] = np.where(is_new, 0, records)

    sizes = np.array([len(blob) for blob in bundle.blobs], np.int64)
    tables |= {"times": {"ns": times_ns}, "blobs": {"size": sizes}}
    for table, column in _running_columns(tables):
        table[column] = np.diff(table[column], prepend=0)
    frames = [frame for table in tables.values() for frame in _compress(table)]
    fields = {
        "version": VERSION,
        "columns": {name: list(table) for name, table in tables.items()},
        "short": [name for name, table in tables.items() if length(table) < _FEWEST_ROWS_APART],
    }
    return fields, [*frames, archive.compress(b"".join(bundle.blobs))]


def decode(entry: archive.Entry) -> Bundle | None:
    """Returns None if it is damaged, or of a later version."""
    if entry.fields.get("version") != VERSION:
        return None
    frames = iter(entry.frames)
    tables: dict[str, Table] = {}
    for name, columns in entry.fields["columns"].items():
        count = 1 if name in entry.fields["short"] else len(columns)
        table = _decompress(list(itertools.islice(frames, count)), columns)
        if table is None:
            return None
        tables[name] = table
    text = next(frames).data()
    if text is None:
        return None
    for table, column in _running_columns(tables):
        table[column] = np.cumsum(table[column])

    records = tables["values"]["record"]
    tables["values"]["record"] = np.where(records == 0, np.cumsum(records == 0), records)

    calls = tables["calls"]
    calls["duration_ns"] += calls["start_ns"]
    for name, column in _TIMES:
        tables[name][column] = tables["times"]["ns"][tables[name][column]]
    calls["duration_ns"] -= calls["start_ns"]
    _flip(calls, is_back=True)

    ends = itertools.accumulate(tables["blobs"]["size"].tolist(), initial=0)
    blobs = [text[start:end] for start, end in itertools.pairwise(ends)]
    return Bundle(blobs, {name: tables[name] for name in COLUMNS})


def _running_columns(tables: dict[str, Table]) -> Iterator[tuple[Table, str]]:
    return ((tables[name], column) for name, columns in _RUNNING.items() for column in columns)


def _flip(calls: Table, *, is_back: bool = False) -> None:
    """Replaces some columns by how far they fall short of another. A -1 for none stays short."""
    pairs = [("event0", "active_ns"), ("active_ns", "duration_ns"), ("self_ns", "duration_ns")]
    pairs.append(("parent_id", "call_id"))
    for column, other in reversed(pairs) if is_back else pairs:
        if column in calls:
            values, others = calls[column], calls[other]
            # The two values that would be mistaken for each other change places.
            flipped = np.where(values == others + 1, values, others - values)
            calls[column] = np.where(values == -1, -1, flipped)


def _compress(table: Table) -> list[bytes]:
    """A frame for each column is smaller, unless they are so short that its own bytes count."""
    columns = np.stack(list(table.values()))
    # The zigzag order gives a small negative number as few bytes as a small positive one.
    coded = (columns << 1 ^ columns >> 63).astype("<i8")
    parts = [coded] if length(table) < _FEWEST_ROWS_APART else list(coded)
    return [archive.compress_words(part.tobytes()) for part in parts]


def _decompress(frames: Sequence[archive.Frame], columns: Sequence[str]) -> Table | None:
    parts = [frame.words() for frame in frames]
    if None in parts:
        return None
    coded = np.frombuffer(b"".join(filter(None, parts)), "<i8").reshape(len(columns), -1)
    values = (coded.view("<u8") >> np.uint64(1)).view("<i8") ^ -(coded & 1)
    return dict(zip(columns, values, strict=True))
