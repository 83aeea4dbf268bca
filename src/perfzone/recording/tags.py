"""Turns the tags, counts and attributes of calls into one Arrow column for each key.

Replay lists them as cells. A cell holds a key, a value and an owner. The owner of a tag or a count
is a row, and the owner of an attribute is a set of attributes that many rows can share.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone._base.service_names import REQUEST, ROUTE, TASK
from perfzone.recording.names import COLLECTOR, COLLECTOR_KEYS, decode
from perfzone.recording.process import Process
from perfzone.recording.subjects import KEYS_OF_TASKS

if TYPE_CHECKING:
    from perfzone._replay import RawTable

# struct pz_cell in native/replay/table.h.
CELL = np.dtype(
    [("owner", "<i8"), ("bits", "<u8"), ("key", "<u4"), ("kind", "<u2"), ("type", "<u2")]
)
# A cell's kinds and types, as format.h and value_type.h in native/ number them.
TAG, _COUNT, ATTRIBUTE = 70, 71, 72
_BOOL, _INT, _UINT, _FLOAT, TEXT = range(1, 6)
_NUMERIC_DTYPES = {_INT: np.int64, _UINT: np.uint64, _FLOAT: np.float64}


class _Piece(NamedTuple):
    """Part of a column: some rows, and a value for each. The values are all of one type."""

    rows: NDArray[np.intp]
    values: pa.Array[Any]
    is_count: bool = False


class _Key(NamedTuple):
    name: str
    is_collectors: bool


class _Values(NamedTuple):
    """What the type of a column depends on, of some of its values."""

    type: pa.DataType
    is_count: bool
    is_negative: bool = False  # Some integer is.
    is_huge: bool = False  # Some integer is too large for a float to hold exactly.

    @staticmethod
    def of(piece: _Piece) -> _Values:
        if not pa.types.is_integer(piece.values.type):
            return _Values(piece.values.type, piece.is_count)
        numbers = piece.values.to_numpy()
        least, most = int(numbers.min()), int(numbers.max())
        return _Values(piece.values.type, piece.is_count, least < 0, max(-least, most) > 2**53)


class TagTypes:
    """What one process has under each key. It takes the rows in any number of parts."""

    def __init__(self) -> None:
        self._values: defaultdict[tuple[int, _Key], set[_Values]] = defaultdict(set)

    def add(self, process: Process, raw: RawTable, rows: NDArray[np.void]) -> None:
        for number, key, piece in _pieces(process, raw, rows):
            self.add_piece(number, key, piece)

    def add_piece(self, number: int, key: _Key, piece: _Piece) -> None:
        self._values[number, key].add(_Values.of(piece))

    def by_key(self) -> Iterator[tuple[_Key, set[_Values]]]:
        """In the order in which the process defined them."""
        float_counts = _Values(pa.float64(), True)
        for (_, key), values in sorted(self._values.items(), key=lambda item: item[0]):
            if float_counts in values:  # Then all of the process's sums are floats.
                yield key, {float_counts if each.is_count else each for each in values}
            else:
                yield key, values


class TagSchema:
    """The name and the type of each `tag.KEY` column, for the rows of some processes."""

    def __init__(self, processes: Iterable[TagTypes]) -> None:
        values: defaultdict[_Key, set[_Values]] = defaultdict(set)
        for process in processes:
            for key, of_process in process.by_key():
                values[key] |= of_process
        self.types: dict[str, pa.DataType] = {}
        self._labels: dict[_Key, str] = {}
        for key in sorted(values, key=lambda key: key.is_collectors):
            name = key.name
            while f"tag.{name}" in self.types:
                name = f"{COLLECTOR}.{name}"
            self._labels[key] = f"tag.{name}"
            self.types[f"tag.{name}"] = _common_type(values[key])

    def columns(
        self, process: Process, raw: RawTable, rows: NDArray[np.void]
    ) -> dict[str, pa.Array[Any]]:
        """The columns in which those rows have any value."""
        pieces = ((key, piece) for _, key, piece in _pieces(process, raw, rows))
        return self.join(pieces, len(rows))

    def join(self, pieces: Iterable[tuple[_Key, _Piece]], rows: int) -> dict[str, pa.Array[Any]]:
        by_label = defaultdict(list)
        for key, piece in pieces:
            by_label[self._labels[key]].append(piece)
        return {
            label: _column(by_label[label], value_type, rows)
            for label, value_type in self.types.items()
            if label in by_label
        }


class TagColumns:
    """Gathers the cells of one process after another, numbering their rows consecutively."""

    def __init__(self) -> None:
        self._types: list[TagTypes] = []
        self._pieces: list[tuple[_Key, _Piece]] = []
        self._row_count = 0

    def add(self, process: Process, raw: RawTable, rows: NDArray[np.void]) -> None:
        """Add a process, with its rows as `Part` has them."""
        self._types.append(TagTypes())
        for number, key, piece in _pieces(process, raw, rows):
            self._types[-1].add_piece(number, key, piece)
            if self._row_count:  # The first process's rows need no copy.
                piece = piece._replace(rows=piece.rows + self._row_count)
            self._pieces.append((key, piece))
        self._row_count += len(rows)

    def columns(self) -> dict[str, pa.Array[Any]]:
        return TagSchema(self._types).join(self._pieces, self._row_count)


def _pieces(
    process: Process, raw: RawTable, rows: NDArray[np.void]
) -> Iterator[tuple[int, _Key, _Piece]]:
    """Each comes with the id of its key's string. A later piece of a key hides an earlier one."""
    for number, cells in _group_by(all_cells(process, raw, rows), "key"):
        name = process.strings.get(number, f"(lost name {number})")
        by_kind = defaultdict(lambda: np.empty(0, CELL), _group_by(cells, "kind"))
        tags = by_kind[TAG]
        if name in COLLECTOR_KEYS:
            automatic = [number for number, zone in process.zones.items() if zone.automatic]
            is_collectors = np.isin(rows["zone"][tags["owner"]], automatic)
            for piece in _tag_pieces(tags[is_collectors], raw):
                yield number, _Key(name, True), piece
            tags = tags[~is_collectors]
        for piece in (
            *_attribute_pieces(by_kind[ATTRIBUTE], rows["attributes"], raw),
            *_tag_pieces(tags, raw),
            *_count_pieces(by_kind[_COUNT]),
        ):
            yield number, _Key(name, False), piece


