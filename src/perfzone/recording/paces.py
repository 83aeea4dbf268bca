"""Reads a sample of each rank's calls, for each path of nested zones.

Ranks that make the same calls have the same ones in their samples, and these share an ordinal.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.clocks import shifts_to_one_clock
from perfzone.recording.directory import Progress, Source, read_each, read_with_retries
from perfzone.recording.process import Process, describe
from perfzone.recording.ranks import is_one_job

ZonePath = tuple[str, ...]  # the names of nested zones, from the outermost

# struct pz_sample in native/replay/pace.h. A call that is not systematic is there because it was
# among the slowest, or among those that ended longest after the previous one began.
_SAMPLE = np.dtype(
    [
        (field, "<i8")
        for field in ("ordinal", "start_ns", "duration_ns", "previous_start_ns", "is_systematic")
    ]
)


class SampledCalls(NamedTuple):
    """A sample of one process's calls on one path."""

    packed: bytes
    clock_shift_ns: int  # from this process's clock to the recording's

    def unpack(self) -> NDArray[np.void]:
        """The calls, with their times on the recording's clock."""
        calls = np.frombuffer(self.packed, _SAMPLE).copy()
        # The clocks of a damaged file can be further apart than 63 bits hold.
        shift_ns = np.uint64(self.clock_shift_ns % 2**64).view(np.int64)
        calls["start_ns"] += shift_ns
        calls["previous_start_ns"] += shift_ns
        return calls


@dataclass(frozen=True)
class RankSamples:
    """The samples of one process of a rank. They are of the program's own zones on the CPU."""

    rank: int
    paths: Mapping[ZonePath, SampledCalls]


def read_rank_samples(source: Source, progress: Progress) -> list[RankSamples]:
    """Processes that have no rank are left out, and so are all if they are of several jobs."""

    def read(file: Path, file_progress: Progress) -> tuple[Process, dict[ZonePath, bytes]]:
        raw, (nodes, _, _) = read_with_retries(
            lambda: _replay.pace(source.reading(file, file_progress), None, 0)
        )
        process = describe(file, raw)
        return process, _samples_by_path(process, nodes)

    results, _ = read_each(source, read, progress)
    if not is_one_job(process for process, _ in results):
        return []
    shifts_ns = shifts_to_one_clock([process for process, _ in results], source.from_ns)
    return [
        RankSamples(
            process.rank, {path: SampledCalls(packed, shift_ns) for path, packed in paths.items()}
        )
        for (process, paths), shift_ns in zip(results, shifts_ns, strict=True)
        if process.rank is not None
    ]


def _samples_by_path(process: Process, nodes: list[_replay.RawPacedNode]) -> dict[ZonePath, bytes]:
    path_of_node: dict[int, ZonePath] = {}
    samples = {}
    for index, (parent, number, _, _, _, packed) in enumerate(nodes):
        zone = process.zone(number)
        if parent < 0:  # A root stands for threads, and has no zone.
            path_of_node[index] = ()
        elif parent in path_of_node and not (zone.gpu or zone.automatic):
            path = (*path_of_node[parent], zone.name)
            path_of_node[index] = path
            if packed:
                samples[path] = packed
    return samples
