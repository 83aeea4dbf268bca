"""`perfzone run` starts a program with a recording in its environment, and reports at its end."""

import contextlib
import os
import secrets
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from perfzone import _marks
from perfzone._base.errors import RecordingError
from perfzone.analysis.model import Profile
from perfzone.analysis.profile import build_profile
from perfzone.analysis.selection import Selection
from perfzone.analysis.warnings import is_about_counters
from perfzone.cli.support import iree_hook, run_directory, simulators
from perfzone.cli.support.child import REPORT_FOLLOWS, run_to_end
from perfzone.cli.support.option_flags import option_values, with_option_flags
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
from perfzone.recording.directory import open_source, pass_directory
from perfzone.recording.events import DEFAULT_EVENTS
from perfzone.recording.summary import read_summary
from perfzone.render.outline import has_own_zones
from perfzone.render.text import paragraph, report_lines
from perfzone.session.event_plan import plan_events
from perfzone.session.options import Options


@with_option_flags
def run(
    *program: Annotated[str, Parameter(allow_leading_hyphen=True)],
    iree: Annotated[bool, Parameter(env_var="PERFZONE_IREE")] = False,
    simulator: Annotated[Simulator | None, Parameter(env_var="PERFZONE_SIMULATOR")] = None,
    roi: list[str] | None = None,
    **flags: Any,
) -> int:
    """Record a program, print the report on stderr, and exit as the program did.

    Parameters
    ----------
    program
        SCRIPT, -m MODULE or -- COMMAND, and then its own arguments.
    iree
        Record the workgroups of IREE's CPU back end, and print its hook's statistics.
    simulator
        Tell this simulator where the regions of interest are. callgrind also runs the program
        under Valgrind, and records each region's simulated counts.
    roi
        The zones that are regions of interest, with wildcards. Repeatable. Default: DynoGraph's.
    """
    require_program("run", program)
    if iree and iree_hook.LIST_EVENTS in os.environ:
        from perfzone.cli.events import events as list_events

        list_events()
        return 0
    given = option_values(flags)
    if iree:
        given["events"] = iree_hook.with_iree_events(given.get("events"))
    job = Job.found()
    output = given.get("output")
    if job and output is None:
        output = run_directory.name_for_job(program, job.name)
    try:
        options = _with_run_id(Options.choose(**given), job)
        variables = simulators.variables(simulator, roi, options)
        if iree:
            variables |= iree_hook.iree_variables()
        plan = plan_events(options)
        directory, is_new = run_directory.claim(output, program, options)
    except ValueError as error:
        raise UsageError(error) from None

    # These come before the program starts, while the user can still stop it and mend the options.
    if not job or job.rank == 0:
        for warning in plan["warnings"]:
            complain(warning)
    if plan["warnings"] and options.strict:
        run_directory.release(directory, remove=is_new)
        return NOT_MEASURABLE
    try:
        with simulators.launching(simulator, program) as (command, simulator_variables):
            passes = plan["event_sets"] if options.passes else 1
            status = _run_passes(
                command, directory, options, variables | simulator_variables, passes
            )
    except OSError as error:
        run_directory.release(directory, remove=is_new)
        raise UsageError(f"cannot run {program[0]}: {error.strerror}") from None

    profile = None
    with contextlib.suppress(OSError):  # A closed stderr must not change the exit status.
        if not job or job.is_last_out(directory):
            profile = _read_profile(directory)
        if profile:
            if iree:
                _print_iree_statistics(directory)
            profile = simulators.with_unmatched_roi(profile, variables)
            _print_report(
                profile, directory, options, plan["warnings"], keep_if_empty=output is not None
            )
    if status < 0:
        die_of(-status)
    if status == 0 and options.strict and profile and _lacks_counters(profile):
        return NOT_MEASURABLE
    return status


def _with_run_id(options: Options, job: Job | None) -> Options:
    if options.run_id:
        return options
    return options.replace(run_id=job.name if job else secrets.token_hex(8))


def _run_passes(
    program: tuple[str, ...],
    directory: Path,
    options: Options,
    variables: dict[str, str],
    passes: int,
) -> int:
    """Run the program once for each pass, or until it fails, and return its last status.

    Each pass reads the same standard input, if that is a file.
    """
    input_offset = None
    with contextlib.suppress(OSError):
        input_offset = os.lseek(0, 0, os.SEEK_CUR)
    status = 0
    for number in range(1, passes + 1):
        options = options.replace(output=pass_directory(directory, number).absolute())
        if passes > 1:
            complain(f"pass {number} of {passes}")
            options = options.replace(pass_number=number)
        if number > 1 and input_offset is not None:
            os.lseek(0, input_offset, os.SEEK_SET)
        environment = {**os.environ, **options.for_children(), **variables, **REPORT_FOLLOWS}
        status, _ = run_to_end(program, environment)
        try:
            _marks.gather(*options.for_recorder())
        except OSError as error:
            complain(error.strerror or "")
        if status:
            break
    return status


def _lacks_counters(profile: Profile) -> bool:
    if any(is_about_counters(warning) for warning in profile.warnings):
        return True
    for process in profile.processes:
        for event, sources in process.sources.items():
            if event in DEFAULT_EVENTS and not sources:
                return True
    return False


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
    profile: Profile,
    directory: Path,
    options: Options,
    already_said: list[str],
    *,
    keep_if_empty: bool,
) -> None:
    usual = Selection()
    command = explain_command(directory)
    lines = [
        *paragraph(""),
        *report_lines(
            usual.apply(profile), most_rows=usual.most_rows, said=already_said, explain=command
        ),
    ]
    if options.zones and not profile.processes:
        lines += paragraph(
            f"Warning: --zone '{options.zones}' matched nothing: the program must be a Python "
            "that has perfzone installed, run without -E, -I or -S",
            "yellow",
        )
    elif options.zones and not has_own_zones(profile):
        lines += paragraph("Warning: no function that --zone chose was called", "yellow")
    if options.auto and not has_own_zones(profile):
        lines += paragraph(
            "Warning: --auto found no function of the program's own, and leaves installed packages "
            "out; name one, as in --zone 'package:Class.method' or --zone 'package.*:*'",
            "yellow",
        )
    if profile.processes or keep_if_empty:
        lines += paragraph(f"Recorded in {shlex.quote(str(directory))}", "dim")
    else:
        run_directory.release(directory, remove=True)
    show(lines, sys.stderr)
