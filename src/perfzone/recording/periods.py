"""Finds the calls of a span of wall-clock time, without making a row for any.

This is the Python side of native/replay/period.h.
"""

from __future__ import annotations

import collections
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from perfzone import _replay
from perfzone._base.service_names import REQUEST, TASK
from perfzone._base.wall_times import Span
from perfzone.recording.boots import Boot
from perfzone.recording.clocks import shifts_to_wall_clock
from perfzone.recording.directory import END_OF_TIME, Source, ignore_progress, read_again
from perfzone.recording.names import zones_named
from perfzone.recording.process import Process
from perfzone.recording.stack_files import Header
from perfzone.recording.summary import Summary, read_summary

_UNITS = {REQUEST, TASK}  # of a service's work


class Period(NamedTuple):
    span: Span  # It lies within the recording.
    windows: Mapping[Boot, tuple[int, int]]  # the same on each monotonic clock
    ids: Mapping[Path, bytes]  # the calls of each file, as `call_sets` packs them
    processes: Sequence[Process]  # all those of the recording


def read_period(
    source: Source, find_span: Callable[[Span], Span], *, with_kept_rows: bool
) -> Period:
    """`find_span` is given the time that the recording covers, and returns the part to read.

    `with_kept_rows` takes in the old calls that a size limit kept for being slow.
    """
    summary = read_summary(source, by_thread=False)
    processes = [process for process, _ in summary.processes]
    samples = source.survey_samples().headers
    shifts_ns = shifts_to_wall_clock(samples) | shifts_to_wall_clock(processes)
    lives = list(_lives(processes, samples, shifts_ns, source.window))
    if not lives:
        raise ValueError("no process has recorded anything, so there is no time to choose from")
    recorded = Span(min(life.from_ns for life in lives), max(life.to_ns for life in lives))
    span = find_span(recorded)

    windows = {boot: _window(span, recorded, shift_ns) for boot, shift_ns in shifts_ns.items()}
    is_whole = zones_named(_whole_zones(summary, span), gpu=False)

    def calls_of(process: Process) -> bytes:
        reading = source.with_task_calls().reading(process.file, ignore_progress)
        window = windows[process.boot]
        _, ids = read_again(
            process.file, lambda: _replay.period(reading, window, is_whole, with_kept_rows)
        )
        return ids

    return Period(span, windows, {each.file: calls_of(each) for each in processes}, processes)


def _lives(
    processes: Sequence[Process],
    samples: Sequence[Header],
    shifts_ns: Mapping[Boot, int],
    window: tuple[int, int],
) -> Iterator[Span]:
    """When each file was being written. One that still is goes on until now."""
    files = [(each.boot, each.start_ns, each.end_ns, each.state == "running") for each in processes]
    for each in samples:
        end_ns = each.status.end_ns if each.status else each.start_ns
        files.append((each.boot, each.start_ns, end_ns, each.is_live))
    for boot, start_ns, end_ns, is_live in files:
        shift_ns = shifts_ns[boot]
        last_ns = max(end_ns, time.time_ns() - shift_ns) if is_live else end_ns
        from_ns, to_ns = max(start_ns, window[0]), min(last_ns, window[1])
        if from_ns <= to_ns:
            yield Span(from_ns + shift_ns, to_ns + shift_ns)


def _window(span: Span, recorded: Span, shift_ns: int) -> tuple[int, int]:
    """An end that is the recording's own leaves nothing out."""
    from_ns, to_ns = (min(max(ns - shift_ns, 0), END_OF_TIME) for ns in span)
    return (
        from_ns if span.from_ns > recorded.from_ns else 0,
        to_ns if span.to_ns < recorded.to_ns else END_OF_TIME,
    )


def _whole_zones(summary: Summary, span: Span) -> set[str]:
    """The zones whose calls are taken or left with all that is inside them.

    They are a service's requests and tasks. In another program they are the zones that repeat, and
    are short beside the span: a zone around the whole program, or around a worker's loop, is not.
    """
    repeating, long = set(), set()
    for process, nodes in summary.processes:
        calls: collections.Counter[str] = collections.Counter()
        for node in nodes:
            if node["parent"] < 0:
                continue
            name = process.zone(node["zone"]).name
            calls[name] += node["calls"]
            if node["unfinished"] > node["calls"] or node["max_ns"] > span.length_ns / 2:
                long.add(name)
        repeating |= {name for name, count in calls.items() if count > 1 or name in _UNITS}
    return (repeating & _UNITS) or (repeating - long)
