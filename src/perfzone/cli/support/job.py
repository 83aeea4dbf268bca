"""Chooses which `perfzone run` prints the report, when a launcher has started one for each rank.

It is the last to leave of those that came. Each keeps a file beside the seats, named JOB.RANK.in
while its program runs and JOB.RANK.out afterwards.
"""

from __future__ import annotations

import contextlib
import os
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from perfzone import _marks
from perfzone.recording.attempts import SEATS

# Once its program has ended, a rank allows this long for ranks that have not come yet.
_SECONDS_FOR_LATECOMERS = 1
# The one rank that can be seen allows this long for the others to finish.
_SECONDS_FOR_UNSEEN_RANKS = 10
_POLL_SECONDS = 0.05


def start_task(*, is_new: bool) -> None:
    """Name this rank's task in the environment, where the program and the seats find it.

    With `is_new`, an earlier command in the same shell or script counts as another attempt.
    """
    for variable, task in _marks.task_variables().items():
        os.environ[variable] = f"{task} {secrets.token_hex(4)}" if is_new else task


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


class Attendance:
    """Which of a job's ranks have come to one recording, and which are still running."""

    def __init__(self, job: Job, recording: Path) -> None:
        self._job = job
        self._directory = recording.absolute() / SEATS
        self._unreported = self._directory / f"{job.name}.unreported"

    def arrive(self) -> None:
        with contextlib.suppress(OSError):
            self._file(self._job.rank, "in").write_text(f"{os.uname().nodename} {os.getpid()}")

    def leave(self) -> bool:
        """Returns whether this rank is to print the report."""
        try:
            # Of several that leave together, only one can remove this file.
            self._unreported.touch()
            self._file(self._job.rank, "in").rename(self._file(self._job.rank, "out"))
            if _is_under_slurm_pty():
                return self._job.rank == 0 and self._wait_for_unseen_ranks()
            _wait_until(lambda: not self._may_grow() or self._is_busy(), _SECONDS_FOR_LATECOMERS)
            if self._is_busy():
                return False
        except OSError:
            return self._job.rank == 0 and self._directory.parent.exists()
        try:
            self._unreported.unlink()
        except OSError:
            return False
        return True

    def absent(self) -> list[int]:
        """The ranks that the launcher announced, but that have not come."""
        try:
            return sorted(set(range(self._job.ranks)) - self._ranks("in", "out"))
        except OSError:
            return []

    def is_over(self) -> bool:
        """Whether every rank has come and gone, so that none can need the directory."""
        try:
            return not self._may_grow() and not self._is_busy()
        except OSError:
            return False

    def _wait_for_unseen_ranks(self) -> bool:
        _wait_until(lambda: not self._may_grow(), _SECONDS_FOR_LATECOMERS)
        _wait_until(lambda: not self._is_busy(), _SECONDS_FOR_UNSEEN_RANKS)
        return True

    def _may_grow(self) -> bool:
        return not self._job.ranks or len(self._ranks("in", "out")) < self._job.ranks

    def _is_busy(self) -> bool:
        return any(_is_running(self._file(rank, "in")) for rank in self._ranks("in"))

    def _file(self, rank: int, state: str) -> Path:
        return self._directory / f"{self._job.name}.{rank}.{state}"

    def _ranks(self, *states: str) -> set[int]:
        found = set()
        for name in os.listdir(self._directory):
            rank, _, state = name.removeprefix(f"{self._job.name}.").partition(".")
            if state in states and rank.isdecimal():
                found.add(int(rank))
        return found


def _is_running(file: Path) -> bool:
    """A rank that was killed leaves its file. That shows only on its own host."""
    try:
        host, _, pid = file.read_text(errors="replace").rpartition(" ")
    except FileNotFoundError:
        return False
    return host != os.uname().nodename or os.path.exists(f"/proc/{pid}")


def _is_under_slurm_pty() -> bool:
    """`srun --pty` gives rank 0 a terminal, and sends all the others' output to /dev/null.

    A launcher that is started from such a terminal passes the variable on, but uses pipes.
    """
    if "SLURM_PTY_PORT" not in os.environ or not _marks.launcher()[2].startswith(("slurm", "pmix")):
        return False
    return os.isatty(2) or os.path.samestat(os.fstat(2), os.stat(os.devnull))


def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
