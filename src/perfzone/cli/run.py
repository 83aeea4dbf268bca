"""`perfzone run` starts a program with a recording in its environment, and reports at its end."""

import contextlib
import os
import secrets
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from perfzone import _marks
from perfzone._base.errors import RecordingError
from perfzone._base.installation import describe_missing_packages
from perfzone.analysis.model import Profile
from perfzone.cli.support import (
    iree_hook,
    machine_notes,
    run_directory,
    run_report,
    service,
    simulators,
)
from perfzone.cli.support.child import REPORT_FOLLOWS, run_to_end
from perfzone.cli.support.job import Attendance, Job, start_task
from perfzone.cli.support.option_flags import option_values, with_option_flags
from perfzone.cli.support.preloading import preload_variables
from perfzone.cli.support.program import cannot_run, require_program
from perfzone.cli.support.run_directory import RunDirectory
from perfzone.cli.support.simulators import Simulator
from perfzone.cli.support.streams import abandon_stdout
from perfzone.cli.support.strict import lacks_counters
from perfzone.cli.support.terminal import NOT_MEASURABLE, UsageError, complain, die_of
from perfzone.compacting.limits import Limits
from perfzone.recording.attempts import later_attempts
from perfzone.recording.directory import Source, pass_directory
from perfzone.session import sampler
from perfzone.session.event_plan import plan_events
from perfzone.session.options import Options

FLAG_GROUPS = {
    "Where the recording goes": "--output --max-size",
    "Zones without edits": "--auto --zone --requests --otel --torch --annotations --capture",
    "Recording less": "--only --skip-start --paused --no-gc",
    "Stack samples, and the machine": "--stacks --no-stacks --no-machine",
    "Counters": "--events --events-file --scope --counter-sample --passes --group-size --strict",
    "A long-running service": "--append --max-total --keep --history-by",
    "A cluster job": "--run-id --local-dir",
    "Other tools": "--nvtx --iree --simulator --roi",
}
PLACEHOLDERS = {"--output": "DIR"}


@with_option_flags
def run(
    *program: Annotated[str, Parameter(allow_leading_hyphen=True)],
    no_stacks: bool = False,
    no_machine: bool = False,
    iree: bool = False,
    simulator: Simulator | None = None,
    roi: list[str] | None = None,
    **flags: Any,
) -> int:
    """Record a program, print the report on stderr, and exit as the program did.

    Parameters
    ----------
    program
        SCRIPT, -m MODULE or -- COMMAND, and then its own arguments.
    no_stacks
        Do not sample the stacks. No line of code can then be named.
    no_machine
        Do not note what the machine does, such as throttling and other busy processes.
    iree
        Record the workgroups of IREE's CPU back end, and print its hook's statistics.
    simulator
        Tell this simulator where the regions of interest are. callgrind also runs the program
        under Valgrind, and records each region's simulated counts.
    roi
        The zones that are regions of interest: a name, a short name or wildcards. Repeatable.
        Default: the regions of DynoGraph's hooks.

    Examples
    --------
    Record a script into the directory app.pz:
        perfzone run -o app.pz app.py
    Make zones of its own functions, with no edits:
        perfzone run --auto app.py
    Also count the memory that each call allocates:
        perfzone run -e memory app.py
    Record any other command, such as a C program, a server or mpiexec:
        perfzone run -- python app.py
    """
    require_program("run", program)
    iree = iree_hook.is_wanted(iree)
    simulator = simulators.chosen(simulator)
    if iree and iree_hook.LIST_EVENTS in os.environ:
        from perfzone.cli.events import events as list_events

        list_events()
        return 0
    given = option_values(flags)
    if iree:
        given["events"] = iree_hook.with_iree_events(given.get("events"))
    given |= _choice_of_stacks(given, no_stacks, simulator)
    job = Job.found()
    output = given.get("output")
    try:
        options = Options.choose(**given)
        sampler.chosen_rate(options)
        if options.paused and options.passes:
            raise ValueError("each pass must record the same calls, so --passes takes no --paused")
        limits = service.chosen_limits(options, run_directory.manifest_to_join(output, options))
        options = service.with_limits(options, limits)
        start_task(is_new=not options.run_id)
        options = _with_run_id(options, job)
        variables = simulators.variables(simulator, roi, options)
        plan = plan_events(options)
        variables |= preload_variables(plan, iree=iree)
        directory = run_directory.claim(output, program, options, job)
    except ValueError as error:
        raise UsageError(error) from None

    options = options.replace(run_id=directory.run_id)
    if limits:
        service.save_limits(directory.path, limits)
    attendance = Attendance(job, directory.path) if job and not options.one_attempt else None
    if attendance:
        attendance.arrive()
    # These come before the program starts, while the user can still stop it and mend the options.
    if not job or job.rank == 0:
        for warning in plan["warnings"]:
            complain(warning)
        run_report.tell_of_pause(directory.path, options)
    if plan["warnings"] and options.strict:
        _give_up(directory, attendance)
        return NOT_MEASURABLE
    try:
        with simulators.launching(simulator, program) as (command, simulator_variables):
            passes = plan["event_sets"] if options.passes else 1
            status = _run_passes(
                command,
                directory.path,
                options,
                variables | simulator_variables,
                passes,
                limits,
                takes_notes=not machine_notes.is_refused(no_machine),
            )
    except OSError as error:
        _give_up(directory, attendance)
        raise cannot_run(program, error) from None

    profile = None
    try:
        if attendance.leave() if attendance else _reports_alone(directory, options, job):
            profile = _report(
                directory,
                options,
                attendance,
                variables=variables,
                already_said=plan["warnings"],
                iree=iree,
                keep_if_empty=output is not None or limits is not None,
            )
    except OSError as error:  # The program has run, and its exit status must not be lost.
        complain(f"cannot report on {directory.path}: {error.strerror}")
    except ModuleNotFoundError as error:
        problem = describe_missing_packages(error, for_command=True) or error
        complain(f"cannot report on {directory.path}: {problem}")
    if status < 0:
        die_of(-status)
    if status == 0 and options.strict and profile and lacks_counters(profile):
        return NOT_MEASURABLE
    return status