def _column(pieces: list[_Piece], value_type: pa.DataType, rows: int) -> pa.Array[Any]:
    arrays = [_converted(piece.values, value_type) for piece in pieces]
    if len(pieces) == 1 and len(arrays[0]) == rows:  # A piece's rows are distinct and in order.
        return arrays[0]
    # For each row, this is where its value is among all the pieces' values laid end to end.
    value_indices = np.full(rows, -1)
    offset = 0
    for piece in pieces:
        value_indices[piece.rows] = np.arange(offset, offset + len(piece.rows))
        offset += len(piece.rows)
    return pa.concat_arrays(arrays).take(pa.array(value_indices, mask=value_indices < 0))


def given_cells(process: Process, raw: RawTable) -> NDArray[np.void]:
    """What spawned tasks set while they had no zone open. The owners are their spawners' ids.

    Only a request or a task takes these, since the code that serves it often runs in a job without
    knowing. So a process that has neither gives none.
    """
    cells = np.frombuffer(raw["spawner_cells"], CELL)
    if not len(cells) or not _taking_zones(process):
        return cells[:0]
    own_keys = [key for key, name in process.strings.items() if name in KEYS_OF_TASKS]
    return cells[~np.isin(cells["key"], own_keys)]


def _taking_zones(process: Process) -> list[int]:
    return [number for number, zone in process.zones.items() if zone.name in (REQUEST, TASK)]


def takers_among(process: Process, rows: NDArray[np.void]) -> NDArray[np.intp]:
    """The positions of the rows that take given cells."""
    return np.flatnonzero(np.isin(rows["zone"], _taking_zones(process)))


def merge_cells(cells: NDArray[np.void]) -> NDArray[np.void]:
    """Fewer cells that mean the same: each owner's last tags, and the sums of its counts."""
    if not len(cells):
        return cells
    is_count = cells["kind"] == _COUNT
    identity = [np.where(is_count, cells["type"], 0), is_count, cells["key"], cells["owner"]]
    order = np.lexsort(identity)
    differs = np.any([np.diff(column[order]) != 0 for column in identity], axis=0)
    starts = np.flatnonzero(np.append(True, differs))
    cells = cells[order]
    merged: NDArray[np.void] = cells[np.append(starts[1:], len(cells)) - 1]
    with np.errstate(all="ignore"):
        float_sums = np.add.reduceat(_amounts(cells), starts)
    is_sum = merged["kind"] == _COUNT
    is_float = is_sum & (merged["type"] == _FLOAT)
    if np.any(np.abs(float_sums[is_sum & ~is_float]) >= 2.0**62):
        return cells  # An integer could overflow.
    merged["bits"][is_sum] = np.add.reduceat(cells["bits"], starts)[is_sum]
    merged["bits"][is_float] = float_sums[is_float].view(np.uint64)
    return merged


def all_cells(process: Process, raw: RawTable, rows: NDArray[np.void]) -> NDArray[np.void]:
    """The rows' own cells, and those that they were given.

    The latter come first, so that a tag of the call's own wins. But an unfinished request has only
    the route with which it began, if its router ran in a spawned task.
    """
    cells = np.frombuffer(raw["cells"], CELL)
    given = given_cells(process, raw)
    if not len(given):
        return cells
    takers = takers_among(process, rows)
    if not len(takers):
        return cells
    takers = takers[np.argsort(rows["call_id"][takers])]
    ids = rows["call_id"][takers]
    places = np.searchsorted(ids, given["owner"]).clip(max=len(ids) - 1)
    is_taken = ids[places] == given["owner"]
    taken = given[is_taken]
    taken["owner"] = takers[places[is_taken]]
    if not len(taken):
        return cells
    route_keys = [key for key, name in process.strings.items() if name == ROUTE]
    wins = np.isin(taken["key"], route_keys) & (rows["duration_ns"][taken["owner"]] < 0)
    return np.concatenate([taken[~wins], cells, taken[wins]])


