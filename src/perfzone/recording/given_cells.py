"""Brings each request or task the tags and counts that its spawned tasks set, across batches.

Those are recorded on other threads, so they can be anywhere in the file. A first pass puts them
aside by the id of the call that they are for, and a second pass finds them there.
"""

from __future__ import annotations

import collections
import pickle
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.parts import Part
from perfzone.recording.spool import Spool
from perfzone.recording.tags import CELL, TEXT, given_cells, merge_cells, takers_among, text_column

_IDS_IN_A_BUCKET = 1 << 16  # eight blocks


class GivenCells:
    """Is for one file, and is true if it has any."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._buckets: dict[int, list[Callable[[], bytes]]] = collections.defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._buckets)

    def add(self, part: Part) -> None:
        """Takes the parts of all the batches, in order, even those that have no rows."""
        cells = merge_cells(given_cells(part.process, part.raw))
        buckets = cells["owner"] // _IDS_IN_A_BUCKET
        for bucket in np.unique(buckets).tolist():
            in_bucket = cells[buckets == bucket]
            text, sizes = _texts(part, in_bucket["bits"][in_bucket["type"] == TEXT])
            entry = pickle.dumps((in_bucket.tobytes(), text, sizes))
            self._buckets[bucket].append(self._spool.put(entry))

    def complete(self, part: Part) -> Part:
        """The same rows, with all that was given to them anywhere in the file."""
        raw = part.raw.copy()
        raw["spawner_cells"] = b""
        if not self._buckets:
            return Part(part.process, part.rows, raw)
        ids = part.rows["call_id"][takers_among(part.process, part.rows)]
        texts, ends = [raw["text"]], np.frombuffer(raw["text_ends"], np.int64)
        all_sizes, text_count = [np.diff(ends, prepend=0)], len(ends)
        all_cells = []
        for bucket in np.unique(ids // _IDS_IN_A_BUCKET).tolist():
            for load in self._buckets.get(bucket, ()):
                cell_bytes, text, sizes = pickle.loads(load())
                cells = np.frombuffer(cell_bytes, CELL).copy()
                cells["bits"][cells["type"] == TEXT] = text_count + np.arange(len(sizes))
                is_wanted = np.isin(cells["owner"], ids)
                if is_wanted.any():
                    all_cells.append(cells[is_wanted].tobytes())
                    texts.append(text)
                    all_sizes.append(sizes)
                    text_count += len(sizes)
        raw["spawner_cells"] = b"".join(all_cells)
        raw["text"] = b"".join(texts)
        raw["text_ends"] = np.cumsum(np.concatenate(all_sizes)).tobytes()
        return Part(part.process, part.rows, raw)


def _texts(part: Part, indices: NDArray[np.uint64]) -> tuple[bytes, NDArray[np.int64]]:
    """Those of the part's texts, end to end, and the size of each."""
    texts = text_column(indices, part.raw)
    _, offsets, text = texts.buffers()
    assert offsets
    ends = np.frombuffer(memoryview(offsets), np.int64, len(texts) + 1)
    return text.to_pybytes()[: ends[-1]] if text else b"", np.diff(ends)
