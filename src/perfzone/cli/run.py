"""perfzone run"""

import contextlib
import itertools
import os
import re
import secrets
import shlex
import sys
import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from perfzone import RecordingError, _marks
from perfzone._settings import OUTPUT, RUN_ID, ZONE, Settings, choose, for_children, for_recorder
from perfzone.analysis.profile import build_profile
from perfzone.analysis.selection import Selection
from perfzone.cli.child import run_to_end
from perfzone.cli.terminal import UsageError, complain, die_of, progress_bar, show
from perfzone.recording.directory import MANIFEST, SUFFIX, open_source
from perfzone.recording.summary import read_summary
from perfzone.render.text import paragraph, report_lines


def run(
    *program: Annotated[str, Parameter(allow_leading_hyphen=True)],
    output: Annotated[str | None, Parameter(alias="-o", env_var="PERFZONE_OUTPUT")] = None,
    events: Annotated[list[str] | None, Parameter(alias="-e")] = None,
    zone: list[str] | None = None,
    auto: bool | None = None,
    no_gc: bool | None = None,
    only: list[str] | None = None,
    skip_start: str | None = None,
    max_size: str | None = None,
    run_id: Annotated[str | None, Parameter(env_var="PERFZONE_RUN_ID")] = None,
) -> int:
    """Record a program, print the report on stderr, and exit as the program did.

    Parameters
    ----------
    program
        SCRIPT, -m MODULE or -- COMMAND, and then its own arguments.
    output
        A new or empty directory for the recording. Default: a new one here.
    events
        none records time alone. Default: task-clock, page-faults and context-switches.
    zone
        Make zones of the functions that match MODULE:FUNCTION, with wildcards. Repeatable.
    auto
        Make zones of the program's own functions, but for those too short to measure.
    no_gc
        Leave out garbage collections.
    only
        Record only the zones whose names match this pattern. Repeatable.
    skip_start
        Leave out the calls that begin in the first part of each process, such as 2s.
    max_size
        Of each process's file, such as 256M. Older calls then stay as totals. Default: 1G.
    run_id
        Runs that share an id may record into one directory.
    """
    if not program or program[0].startswith("-") or not program[0]:
        problem = f"run has no option {program[0]}" if program else "run needs a program"
        raise UsageError(f"{problem}; give [OPTIONS] and then SCRIPT, -m MODULE or -- COMMAND")
    try:
        settings = choose(events, max_size, only, skip_start, zone, auto, False if no_gc else None)
        settings[RUN_ID] = run_id or secrets.token_hex(8)
        directory, is_new = _claim(output, program, settings)
    except ValueError as error:
        raise UsageError(error) from None

    settings[OUTPUT] = str(directory.absolute())
    try:
        status = run_to_end(
            program, {**os.environ, **for_children(settings), "_PERFZONE_REPORTED": "1"}
        )
    except OSError as error:
        _release(directory, remove=is_new)
        raise UsageError(f"cannot run {program[0]}: {error.strerror}") from None

    with contextlib.suppress(OSError):  # a closed stderr must not change the exit status
        _print_report(directory, settings, keep_if_empty=output is not None)
    if status < 0:
        die_of(-status)
    return status


def _claim(output: str | None, program: tuple[str, ...], settings: Settings) -> tuple[Path, bool]:
    """Reserve the directory, and say whether it had to be made."""
    for attempt in itertools.count(1):
        directory = _default_name(program, attempt) if output is None else output
        is_new = not os.path.lexists(directory)
        try:
            _marks.claim(*for_recorder({**settings, OUTPUT: directory}))
            break
        except OSError as error:
            if output is not None or not os.path.lexists(directory):
                raise UsageError(error.strerror) from None
    return Path(directory), is_new


def _default_name(program: tuple[str, ...], attempt: int) -> str:
    words = program[1:] if program[0] == sys.executable else program
    name = next((word for word in words if not word.startswith("-")), "run")
    stem = re.sub(r"[^\w.]+", "-", Path(name).name.removesuffix(".py")).strip("-.")[:40] or "run"
    return f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}{f'-{attempt}' * (attempt > 1)}.pz"


def _release(directory: Path, *, remove: bool) -> None:
    """Give up a directory in which nothing was recorded, so that its name can be used again."""
    with contextlib.suppress(OSError):
        if not any(directory.glob(f"*{SUFFIX}")):
            (directory / MANIFEST).unlink()
            if remove:
                directory.rmdir()


def _print_report(directory: Path, settings: Settings, *, keep_if_empty: bool) -> None:
    try:
        with progress_bar("Reading") as progress:
            profile = build_profile(read_summary(open_source(directory), False, progress))
    except RecordingError as error:
        complain(str(error))
        return
    lines = [*paragraph(""), *report_lines(Selection().apply(profile))]
    if settings[ZONE] and not profile.processes:
        lines += paragraph(
            f"Warning: --zone '{settings[ZONE]}' matched nothing: the program must be a Python "
            "that has perfzone installed, run without -E, -I or -S",
            "yellow",
        )
    if profile.processes or keep_if_empty:
        lines += paragraph(f"Recorded in {shlex.quote(str(directory))}", "dim")
    else:
        _release(directory, remove=True)
    show(lines, sys.stderr)
