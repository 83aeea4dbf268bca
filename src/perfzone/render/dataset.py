"""Writes the table of calls as a Parquet dataset, with Hive's `key=value` directories.

The rows are sorted by partition, so one file is open at a time and each partition gets one file,
however many there are. They come in the order of time, so only one date or hour waits in the
sorter, and its first partition passes straight through.
"""

from __future__ import annotations

import datetime
import hashlib
import itertools
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import PurePath
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from perfzone._base.text import list_some
from perfzone.recording.names import as_typed
from perfzone.recording.sorting import Sorter
from perfzone.recording.tables import integers, numbered, row_hashes
from perfzone.render.parquet import write_parquet

NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"

_HOUR_NS = 3600 * 10**9
_PERIODS_NS = {"date": 24 * _HOUR_NS, "hour": _HOUR_NS}
_EPOCH = datetime.datetime(1970, 1, 1)
_COLUMNS = {"host": "host", "rank": "rank", "zone": "name"}  # by key, where the key is no tag's
_MOST_NAME_BYTES = 255  # that a file system allows
_HASH_DIGITS = 16
_MOST_KEY_BYTES = 100
_MOST_CHOICES = 20

# The columns for sorting. No event's label can have a NUL.
_PERIOD, _PARTITION, _PLACE = "\0period", "\0partition", "\0place"
_LEADER = np.iinfo(np.int64).min  # the _PARTITION of each period's first row

# Opens a new file in the directory at that path, counted from the dataset's.
FileMaker = Callable[[PurePath], AbstractContextManager[BinaryIO]]


class Partitioning:
    """Which partition each row is in. Raises ValueError for a key that the calls do not have."""

    def __init__(self, keys: Sequence[str], schema: pa.Schema) -> None:
        self._keys = list(dict.fromkeys(map(as_typed, keys)))
        self._columns = {key: _column_for(key, schema) for key in self._keys}
        self._periods_ns = [_PERIODS_NS[key] for key in self._keys if key in _PERIODS_NS]
        # Readers make a column of each key, and refuse a file that has one of that name too.
        self.in_files = [name for name in schema.names if name not in self._keys]

    def periods(self, table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        """Cuts the rows, which are in the order of time, where the date or the hour changes."""
        if not self._periods_ns:
            yield 0, table
            return
        periods = integers(table["timestamp"].cast(pa.int64())) // min(self._periods_ns)
        cuts = [0, *(np.flatnonzero(np.diff(periods)) + 1), len(table)]
        for start, end in itertools.pairwise(cuts):
            yield int(periods[start]), table.slice(start, end - start)

    @property
    def hashed_columns(self) -> list[str]:
        """Those whose values tell the partitions of one period apart."""
        return [column for key, column in self._columns.items() if key not in _PERIODS_NS]

    def directory(self, table: pa.Table) -> PurePath:
        """That of the first row."""
        return PurePath(*(_directory_name(key, self._value(key, table)) for key in self._keys))

    def _value(self, key: str, table: pa.Table) -> str | None:
        first = table[self._columns[key]].slice(0, 1)
        if key not in _PERIODS_NS:
            value = first.to_pylist()[0]
            if isinstance(value, bool):
                return str(value).lower()
            return None if value is None else str(value)
        hours = int(integers(first.cast(pa.int64()))[0]) // _HOUR_NS
        time = _EPOCH + datetime.timedelta(hours=hours)
        return time.date().isoformat() if key == "date" else f"{time.hour:02}"


def _column_for(key: str, schema: pa.Schema) -> str:
    if key in _PERIODS_NS:
        column = "timestamp"
    elif key in _COLUMNS:
        column = _COLUMNS[key]
    else:
        column = f"tag.{key}"
    if column not in schema.names:
        tags = [name.removeprefix("tag.") for name in schema.names if name.startswith("tag.")]
        choices = list_some([*_PERIODS_NS, *_COLUMNS, *tags], _MOST_CHOICES)
        raise ValueError(f"cannot partition by {key!r}, as no call has that tag; try {choices}")
    # DuckDB ignores case in the names of columns.
    if key != column and key.lower() in map(str.lower, schema.names):
        raise ValueError(f"cannot partition by {key!r}, as the table has a column of that name")
    # Readers skip a directory whose name begins with "." or "_", and not all of them unescape keys.
    if key != _escaped(key) or key.startswith((".", "_")) or len(key) > _MOST_KEY_BYTES:
        raise ValueError(f"cannot partition by {key!r}, as that is not safe in a directory's name")
    return column


def _escaped(text: str) -> str:
    return urllib.parse.quote(text, safe="")


def _directory_name(key: str, value: str | None) -> str:
    """Any text gives one plain name. One that is too long is cut, and ends in a hash."""
    if value is None:
        return f"{key}={NULL_VALUE}"
    escaped = _escaped(value)
    if escaped.upper() in ("NULL", NULL_VALUE):  # Readers would take these for null.
        escaped = f"%{ord(escaped[0]):02X}{escaped[1:]}"
    room = _MOST_NAME_BYTES - len(f"{key}=")
    if len(escaped) <= room:
        return f"{key}={escaped}"
    ending = "~" + hashlib.sha256(value.encode()).hexdigest()[:_HASH_DIGITS]
    start = value[:room]
    while len(_escaped(start) + ending) > room:
        start = start[:-1]
    return f"{key}={_escaped(start)}{ending}"


def write_dataset(
    schema: pa.Schema, tables: Iterable[pa.Table], partitioning: Partitioning, new_file: FileMaker
) -> int:
    """Returns how many rows it wrote. With none, one file at the top gives readers the columns."""
    total = 0
    file_schema = pa.schema(map(schema.field, partitioning.in_files))
    pieces = _pieces(_by_partition(tables, partitioning))
    for _, group in itertools.groupby(pieces, lambda piece: piece[0]):
        of_partition = (table for _, table in group)
        first = next(of_partition)
        with new_file(partitioning.directory(first)) as file:
            rows = (
                each.select(file_schema.names) for each in itertools.chain([first], of_partition)
            )
            total += write_parquet(file_schema, rows, file)
    if not total:
        with new_file(PurePath()) as file:
            write_parquet(schema, [], file)
    return total


def _by_partition(tables: Iterable[pa.Table], partitioning: Partitioning) -> Iterator[pa.Table]:
    sorter = Sorter(_PERIOD, _PARTITION, _PLACE)
    current_period, leader = None, 0
    for whole in numbered(filter(len, tables), _PLACE):
        for period, table in partitioning.periods(whole):
            partitions = row_hashes(table, partitioning.hashed_columns)
            if period != current_period:
                current_period, leader = period, partitions[0]
            partitions[partitions == leader] = _LEADER
            table = table.append_column(_PERIOD, pa.array(np.full(len(table), period)))
            sorter.add(table.append_column(_PARTITION, pa.array(partitions)))
            yield from sorter.take_before((period, _LEADER + 1))
    yield from sorter.take_all()


def _pieces(tables: Iterable[pa.Table]) -> Iterator[tuple[tuple[int, int], pa.Table]]:
    """Cuts sorted tables where the partition changes, and says which each piece is of."""
    for table in tables:
        periods, partitions = integers(table[_PERIOD]), integers(table[_PARTITION])
        changes = (periods[1:] != periods[:-1]) | (partitions[1:] != partitions[:-1])
        for start, end in itertools.pairwise([0, *(np.flatnonzero(changes) + 1), len(table)]):
            yield (int(periods[start]), int(partitions[start])), table.slice(start, end - start)
