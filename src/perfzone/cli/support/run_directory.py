"""Names and reserves the directory that `perfzone run` records into."""

import contextlib
import errno
import itertools
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from perfzone import _marks
from perfzone.cli.support.job import Job
from perfzone.cli.support.terminal import UsageError
from perfzone.recording.attempts import SEATS, attempt_directory, later_attempts
from perfzone.recording.directory import SUFFIX, discard
from perfzone.session.options import Options

_MOST_STEM_CHARACTERS = 40


@dataclass(frozen=True)
class RunDirectory:
    path: Path
    attempt: int  # which start of its job this is, counted from 1
    made: tuple[Path, ...]  # the directories that had to be made for it, innermost first

    def release(self) -> None:
        """Give it up if nothing was recorded, so that its name can be used again."""
        with contextlib.suppress(OSError):
            if not any(self.path.glob(f"*{SUFFIX}")) and not later_attempts(self.path):
                shutil.rmtree(self.path / SEATS, ignore_errors=True)
                discard(self.path)
                _remove_empty(self.made)


def claim(
    output: str | None, program: tuple[str, ...], options: Options, job: Job | None
) -> RunDirectory:
    """Reserve the directory. Raises UsageError if it cannot be had."""
    if output is None and job is None:
        return _claim_new(program, options)
    for attempt in itertools.count(1):
        if output is not None:
            # The first is passed on as it was given, so that an empty name is refused.
            name = output if attempt == 1 else str(attempt_directory(Path(output), attempt))
        elif job:
            name = _name_for_job(program, job, attempt)
        made = tuple(_missing_directories(Path(name)))
        for_recorder = options.replace(output=name).for_recorder()
        try:
            _marks.claim(*for_recorder)
        except OSError as error:
            _remove_empty(made)
            may_go_on = attempt > 1 or output is None or _is_requeued()
            if error.errno != errno.EEXIST or not may_go_on:
                raise UsageError(error.strerror) from None
        else:
            if not job or _marks.take_seat(os.fsencode(name)):
                break
            with contextlib.suppress(OSError):
                _marks.gather(*for_recorder)  # This ends the claim.
    return RunDirectory(Path(name), attempt, made)


def _claim_new(program: tuple[str, ...], options: Options) -> RunDirectory:
    """The name comes from the program and the time, and is numbered only if it exists."""
    for number in itertools.count(1):
        path = Path(_default_name(program, number))
        try:
            path.mkdir()
        except FileExistsError:
            continue
        except OSError:
            pass  # The claim fails too, and says why.
        break
    try:
        _marks.claim(*options.replace(output=path).for_recorder())
    except (OSError, ValueError) as error:
        _remove_empty((path,))
        raise UsageError(getattr(error, "strerror", error)) from None
    return RunDirectory(path, 1, (path,))


def _is_requeued() -> bool:
    """A job that Slurm has requeued finds its own earlier recording, and must still run."""
    return os.environ.get("SLURM_RESTART_COUNT", "0") not in ("", "0")


def _missing_directories(path: Path) -> Iterator[Path]:
    return itertools.takewhile(lambda each: not os.path.lexists(each), [path, *path.parents])


def _remove_empty(directories: tuple[Path, ...]) -> None:
    for directory in directories:
        with contextlib.suppress(OSError):
            directory.rmdir()


def _name_for_job(program: tuple[str, ...], job: Job, attempt: int) -> str:
    """The default name under a launcher. It has no time in it, so that all ranks agree on it."""
    label = f"-attempt-{attempt}" if attempt > 1 else ""
    return f"{_stem(program)}-{job.name.rstrip('-')}{label}.pz"


def _default_name(program: tuple[str, ...], number: int) -> str:
    ending = f"-{number}" if number > 1 else ""
    return f"{_stem(program)}-{time.strftime('%Y%m%d-%H%M%S')}{ending}.pz"


def _stem(program: tuple[str, ...]) -> str:
    """The name of the script, module or command, made safe for a file's name."""
    command = b"".join(os.fsencode(word) + b"\0" for word in program)
    words = os.fsdecode(_marks.mask_command(command)).split("\0")[:-1]
    if program[0] == sys.executable:
        del words[0]
    target = next((word for word in words if not word.startswith("-")), "run")
    name = Path(target).name.removesuffix(".py")
    safe = re.sub(r"[^\w.]+", "-", name).strip("-.")
    return safe[:_MOST_STEM_CHARACTERS] or "run"
