"""`perfzone stat` counts the events of a whole program or process, with no recording."""

import contextlib
import os
import resource
import signal
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
from rich.text import Text

from perfzone._base.resource_names import PEAK_RSS_GROWTH
from perfzone._base.text import byte_size
from perfzone.cli.support.child import run_to_end
from perfzone.cli.support.program import cannot_run, require_program
from perfzone.cli.support.streams import abandon_stdout
from perfzone.cli.support.terminal import (
    NOT_MEASURABLE,
    UsageError,
    check_writable,
    complain,
    die_of,
    write_result,
)
from perfzone.counting.events import or_default, resolve
from perfzone.counting.meter import Count, Meter, Reading, Target
from perfzone.counting.processes import resident_bytes, wait_for_end
from perfzone.render.counts import reading_lines, reading_meanings
from perfzone.render.json.counts import reading_as_dict
from perfzone.render.table import Legend
from perfzone.render.text import paragraph
from perfzone.session.options import Options

FLAG_GROUPS = {
    "What to count": "--events --events-file --strict",
    "A running process, or one CPU": "--pid --seconds --cpu",
}


class _Unmeasurable(Exception):
    """Under --strict, an event cannot be counted. The reason has been printed."""


def stat(
    *program: Annotated[str, Parameter(allow_leading_hyphen=True)],
    events: Annotated[list[str] | None, Parameter(alias="-e")] = None,
    events_file: Path | None = None,
    pid: Annotated[int | None, Parameter(alias="-p")] = None,
    cpu: int | None = None,
    seconds: float | None = None,
    strict: bool | None = None,
    format: Literal["text", "json"] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
) -> int:
    """Count the events of a whole program, or of one that is running.

    Parameters
    ----------
    program
        SCRIPT, -m MODULE or -- COMMAND, and then its own arguments. Its counts go to stderr.
    events
        Events and sets, between commas. Default: cycles, instructions, cache references and
        misses, and the two clocks.
    events_file
        A CSV file with rows of label,event.
    pid
        Count this process until it ends, or Ctrl-C. -1 is every process, on the CPU named.
    cpu
        Count only what happens on this CPU.
    seconds
        With --pid, stop after this long.
    strict
        Exit with status 3 if an event cannot be counted.
    format
        Default: json if the output file ends in .json, or else text.
    output
        Write to this file.

    Examples
    --------
    Count the page faults and the bytes that a script reads and writes:
        perfzone stat -e page-faults,io app.py
    """
    if pid is None:
        require_program("stat", program, "or --pid")
    has_both = pid is not None and bool(program)
    has_bad_seconds = seconds is not None and (bool(program) or not 0 < seconds < 1e9)
    if has_both or has_bad_seconds:
        raise UsageError("give either a program, or --pid and perhaps --seconds above 0")
    try:
        options = Options.choose(events=events, events_file=events_file, strict=strict, zones="")
        wanted = or_default(options.events)
        resolve(wanted)
        target = Target.of(pid, cpu, None)
        check_writable(output)
        if program:
            reading, status = _count_program(program, wanted, target, options.strict)
        else:
            reading = _count_process(pid or os.getpid(), wanted, target, options.strict, seconds)
            status = 0
    except (ValueError, ProcessLookupError) as error:
        raise UsageError(getattr(error, "strerror", error)) from None
    except _Unmeasurable:
        return NOT_MEASURABLE
    try:
        write_result(
            format,
            output,
            lambda: reading_as_dict(reading),
            lambda: _lines(reading),
            sys.stderr if program else sys.stdout,
        )
    except (UsageError, OSError) as error:
        if status == 0:
            raise
        complain(str(error))  # The program's own failure matters more, so its status is kept.
        abandon_stdout()
    if status < 0:
        die_of(-status)
    is_any_missing = any(count.value is None for count in reading.counts.values())
    if status == 0 and options.strict and is_any_missing:
        return NOT_MEASURABLE
    return status


def _lines(reading: Reading) -> Iterator[Text]:
    for line in reading_lines(reading):
        yield from paragraph(line) if line.endswith(".") else [Text(line)]
    meanings = reading_meanings(reading)
    yield Text()
    yield from Legend().define(meanings, meanings)


def _start(events: str, target: Target, strict: bool) -> Meter:
    # Each counted thread takes some descriptors, so their limit is raised as far as it goes.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    meter = Meter(events, target)
    if strict and meter.warnings:
        complain("; ".join(meter.warnings))
        raise _Unmeasurable
    meter.raw.start()
    return meter


def _count_program(
    program: tuple[str, ...], events: str, target: Target, strict: bool
) -> tuple[Reading, int]:
    meters: list[Meter] = []

    def attach(pid: int) -> None:
        meters.append(_start(events, replace(target, pid=pid, threads=True, on_exec=True), strict))

    try:
        status, usage = run_to_end(program, os.environ, attach, lambda: meters[0].raw.stop())
    except OSError as error:
        raise cannot_run(program, error) from None
    reading = meters[0].read()
    if target.cpu < 0:
        counts = {
            label: _with_rusage_fallback(usage, count) for label, count in reading.counts.items()
        }
        reading = replace(reading, counts=counts)
    return reading, status


def _with_rusage_fallback(usage: resource.struct_rusage, count: Count) -> Count:
    """The kernel keeps a few counts for every process, whatever perf allows."""
    if count.event == PEAK_RSS_GROWTH and usage.ru_minflt:
        return _peak_of_program(usage)
    cpu_ns = round((usage.ru_utime + usage.ru_stime) * 1e9)
    values = {
        "context-switches": usage.ru_nvcsw + usage.ru_nivcsw,
        "task-clock": cpu_ns,
        "cpu-clock": cpu_ns,
    }
    if count.value is not None or count.event not in values:
        return count
    # No program runs without a page fault. A sandbox that reports none, as gVisor does, does not
    # count switches either, and its CPU time is 0 until the first tick.
    is_kept = usage.ru_minflt or (count.event != "context-switches" and cpu_ns)
    if not is_kept:
        return count
    reason = "from getrusage, which also counts the starting of the program"
    return Count(count.event, values[count.event], "estimated", reason, source="getrusage")


def _peak_of_program(usage: resource.struct_rusage) -> Count:
    """A program starts with no memory, so its whole peak is growth.

    The peak that the kernel keeps also covers the time before exec, when it was a copy of us.
    """
    peak = usage.ru_maxrss * 1024
    _, own_peak = resident_bytes()
    if peak <= own_peak:
        reason = (
            f"the kernel gives a program's peak only above that of its launcher, which is "
            f"{byte_size(own_peak)}; `perfzone run -e memory` has no such limit"
        )
        return Count(PEAK_RSS_GROWTH, None, "missing", reason)
    reason = "from getrusage, which gives the peak of the program or of its largest child"
    return Count(PEAK_RSS_GROWTH, peak, "estimated", reason, source="getrusage")


def _count_process(
    pid: int, events: str, target: Target, strict: bool, seconds: float | None
) -> Reading:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    meter = _start(events, target, strict)
    with contextlib.suppress(KeyboardInterrupt, ProcessLookupError):
        if seconds is None and sys.stderr.isatty():
            complain("counting; Ctrl-C stops")
        wait_for_end(pid, seconds)
    meter.raw.stop()
    return meter.read()
