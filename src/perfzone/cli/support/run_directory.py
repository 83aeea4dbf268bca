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
from perfzone.recording.directory import MANIFEST, SUFFIX, discard, pass_directory
from perfzone.recording.folders import Folder
from perfzone.recording.roster import read_manifest
from perfzone.session.options import Options

_MOST_STEM_CHARACTERS = 40
_JOIN_TRIES = 3


@dataclass(frozen=True)
class RunDirectory:
    path: Path
    attempt: int  # which start of its job this is, counted from 1
    made: tuple[Path, ...]  # the directories that had to be made for it, innermost first
    run_id: str
    is_shared: bool = False  # with other launchers, earlier or later

    def release(self) -> None:
        """Give it up if nothing was recorded, so that its name can be used again."""
        if self.is_shared:
            return
        with contextlib.suppress(OSError):
            if not any(self.path.glob(f"*{SUFFIX}")) and not later_attempts(self.path):
                shutil.rmtree(self.path / SEATS, ignore_errors=True)
                discard(self.path)
                _remove_empty(self.made)


def claim(
    output: str | None, program: tuple[str, ...], options: Options, job: Job | None
) -> RunDirectory:
    """Reserve the directory. Raises UsageError if it cannot be had."""
    if options.append and output is not None:
        return _join(output, options)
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
            if error.errno != errno.EEXIST:
                raise UsageError(error.strerror) from None
            is_restarted_job = _is_requeued() and not options.one_attempt
            if attempt == 1 and output is not None and not is_restarted_job:
                raise UsageError(
                    f"{output} already holds another recording; add --append to join it, or choose "
                    "a new or empty directory"
                ) from None
        else:
            if not job or options.one_attempt or _marks.take_seat(os.fsencode(name)):
                break
            with contextlib.suppress(OSError):
                _marks.gather(*for_recorder)  # This ends the claim.
    is_shared = bool(job) and options.one_attempt
    return RunDirectory(Path(name), attempt, made, options.run_id, is_shared)


def manifest_to_join(output: str | None, options: Options) -> dict[str, str]:
    """That of the recording which --append is to join, or nothing. Raises UsageError."""
    if not options.append:
        return {}
    if output is None:
        raise UsageError("--append needs -o, to name the directory that each restart joins")
    try:
        manifest = read_manifest(Folder(Path(output))) or {}
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
    if "window" in manifest or pass_directory(Path(output), 2).exists():
        kind = "a copy of a part of a recording" if "window" in manifest else "made with --passes"
        raise UsageError(
            f"{output} is {kind}, so --append cannot add to it; choose a new or empty directory"
        )
    return manifest


def _join(output: str, options: Options) -> RunDirectory:
    """The run takes the id of the recording that is there, which another may be making just now."""
    path = Path(output)
    made = tuple(_missing_directories(path))
    for tries_left in reversed(range(_JOIN_TRIES)):
        options = options.replace(run_id=manifest_to_join(output, options).get("run"))
        try:
            _marks.claim(*options.replace(output=output).for_recorder())
            break
        except OSError as error:
            if error.errno != errno.EEXIST or not tries_left:
                _remove_empty(made)
                raise UsageError(error.strerror) from None
        # The claim has waited for an empty manifest to be written, so its maker was killed.
        with contextlib.suppress(OSError):
            if not (path / MANIFEST).stat().st_size:
                (path / MANIFEST).write_text(f"run={options.run_id}\n")
    return RunDirectory(path, 1, made, options.run_id, is_shared=True)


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
    return RunDirectory(path, 1, (path,), options.run_id)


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
