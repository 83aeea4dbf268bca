"""Tags, counts and attributes, as one column for each key."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone.recording.names import decode
from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import RawTable

    # Rows, and a value of one type for each.
    _Piece = tuple[NDArray[np.intp], pa.Array[Any]]

# struct pz_cell in native/replay/table.h, and the numbers of native/format/format.h.
_CELL = np.dtype(
    [("owner", "<i8"), ("bits", "<u8"), ("key", "<u4"), ("kind", "<u2"), ("type", "<u2")]
)
_TAG, _COUNT, _ATTRIBUTE = 70, 71, 72
_BOOL, _INT, _UINT, _FLOAT, _TEXT = range(1, 6)
_NUMBERS = {_INT: np.int64, _UINT: np.uint64, _FLOAT: np.float64}


class TagColumns:
    """Gathers the cells of one process after another, numbering their rows consecutively."""

    def __init__(self) -> None:
        self._pieces: defaultdict[str, list[_Piece]] = defaultdict(list)
        self._rows = 0

    def add(self, process: Process, raw: RawTable, attribute_sets: NDArray[np.int32]) -> None:
        for key, group in _split(np.frombuffer(raw["cells"], _CELL), "key"):
            name = process.strings.get(key, f"(lost name {key})")
            kinds = defaultdict(lambda: np.empty(0, _CELL), _split(group, "kind"))
            # A later piece hides an earlier one: a tag overrides an attribute of the same name.
            for rows, values in (
                *_attributes(kinds[_ATTRIBUTE], attribute_sets, raw),
                *_tags(kinds[_TAG], raw),
                *_counts(kinds[_COUNT]),
            ):
                self._pieces[f"tag.{name}"].append(
                    (rows + self._rows if self._rows else rows, values)
                )
        self._rows += len(attribute_sets)

    def columns(self) -> dict[str, pa.Array[Any]]:
        return {name: self._column(pieces) for name, pieces in self._pieces.items()}

    def _column(self, pieces: list[_Piece]) -> pa.Array[Any]:
        index, used = np.full(self._rows, -1), 0
        for rows, _ in pieces:
            index[rows] = np.arange(used, used + len(rows))
            used += len(rows)
        values = pa.concat_arrays(_of_one_type([values for _, values in pieces]))
        return values.take(pa.array(index, mask=index < 0))


def _split(cells: NDArray[np.void], field: str) -> list[tuple[int, NDArray[np.void]]]:
    """By that field's value, in their order. Usually all have the same, and nothing is copied."""
    values = np.ascontiguousarray(cells[field])
    if not len(values) or values.min() == values.max():
        return [(int(value), cells) for value in values[:1]]
    order = np.argsort(values, kind="stable")
    starts = np.flatnonzero(np.diff(values[order])) + 1
    return [(int(values[part[0]]), cells.take(part)) for part in np.split(order, starts)]


def _of_one_type(arrays: list[pa.Array[Any]]) -> list[pa.Array[Any]]:
    """Mixed numbers take the first type that holds them all exactly. Any other mix becomes text."""
    types = {array.type for array in arrays}
    if len(types) == 1:
        return arrays
    if not types & {pa.bool_(), pa.large_string()}:
        with contextlib.suppress(pa.ArrowInvalid):
            common = pa.float64() if pa.float64() in types else pa.uint64()
            return [array.cast(common) for array in arrays]
    return [pa.array(map(str, array.to_pylist()), pa.large_string()) for array in arrays]


def _attributes(cells: NDArray[np.void], sets: NDArray[np.int32], raw: RawTable) -> list[_Piece]:
    if not len(cells):
        return []
    cell_of_set = np.full(raw["attribute_sets"] + 1, -1)  # the last is for rows with no set
    cell_of_set[cells["owner"]] = np.arange(len(cells))
    rows = np.flatnonzero(cell_of_set[sets] >= 0)
    return list(_by_type(rows, cells[cell_of_set[sets[rows]]], raw))


def _tags(cells: NDArray[np.void], raw: RawTable) -> Iterator[_Piece]:
    rows = np.ascontiguousarray(cells["owner"])
    if np.any(rows[1:] <= rows[:-1]):
        rows, newest = np.unique(rows[::-1], return_index=True)
        cells = cells.take(len(cells) - 1 - newest)
    return _by_type(rows, cells, raw)


def _by_type(rows: NDArray[np.intp], cells: NDArray[np.void], raw: RawTable) -> Iterator[_Piece]:
    for kind, chosen in _split(cells, "type"):
        bits, owners = chosen["bits"], rows if chosen is cells else rows[cells["type"] == kind]
        if kind == _TEXT:
            yield owners, texts(bits, raw)
        else:
            yield owners, pa.array(bits != 0 if kind == _BOOL else bits.view(_NUMBERS[kind]))


def texts(numbers: NDArray[np.uint64], raw: RawTable) -> pa.Array[Any]:
    offsets = np.concatenate([[0], np.frombuffer(raw["text_ends"], np.int64)])
    buffers: list[Any] = [None, pa.py_buffer(offsets.data), pa.py_buffer(raw["text"])]
    chosen = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers).take(numbers)
    try:
        return chosen.cast(pa.large_string())
    except pa.ArrowInvalid:
        return pa.array([decode(text.as_py()) for text in chosen], pa.large_string())


def _counts(cells: NDArray[np.void]) -> Iterator[_Piece]:
    """Sums are exact integers, unless a float was added or they outgrow 64 bits."""
    if not len(cells):
        return
    rows, position = np.unique(cells["owner"], return_inverse=True)
    amounts = np.zeros(len(cells))
    with np.errstate(invalid="ignore"):
        for kind, number in _NUMBERS.items():
            chosen = cells["type"] == kind
            amounts[chosen] = cells["bits"][chosen].view(number)
    sums = np.bincount(position, amounts)
    if np.any(cells["type"] == _FLOAT) or np.abs(sums).max() >= 2.0**63:
        yield rows, pa.array(sums)
    else:
        exact = np.zeros(len(rows), np.int64)
        np.add.at(exact, position, cells["bits"].astype(np.int64))
        yield rows, pa.array(exact)
