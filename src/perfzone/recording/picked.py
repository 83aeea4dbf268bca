"""Reads the rows of a few given calls, however many others the recording has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.directory import (
    Progress,
    Source,
    ignore_progress,
    read_each,
    read_with_retries,
)
from perfzone.recording.names import zones_named
from perfzone.recording.parts import Part
from perfzone.recording.process import Process, describe
from perfzone.recording.rows import Positions, Rows

Ids = NDArray[np.int64]

_NO_IDS: Ids = np.empty(0, np.int64)


class PickedRows(Rows):
    """It has a part for every process, as Rows does, even if that has none of the calls."""

    def __init__(
        self,
        source: Source,
        processes: Sequence[Process],
        ids: Mapping[Path, Ids],
        progress: Progress = ignore_progress,
        *,
        with_ancestors: bool = True,
        old_zones: Set[str] | None = None,
        gpu: bool | None = None,
    ) -> None:
        """`processes` are those of a summary, which knows if the collector needs its alias.

        The ancestors are the calls whose tags these inherit. Of `old_zones`, every row that a
        snapshot has is read too.
        """
        known = {process.file: process for process in processes}
        wanted_old = None if old_zones is None else zones_named(old_zones, gpu)
        whole = replace(source, chosen=None)

        def read(file: Path, file_progress: Progress) -> Part:
            given = ids.get(file, _NO_IDS).astype("<i8").tobytes()
            reading = whole.reading(file, file_progress)
            raw_process, table = read_with_retries(
                lambda: _replay.pick(reading, given, with_ancestors, wanted_old)
            )
            process = describe(file, raw_process)
            if file in known:
                process.zones.update(known[file].zones)
            return Part.of(process, table)

        self._hold(source, *read_each(whole, read, progress))
        self._numbers = {process.file: number for number, process in enumerate(self.processes)}
        self._orders = [np.argsort(part.rows["call_id"]) for part in self.parts]

    def positions_of(self, file: Path, ids: Ids) -> Positions:
        """It is -1 for a call that a running program has overwritten since it was picked."""
        number = self._numbers.get(file)
        if number is None or not len(self._orders[number]):
            return np.full(len(ids), -1)
        order, all_ids = self._orders[number], self.parts[number].rows["call_id"]
        found = order[np.searchsorted(all_ids[order], ids).clip(max=len(order) - 1)]
        return np.where(all_ids[found] == ids, self._offsets[number] + found, -1)
