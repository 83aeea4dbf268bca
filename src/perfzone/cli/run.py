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
from typing import Annotated, Literal

from cyclopts import Parameter

from perfzone import RecordingError, _marks
from perfzone.analysis.model import Profile
from perfzone.analysis.profile import build_profile
from perfzone.analysis.selection import Selection
from perfzone.analysis.warnings import is_about_counters
from perfzone.cli.support import preloading, simulators
from perfzone.cli.support.child import run_to_end
from perfzone.cli.support.program import require_program
from perfzone.cli.support.simulators import Simulator
from perfzone.cli.support.team import Job
from perfzone.cli.support.terminal import (
    NOT_MEASURABLE,
    UsageError,
    complain,
    die_of,
    explain_command,
    progress_bar,
    show,
)
from perfzone.recording.directory import MANIFEST, SUFFIX, open_source, pass_directory
from perfzone.recording.events import DEFAULT_EVENTS
from perfzone.recording.summary import read_summary
from perfzone.render.outline import has_own_zones
from perfzone.render.text import paragraph, report_lines
from perfzone.session.options import (
    AUTO,
    LOCAL_DIR,
    OUTPUT,
    PASS,
    RUN_ID,
    STRICT,
    ZONE,
    Settings,
    choose,
    for_children,
    for_recorder,
    is_on,
    plan_events,
)


def run(
    *program: Annotated[str, Parameter(allow_leading_hyphen=True)],
    output: Annotated[str | None, Parameter(alias="-o", env_var="PERFZONE_OUTPUT")] = None,
    events: Annotated[list[str] | None, Parameter(alias="-e")] = None,
    events_file: Path | None = None,
    scope: Literal["thread", "process"] | None = None,
    counter_sample: int | None = None,
    passes: Annotated[Literal["auto"] | None, Parameter(env_var="PERFZONE_PASSES")] = None,
    group_size: int | None = None,
    strict: bool | None = None,
    zone: list[str] | None = None,
    auto: bool | None = None,
    no_gc: bool | None = None,
    only: list[str] | None = None,
    skip_start: str | None = None,
    max_size: str | None = None,
    run_id: Annotated[str | None, Parameter(env_var="PERFZONE_RUN_ID")] = None,
    local_dir: Path | None = None,
    iree: Annotated[bool, Parameter(env_var="PERFZONE_IREE")] = False,
    simulator: Annotated[Simulator | None, Parameter(env_var="PERFZONE_SIMULATOR")] = None,
    roi: list[str] | None = None,
) -> int:
    """Record a program, print the report on stderr, and exit as the program did.

    Parameters
    ----------
    program
        SCRIPT, -m MODULE or -- COMMAND, and then its own arguments.
    output
        A new or empty directory for the recording. Default: a new one here.
    events
        Events and sets to count besides task-clock, page-faults and context-switches, such as
        ipc,L1-dcache-load-misses; see `perfzone events`. none records time alone.
    events_file
        A CSV file with rows of label,event.
    scope
        process also counts what the other threads do during each call. Default: thread.
    counter_sample
        Read the named events on a random 1 in this many calls.
    passes
        If the events do not all fit the PMU, run the program once for each group of them.
    group_size
        The most events in one such group. Default: as many as fit.
    strict
        Exit with status 3 if an event cannot be counted.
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
        Runs that share an id may record into one directory. Default: the launcher's job, if any.
    local_dir
        Write each file here, on the node's own disk, and move it to the recording at exit.
    iree
        Record the workgroups of IREE's CPU back end, and print its hook's statistics.
    simulator
        Tell this simulator where the regions of interest are. callgrind also runs the program
        under Valgrind, and records each region's simulated counts.
    roi
        The zones that are regions of interest, with wildcards. Repeatable. Default: DynoGraph's.
    """
    require_program("run", program)
    if iree and preloading.LIST_EVENTS in os.environ:
        from perfzone.cli.events import events as list_events

        list_events()
        return 0
    job = Job.found()
    try:
        settings = choose(
            events=preloading.with_iree_events(events) if iree else events,
            events_file=events_file,
            scope=scope,
            counter_sample=counter_sample,
            group_size=group_size,
            strict=strict,
            max_size=max_size,
            zones=zone,
            auto=auto,
            gc=False if no_gc else None,
            only=only,
            skip_start=skip_start,
        )
        settings[RUN_ID] = run_id or (job.name if job else secrets.token_hex(8))
        if local_dir:
            settings[LOCAL_DIR] = str(local_dir.absolute())
        extras = simulators.variables(simulator, roi, settings)
        extras |= preloading.iree_variables() if iree else {}
        plan = plan_events(settings)
        if job and output is None:
            output = f"{_stem(program)}-{job.name}.pz"
        directory, is_new = _claim(output, program, settings)
    except ValueError as error:
        raise UsageError(error) from None

    for warning in plan["warnings"] * (not job or not job.rank):  # while the run can be saved
        complain(warning)
    if plan["warnings"] and is_on(settings, STRICT):
        _release(directory, remove=is_new)
        return NOT_MEASURABLE
    try:
        with simulators.launching(simulator, program) as (command, more):
            event_sets = plan["event_sets"] if passes else 1
            status = _run_passes(command, directory, {**settings, **extras, **more}, event_sets)
    except OSError as error:
        _release(directory, remove=is_new)
        raise UsageError(f"cannot run {program[0]}: {error.strerror}") from None

    profile = None
    with contextlib.suppress(OSError):  # a closed stderr must not change the exit status
        profile = _read_profile(directory) if not job or job.is_last_out(directory) else None
        if profile and iree:
            _print_iree_statistics(directory)
        if profile:
            said = plan["warnings"]
            profile = simulators.with_unmatched_roi(profile, extras)
            _print_report(profile, directory, settings, said, keep_if_empty=output is not None)
    if status < 0:
        die_of(-status)
    if not status and is_on(settings, STRICT) and profile and _lacks_counters(profile):
        return NOT_MEASURABLE
    return status