def _choice_of_stacks(
    given: dict[str, Any], no_stacks: bool, simulator: Simulator | None
) -> dict[str, Any]:
    if "stacks" in given and no_stacks:
        raise UsageError("--stacks and --no-stacks cannot go together; give just one")
    if "stacks" in given and simulator:
        raise UsageError("under a simulator, samples would be of the simulator; leave out --stacks")
    return {"stacks": False} if no_stacks or simulator else {}


def _reports_alone(directory: RunDirectory, options: Options, job: Job | None) -> bool:
    """A service's restart must not wait for the report of all its past."""
    if job and job.rank:
        return False
    if not options.one_attempt or options.strict or run_report.is_quick_to_read(directory.path):
        return True
    place = shlex.quote(str(directory.path))
    complain(f"recorded in {place}; `perfzone report {place}` reads it")
    return False


def _give_up(directory: run_directory.RunDirectory, attendance: Attendance | None) -> None:
    """Release the directory of a program that has not started, unless other ranks still use it."""
    if not attendance or (attendance.leave() and attendance.is_over()):
        directory.release()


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
    limits: Limits | None,
    *,
    takes_notes: bool,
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
        if number > 1:
            try:
                _marks.claim(*options.for_recorder())
            except OSError as error:
                complain(f"{error.strerror}; the other passes are left out")
                break
        try:
            # The compactor is told of the end last, when it can take the sampler's files too.
            with service.compacting(directory, limits) as started, _sampling(options) as sampled:
                environment = {**os.environ, **sampled.for_children(), **_marks.ticket()}
                environment |= variables | REPORT_FOLLOWS
                if takes_notes:
                    status = machine_notes.run_with_notes(
                        program, environment, options, limits, started
                    )
                else:
                    status, _ = run_to_end(program, environment, started=started)
        finally:
            _gather(options)
        for attempt in later_attempts(Path(options.output)):
            _gather(options.replace(output=attempt))
        if status:
            break
    return status


@contextlib.contextmanager
def _sampling(options: Options) -> Iterator[Options]:
    """Runs a sampler unless that is turned off, and gives the options that have its name."""
    started = None if options.stacks.is_refused else sampler.try_to_start(options, is_child=True)
    try:
        yield options.replace(sampler=started.name if started else "")
    finally:
        if started and (status := started.finish()):
            complain(sampler.describe_death(-status))


def _gather(options: Options) -> None:
    try:
        _marks.gather(*options.for_recorder())
    except OSError as error:
        complain(error.strerror or "")


def _report(
    directory: RunDirectory,
    options: Options,
    attendance: Attendance | None,
    *,
    variables: dict[str, str],
    already_said: list[str],
    iree: bool,
    keep_if_empty: bool,
) -> Profile | None:
    """Print the report, and return its profile.

    If the program was a launcher that started its job again, the last attempt gets one too.
    """
    attempts = {directory.attempt: directory.path}
    if not (attendance or options.one_attempt) and (later := later_attempts(directory.path)):
        attempts[directory.attempt + len(later)] = later[-1]
    profile = None
    for attempt, path in attempts.items():
        found = run_report.read_run(path, options)
        if not found:
            continue
        profile, warnings = found
        if attendance:
            profile = run_report.with_absent_ranks(profile, attendance.absent())
        if iree:
            _print_iree_statistics(path)
        costliest = run_report.read_lines(profile, path)
        is_empty = not costliest and _has_no_trace_of_calls(profile, path)
        profile = simulators.with_unmatched_roi(profile, variables)
        is_removed = is_empty and not keep_if_empty and (not attendance or attendance.is_over())
        if is_removed:
            directory.release()
        place = None if is_removed else run_report.describe_place(path, attempt)
        run_report.print_report(
            profile,
            path,
            warnings=warnings,
            already_said=already_said,
            place=place,
            costliest=costliest,
        )
    return profile


def _has_no_trace_of_calls(profile: Profile, directory: Path) -> bool:
    """A warning may be of a process that could not record. One about samples is not."""
    if profile.processes:
        return False
    return set(profile.warnings) <= set(Source(directory).survey_samples().warnings)


def _print_iree_statistics(directory: Path) -> None:
    from perfzone.cli.iree import print_statistics

    try:
        print_statistics([directory], sys.stdout)
    except (UsageError, RecordingError) as error:
        complain(str(error))
    except OSError as error:
        complain(f"cannot write IREE's statistics to standard output: {error.strerror}")
        abandon_stdout()
