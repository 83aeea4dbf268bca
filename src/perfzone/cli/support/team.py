"""Shares the reading of a recording among the ranks, if mpiexec has started the command."""

import contextlib
import os

from perfzone import _marks
from perfzone.recording.directory import Source

_UNDER_MPI = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")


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
