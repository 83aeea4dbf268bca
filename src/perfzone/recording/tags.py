"""Turns the tags, counts and attributes of calls into one Arrow column for each key.

Replay lists them as cells. A cell holds a key, a value and an owner. The owner of a tag or a count
is a row, and the owner of an attribute is a set of attributes that many rows can share.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone._base.service_names import CREATED_BY, QUEUED_NS, REQUEST, ROUTE, TASK
from perfzone.recording.names import COLLECTOR, decode
from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import RawTable

# struct pz_cell in native/replay/table.h.
_CELL = np.dtype(
    [("owner", "<i8"), ("bits", "<u8"), ("key", "<u4"), ("kind", "<u2"), ("type", "<u2")]
)
# A cell's kinds and types, as format.h and value_type.h in native/ number them.
_TAG, _COUNT, _ATTRIBUTE = 70, 71, 72
_BOOL, _INT, _UINT, _FLOAT, _TEXT = range(1, 6)
# These are the garbage collector's tags. Where the program uses one of these keys too, the
# collector's values go in a column of their own, `tag.gc.KEY`.
_COLLECTOR_KEYS = ("generation", "collected")
_NUMERIC_DTYPES = {_INT: np.int64, _UINT: np.uint64, _FLOAT: np.float64}


class _Piece(NamedTuple):
    """Part of a column: some rows, and a value for each. The values are all of one type."""

    rows: NDArray[np.intp]
    values: pa.Array[Any]


class TagColumns:
    """Gathers the cells of one process after another, numbering their rows consecutively."""

    def __init__(self) -> None:
        self._pieces: defaultdict[str, list[_Piece]] = defaultdict(list)
        self._collector_pieces: defaultdict[str, list[_Piece]] = defaultdict(list)
        self._row_count = 0

    def add(self, process: Process, raw: RawTable, rows: NDArray[np.void]) -> None:
        """Add a process, with its rows as `Part` has them."""
        for key, cells in _group_by(_all_cells(process, raw, rows), "key"):
            name = process.strings.get(key, f"(lost name {key})")
            by_kind = defaultdict(lambda: np.empty(0, _CELL), _group_by(cells, "kind"))
            tags = by_kind[_TAG]
            if name in _COLLECTOR_KEYS:
                automatic = [number for number, zone in process.zones.items() if zone.automatic]
                is_collectors = np.isin(rows["zone"][tags["owner"]], automatic)
                for piece in _tag_pieces(tags[is_collectors], raw):
                    self._collector_pieces[name].append(self._renumbered(piece))
                tags = tags[~is_collectors]
            # A later piece hides an earlier one: a tag overrides an attribute of the same name.
            for piece in (
                *_attribute_pieces(by_kind[_ATTRIBUTE], rows["attributes"], raw),
                *_tag_pieces(tags, raw),
                *_count_pieces(by_kind[_COUNT]),
            ):
                self._pieces[name].append(self._renumbered(piece))
        self._row_count += len(rows)

    def _renumbered(self, piece: _Piece) -> _Piece:
        if not self._row_count:  # The first process's rows need no copy.
            return piece
        return _Piece(piece.rows + self._row_count, piece.values)

    def columns(self) -> dict[str, pa.Array[Any]]:
        by_key = dict(self._pieces)
        for key, pieces in self._collector_pieces.items():
            while key in by_key:
                key = f"{COLLECTOR}.{key}"
            by_key[key] = pieces
        return {f"tag.{key}": self._column(pieces) for key, pieces in by_key.items()}

    def _column(self, pieces: list[_Piece]) -> pa.Array[Any]:
        # For each row, this is where its value is among all the pieces' values laid end to end.
        value_indices = np.full(self._row_count, -1)
        offset = 0
        for piece in pieces:
            value_indices[piece.rows] = np.arange(offset, offset + len(piece.rows))
            offset += len(piece.rows)
        values = pa.concat_arrays(_cast_to_common_type([piece.values for piece in pieces]))
        return values.take(pa.array(value_indices, mask=value_indices < 0))


def _all_cells(process: Process, raw: RawTable, rows: NDArray[np.void]) -> NDArray[np.void]:
    """The rows' own cells, and what their spawned tasks set while they had no zone open.

    Only a request or a task takes the latter, since the code that serves it often runs in a job
    without knowing. They come first, so that a tag of the call's own wins. But an unfinished
    request has only the route with which it began, if its router ran in a spawned task.
    """
    cells = np.frombuffer(raw["cells"], _CELL)
    given = np.frombuffer(raw["spawner_cells"], _CELL)
    zones = [number for number, zone in process.zones.items() if zone.name in (REQUEST, TASK)]
    if not len(given) or not zones:
        return cells
    takers = np.flatnonzero(np.isin(rows["zone"], zones))
    if not len(takers):
        return cells
    takers = takers[np.argsort(rows["call_id"][takers])]
    ids = rows["call_id"][takers]
    places = np.searchsorted(ids, given["owner"]).clip(max=len(ids) - 1)
    own_keys = [key for key, name in process.strings.items() if name in (QUEUED_NS, CREATED_BY)]
    is_taken = (ids[places] == given["owner"]) & ~np.isin(given["key"], own_keys)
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


def _cast_to_common_type(arrays: list[pa.Array[Any]]) -> list[pa.Array[Any]]:
    """Mixed numbers take the first type that holds them all exactly. Any other mix becomes text."""
    types = {array.type for array in arrays}
    if len(types) == 1:
        return arrays
    all_numeric = types.isdisjoint({pa.bool_(), pa.large_string()})
    if all_numeric:
        with contextlib.suppress(pa.ArrowInvalid):
            common = pa.float64() if pa.float64() in types else pa.uint64()
            return [array.cast(common) for array in arrays]
    return [pa.array(map(str, array.to_pylist()), pa.large_string()) for array in arrays]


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
        if value_type == _TEXT:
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
    amounts = np.zeros(len(cells))
    with np.errstate(invalid="ignore"):
        for value_type, dtype in _NUMERIC_DTYPES.items():
            has_type = cells["type"] == value_type
            amounts[has_type] = cells["bits"][has_type].view(dtype)
    float_sums = np.bincount(sum_of_cell, amounts)
    if np.any(cells["type"] == _FLOAT) or np.abs(float_sums).max() >= 2.0**63:
        yield _Piece(rows, pa.array(float_sums))
    else:
        exact_sums = np.zeros(len(rows), np.int64)
        np.add.at(exact_sums, sum_of_cell, cells["bits"].astype(np.int64))
        yield _Piece(rows, pa.array(exact_sums))
