"""Gives any number of calls as small sets of rows, so that their samples can be joined to them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Set
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.directory import Source
from perfzone.recording.parts import Part
from perfzone.recording.process import Process
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.walking import walk


class _BatchRows(Rows):
    def __init__(self, source: Source, part: Part) -> None:
        self._hold(source, [part], [])


def finished_calls(
    source: Source,
    process: Process,
    names: Set[str] | None,
    is_taken: Callable[[Part], NDArray[np.bool_]],
) -> Iterator[tuple[Rows, Positions]]:
    """Batches of the CPU's calls, and those in each that are taken. `process` has its threads."""
    for part in walk(source, [process], names):
        at = np.flatnonzero((part.rows["duration_ns"] >= 0) & is_taken(part))
        if len(at):
            yield _BatchRows(source, replace(part, process=process)), at
