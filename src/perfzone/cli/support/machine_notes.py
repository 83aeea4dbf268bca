"""Runs the program of `perfzone run` while the launcher notes what the machine does."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from perfzone.cli.support.child import run_to_end
from perfzone.cli.support.job import Job
from perfzone.compacting.limits import Limits
from perfzone.noting.noter import Noter, Settings
from perfzone.session.option_kinds import is_on
from perfzone.session.options import Options
from perfzone.session.sampler import max_bytes

_SHARE_OF_MAX_SIZE = 1 / 16
_MOST_BYTES = 2 << 20
# A report reads the notes of every host, so those of a large job are kept smaller.
_MOST_BYTES_OF_A_JOB = 32 << 20
_LEAST_BYTES = 64 << 10


def is_refused(flag: bool) -> bool:
    """Whether --no-machine or its variable turns the notes off."""
    return flag or is_on(os.environ.get("PERFZONE_NO_MACHINE", ""))


def run_with_notes(
    command: Sequence[str],
    environment: Mapping[str, str],
    options: Options,
    limits: Limits | None,
    started: Callable[[int], None],
) -> int:
    """Calls `started` and returns the program's status, as `run_to_end` does."""
    job = Job.found()
    share_of_job = _MOST_BYTES_OF_A_JOB / (job.ranks if job and job.ranks else 1)
    share = limits.notes_bytes / 2 if limits else max_bytes(options) * _SHARE_OF_MAX_SIZE
    limit_bytes = min(_MOST_BYTES, share, share_of_job)
    settings = Settings(
        directory=Path(options.output),
        rank=job.rank if job else None,
        limit_bytes=max(int(limit_bytes), _LEAST_BYTES),
        is_on_shared_disk=bool(options.local_dir),
    )
    noter = Noter(settings)

    def tell_both(pid: int) -> None:
        noter.program_started(pid)
        started(pid)

    noter.start()
    try:
        status, usage = run_to_end(command, environment, started=tell_both)
        noter.program_ended(status, usage)
    finally:
        noter.finish()
    return status
