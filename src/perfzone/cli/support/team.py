"""Helps a command that a launcher, such as mpiexec or srun, has started once for each rank."""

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
    """This process's place in the launcher's job."""

    rank: int
    ranks: int  # 0 if the launcher does not say
    name: str

    @staticmethod
    def found() -> Job | None:
        """None for a job of one rank, or of ranks that could not find each other."""
        rank, ranks, name = _marks.launcher()
        return Job(rank, ranks, name) if name and ranks != 1 else None

    def is_last_out(self, directory: Path) -> bool:
        """True for just one rank, once all have called this. None of them waits.

        Each leaves a file in a shared directory, and the one that renames the full directory wins.
        """
        if not self.ranks:
            return self.rank == 0
        exits = directory / f".exits-{self.name}"
        taken = directory / f".exits-{self.name}~"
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
    _, ranks, _ = _marks.launcher()
    return ranks > 1 and any(variable in os.environ for variable in _UNDER_MPI)


def is_leader() -> bool:
    """Whether this is the process that prints the result."""
    rank, _, _ = _marks.launcher()
    return rank == 0 or not _is_in_mpi_job()


def is_needed(source: Source, *, can_share: bool = True) -> bool:
    """Share the source's files out among the ranks, and return whether this one has work.

    Without mpi4py, the leader reads them all.
    """
    if _is_in_mpi_job() and can_share:
        with contextlib.suppress(ImportError, RuntimeError):
            from mpi4py import MPI

            source.team = MPI.COMM_WORLD if MPI.COMM_WORLD.size > 1 else None
    return is_leader() or source.team is not None
