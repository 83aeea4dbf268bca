"""Names and reserves the directory that `perfzone run` records into."""

import contextlib
import itertools
import os
import re
import sys
import time
from pathlib import Path

from perfzone import _marks
from perfzone.cli.support.terminal import UsageError
from perfzone.recording.directory import MANIFEST, SUFFIX
from perfzone.session.options import Options

_MOST_STEM_CHARACTERS = 40


def claim(output: str | None, program: tuple[str, ...], options: Options) -> tuple[Path, bool]:
    """Reserve the directory, and say whether it had to be made.

    With no `output`, the name comes from the program and the time, and is numbered if it is taken.
    """
    for attempt in itertools.count(1):
        directory = _default_name(program, attempt) if output is None else output
        is_new = not os.path.lexists(directory)
        try:
            _marks.claim(*options.replace(output=directory).for_recorder())
            break
        except OSError as error:
            if output is not None or not os.path.lexists(directory):
                raise UsageError(error.strerror) from None
    return Path(directory), is_new


def release(directory: Path, *, remove: bool) -> None:
    """Give up a directory in which nothing was recorded, so that its name can be used again."""
    with contextlib.suppress(OSError):
        if not any(directory.glob(f"*{SUFFIX}")):
            (directory / MANIFEST).unlink()
            if remove:
                directory.rmdir()


def name_for_job(program: tuple[str, ...], job: str) -> str:
    """The default name under a launcher. It has no time in it, so that all ranks agree on it."""
    return f"{_stem(program)}-{job}.pz"


def _default_name(program: tuple[str, ...], attempt: int) -> str:
    number = f"-{attempt}" if attempt > 1 else ""
    return f"{_stem(program)}-{time.strftime('%Y%m%d-%H%M%S')}{number}.pz"


def _stem(program: tuple[str, ...]) -> str:
    """The name of the script, module or command, made safe for a file's name."""
    words = program[1:] if program[0] == sys.executable else program
    target = next((word for word in words if not word.startswith("-")), "run")
    name = Path(target).name.removesuffix(".py")
    safe = re.sub(r"[^\w.]+", "-", name).strip("-.")
    return safe[:_MOST_STEM_CHARACTERS] or "run"