def _run_passes(program: tuple[str, ...], directory: Path, settings: Settings, passes: int) -> int:
    """Stops at a pass that fails. Each reads the same input, if that is a file."""
    input_at, status = None, 0
    with contextlib.suppress(OSError):
        input_at = os.lseek(0, 0, os.SEEK_CUR)
    for number in range(1, passes + 1):
        variables = {OUTPUT: str(pass_directory(directory, number).absolute())}
        if passes > 1:
            complain(f"pass {number} of {passes}")
            variables[PASS] = str(number)
        if number > 1 and input_at is not None:
            os.lseek(0, input_at, os.SEEK_SET)
        environment = {**os.environ, **for_children({**settings, **variables})}
        status, _ = run_to_end(program, {**environment, "_PERFZONE_REPORTED": "1"})
        try:
            _marks.gather(*for_recorder({**settings, **variables}))
        except OSError as error:
            complain(error.strerror or "")
        if status:
            break
    return status


def _lacks_counters(profile: Profile) -> bool:
    return any(map(is_about_counters, profile.warnings)) or any(
        not sources
        for process in profile.processes
        for event, sources in process.sources.items()
        if event in DEFAULT_EVENTS
    )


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


def _stem(program: tuple[str, ...]) -> str:
    words = program[1:] if program[0] == sys.executable else program
    name = next((word for word in words if not word.startswith("-")), "run")
    return re.sub(r"[^\w.]+", "-", Path(name).name.removesuffix(".py")).strip("-.")[:40] or "run"


def _default_name(program: tuple[str, ...], attempt: int) -> str:
    return f"{_stem(program)}-{time.strftime('%Y%m%d-%H%M%S')}{f'-{attempt}' * (attempt > 1)}.pz"


def _release(directory: Path, *, remove: bool) -> None:
    """Give up a directory in which nothing was recorded, so that its name can be used again."""
    with contextlib.suppress(OSError):
        if not any(directory.glob(f"*{SUFFIX}")):
            (directory / MANIFEST).unlink()
            if remove:
                directory.rmdir()


def _read_profile(directory: Path) -> Profile | None:
    try:
        with progress_bar("Reading") as progress:
            return build_profile(read_summary(open_source(directory), False, progress))
    except RecordingError as error:
        complain(str(error))
        return None


def _print_iree_statistics(directory: Path) -> None:
    from perfzone.cli.iree import print_statistics

    try:
        print_statistics(directory, sys.stdout)
    except UsageError as error:
        complain(str(error))


def _print_report(
    profile: Profile, directory: Path, settings: Settings, said: list[str], *, keep_if_empty: bool
) -> None:
    usual, command = Selection(), explain_command(directory)
    lines = [
        *paragraph(""),
        *report_lines(usual.apply(profile), most_rows=usual.most_rows, said=said, explain=command),
    ]
    if settings[ZONE] and not profile.processes:
        lines += paragraph(
            f"Warning: --zone '{settings[ZONE]}' matched nothing: the program must be a Python "
            "that has perfzone installed, run without -E, -I or -S",
            "yellow",
        )
    elif settings[ZONE] and not has_own_zones(profile):
        lines += paragraph("Warning: no function that --zone chose was called", "yellow")
    if is_on(settings, AUTO) and not has_own_zones(profile):
        lines += paragraph(
            "Warning: --auto found no function of the program's own, and leaves installed packages "
            "out; name one, as in --zone 'package:Class.method' or --zone 'package.*:*'",
            "yellow",
        )
    if profile.processes or keep_if_empty:
        lines += paragraph(f"Recorded in {shlex.quote(str(directory))}", "dim")
    else:
        _release(directory, remove=True)
    show(lines, sys.stderr)
