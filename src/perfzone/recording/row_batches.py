"""Gives any number of calls as small sets of rows, so that their samples can be joined to them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from perfzone._base.errors import RecordingError
from perfzone.recording.batches import FileBatches
from perfzone.recording.directory import Source
from perfzone.recording.names import ZoneFilter
from perfzone.recording.parts import Part
from perfzone.recording.process import Process
from perfzone.recording.rows import Positions, Rows

Sieve = Callable[[NDArray[np.void]], NDArray[np.bool_]]  # says which of some rows to take


class _BatchRows(Rows):
    def __init__(self, source: Source, part: Part) -> None:
        self._hold(source, [part], [])


def finished_calls(
    source: Source, process: Process, wanted: ZoneFilter | None, sieve: Sieve
) -> Iterator[tuple[Rows, Positions]]:
    """Batches of rows, and those in each that are taken. `process` must have its threads."""
    try:
        for batch in FileBatches(source, process.file, wanted):
            for part in batch:
                at = np.flatnonzero((part.rows["duration_ns"] >= 0) & sieve(part.rows))
                if len(at):
                    yield _BatchRows(source, replace(part, process=process)), at
    except (OSError, ValueError) as error:
        raise RecordingError(f"cannot read {process.file} again: {error}") from None
