"""Each process's totals by name, and its time in each frame, for comparing it with the others."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.directory import Progress, Source, read_each, read_steadily
from perfzone.recording.names import zones_named
from perfzone.recording.process import Process, describe

if TYPE_CHECKING:
    from perfzone._replay import RawPacedNode


@dataclass(slots=True)
class ZoneTotals:
    calls: int = 0
    total_ns: int = 0  # with recursion counted once
    self_ns: int = 0
    is_leaf: bool = True
    sampled_ns: int = 0  # the total of its costliest path
    samples: bytes = b""  # of that path's calls: ordinal, start and duration


@dataclass(frozen=True)
class Paced:
    process: Process
    zones: dict[str, ZoneTotals]
    frames: NDArray[np.int64]  # rows of index, duration, and the time in the zones asked for


def read_paces(
    source: Source, by_frame: Set[str] | None, progress: Progress
) -> tuple[list[Paced], list[str]]:
    """With `by_frame` it reads the frames, and otherwise the zones."""
    wanted = None if by_frame is None else zones_named(by_frame, gpu=False)

    def read(file: Path, file_progress: Progress) -> Paced:
        raw, (nodes, starts, times) = read_steadily(
            lambda: _replay.pace(source.reading(file, file_progress), wanted)
        )
        process = describe(file, raw)
        zones = {} if wanted else _by_name(process, nodes)
        return Paced(process, zones, _finished_frames(process, source, starts, times))

    paces, warnings = read_each(source, read, progress)
    return sorted(paces, key=lambda paced: paced.process.start_wall_ns), warnings


def _finished_frames(
    process: Process, source: Source, starts: bytes, times: bytes
) -> NDArray[np.int64]:
    indices, starts_ns, _ = np.frombuffer(starts, np.int64).reshape(-1, 3).T
    from_ns = max(process.snapshot.until_ns if process.snapshot else 0, source.from_ns)
    rows = np.column_stack([indices[:-1], np.diff(starts_ns), np.frombuffer(times, np.int64)[:-1]])
    in_window = (starts_ns[:-1] > from_ns) & (starts_ns[1:] <= min(source.to_ns, 2**63 - 1))
    whole: NDArray[np.int64] = rows[(np.diff(indices) == 1) & in_window]
    return whole


def _names_above(nodes: list[RawPacedNode], names: list[str], at: int) -> Iterator[str]:
    while nodes[at := nodes[at][0]][0] >= 0:
        if nodes[at][2]:
            yield names[at]


def _by_name(process: Process, nodes: list[RawPacedNode]) -> dict[str, ZoneTotals]:
    zones: dict[str, ZoneTotals] = {}
    kinds = [process.zone(node[1]) for node in nodes]
    names = [f"gpu:{zone.name}" if zone.gpu else zone.name for zone in kinds]
    for at, (parent, _, calls, total_ns, self_ns, samples) in enumerate(nodes):
        if parent < 0 or not calls:
            continue
        totals = zones.setdefault(names[at], ZoneTotals())
        totals.calls += calls
        totals.self_ns += self_ns
        totals.total_ns += total_ns * (names[at] not in _names_above(nodes, names, at))
        if total_ns >= totals.sampled_ns:
            totals.sampled_ns, totals.samples = total_ns, samples
        if nodes[parent][0] >= 0 and not kinds[at].automatic and names[parent] in zones:
            zones[names[parent]].is_leaf &= names[parent] == names[at]
    return zones