def _group_by(cells: NDArray[np.void], field: str) -> list[tuple[int, NDArray[np.void]]]:
    """Each value of a field, with the cells that have it in their original order.

    Usually all cells have the same value. The one group is then `cells` itself, and not a copy.
    """
    values = np.ascontiguousarray(cells[field])
    if not len(values):
        return []
    if values.min() == values.max():
        return [(int(values[0]), cells)]
    order = np.argsort(values, kind="stable")
    starts = np.flatnonzero(np.diff(values[order])) + 1
    return [(int(values[group[0]]), cells.take(group)) for group in np.split(order, starts)]


def _common_type(values: set[_Values]) -> pa.DataType:
    """Mixed numbers take the first type that holds them all exactly. Any other mix becomes text."""
    types = {each.type for each in values}
    if len(types) == 1:
        return types.pop()
    if not types.isdisjoint({pa.bool_(), pa.large_string()}):
        return pa.large_string()
    if pa.float64() in types:
        return pa.large_string() if any(each.is_huge for each in values) else pa.float64()
    return pa.large_string() if any(each.is_negative for each in values) else pa.uint64()


def _converted(values: pa.Array[Any], value_type: pa.DataType) -> pa.Array[Any]:
    if values.type == value_type:
        return values
    if value_type == pa.large_string():
        return pa.array(map(str, values.to_pylist()), value_type)
    return values.cast(value_type, safe=False)


def _attribute_pieces(
    cells: NDArray[np.void], set_of_row: NDArray[np.int32], raw: RawTable
) -> list[_Piece]:
    """Give one attribute's value to every row whose set has that attribute."""
    if not len(cells):
        return []
    # A row with no set has the set -1, which picks the extra element at the end.
    cell_of_set = np.full(raw["attribute_sets"] + 1, -1)
    cell_of_set[cells["owner"]] = np.arange(len(cells))
    rows = np.flatnonzero(cell_of_set[set_of_row] >= 0)
    return list(_pieces_by_type(rows, cells[cell_of_set[set_of_row[rows]]], raw))


def _tag_pieces(cells: NDArray[np.void], raw: RawTable) -> Iterator[_Piece]:
    """If a call set the tag more than once, its last value wins."""
    rows = np.ascontiguousarray(cells["owner"])
    may_repeat = np.any(rows[1:] <= rows[:-1])
    if may_repeat:
        rows, indices_from_end = np.unique(rows[::-1], return_index=True)
        cells = cells.take(len(cells) - 1 - indices_from_end)
    return _pieces_by_type(rows, cells, raw)


def _pieces_by_type(
    rows: NDArray[np.intp], cells: NDArray[np.void], raw: RawTable
) -> Iterator[_Piece]:
    """Decode the values of `cells`, which belong one each to `rows`."""
    for value_type, group in _group_by(cells, "type"):
        group_rows = rows if group is cells else rows[cells["type"] == value_type]
        bits = group["bits"]
        if value_type == TEXT:
            yield _Piece(group_rows, text_column(bits, raw))
        elif value_type == _BOOL:
            yield _Piece(group_rows, pa.array(bits != 0))
        else:
            yield _Piece(group_rows, pa.array(bits.view(_NUMERIC_DTYPES[value_type])))


def text_column(indices: NDArray[np.uint64], raw: RawTable) -> pa.Array[Any]:
    """The texts with those indices, out of the buffer in which replay keeps them end to end."""
    offsets = np.concatenate([[0], np.frombuffer(raw["text_ends"], np.int64)])
    buffers: list[Any] = [None, pa.py_buffer(offsets.data), pa.py_buffer(raw["text"])]
    chosen = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers).take(indices)
    try:
        return chosen.cast(pa.large_string())
    except pa.ArrowInvalid:  # some text is not UTF-8
        return pa.array([decode(text.as_py()) for text in chosen], pa.large_string())


def _count_pieces(cells: NDArray[np.void]) -> Iterator[_Piece]:
    """Sum each call's counts: as exact integers, unless one is a float or a sum outgrows int64."""
    if not len(cells):
        return
    rows, sum_of_cell = np.unique(cells["owner"], return_inverse=True)
    float_sums = np.bincount(sum_of_cell, _amounts(cells))
    if np.any(cells["type"] == _FLOAT) or np.abs(float_sums).max() >= 2.0**63:
        yield _Piece(rows, pa.array(float_sums), is_count=True)
    else:
        exact_sums = np.zeros(len(rows), np.int64)
        np.add.at(exact_sums, sum_of_cell, cells["bits"].astype(np.int64))
        yield _Piece(rows, pa.array(exact_sums), is_count=True)


def _amounts(cells: NDArray[np.void]) -> NDArray[np.float64]:
    """Each cell's number as a float, or 0 if it has none."""
    amounts = np.zeros(len(cells))
    with np.errstate(invalid="ignore"):
        for value_type, dtype in _NUMERIC_DTYPES.items():
            has_type = cells["type"] == value_type
            amounts[has_type] = cells["bits"][has_type].view(dtype)
    return amounts
