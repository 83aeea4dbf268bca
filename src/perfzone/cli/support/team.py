"""For a command that a launcher has started once for each rank."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from perfzone import _marks
from perfzone.recording.directory import Source

_UNDER_MPI = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")


@dataclass(frozen=True)
class Job:
    rank: int
    ranks: int
    name: str

    @staticmethod
    def found() -> Job | None:
        """None for a job of one rank, or of ranks that could not find each other."""
        rank, ranks, name = _marks.launcher()
        return Job(rank, ranks, name) if name and ranks != 1 else None

    def is_last_out(self, directory: Path) -> bool:
        """True for just one rank, once all have been here. None of them waits."""
        if not self.ranks:
            return not self.rank
        exits, taken = directory / f".exits-{self.name}", directory / f".exits-{self.name}~"
        exits.mkdir(exist_ok=True)
        (exits / str(self.rank)).touch()
        try:
            if len(os.listdir(exits)) < self.ranks:
                return False
            exits.rename(taken)
        except FileNotFoundError:
            return False
        with contextlib.suppress(OSError):
            for file in taken.iterdir():
                file.unlink()
            taken.rmdir()
        return True


def _is_in_mpi_job() -> bool:
    return _marks.launcher()[1] > 1 and any(variable in os.environ for variable in _UNDER_MPI)


def is_leader() -> bool:
    return not _is_in_mpi_job() or _marks.launcher()[0] == 0


def is_needed(source: Source, *, can_share: bool = True) -> bool:
    """Has the ranks share the source's files. Without mpi4py, the leader reads them all."""
    if _is_in_mpi_job() and can_share:
        with contextlib.suppress(ImportError, RuntimeError):
            from mpi4py import MPI

            source.team = MPI.COMM_WORLD if MPI.COMM_WORLD.size > 1 else None
    return is_leader() or source.team is not None
