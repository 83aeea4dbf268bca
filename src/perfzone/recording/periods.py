"""Finds the calls of a span of wall-clock time, without making a row for any.

This is the Python side of native/replay/period.h.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from perfzone import _replay
from perfzone._base.wall_times import Span
from perfzone.recording.boots import Boot
from perfzone.recording.clocks import shifts_to_wall_clock
from perfzone.recording.directory import END_OF_TIME, Progress, Source, ignore_progress, read_again
from perfzone.recording.names import zones_named
from perfzone.recording.parallel import read_in_parallel
from perfzone.recording.process import Process
from perfzone.recording.stack_files import Header
from perfzone.recording.summary import read_history
from perfzone.recording.whole_zones import glance_at_ends, guess_whole_zones


class Period(NamedTuple):
    span: Span  # It lies within the recording.
    windows: Mapping[Boot, tuple[int, int]]  # the same on each monotonic clock
    ids: Mapping[Path, bytes]  # the calls of each file, as `call_sets` packs them
    processes: Sequence[Process]  # all those of the recording
    recorded: Span  # all its time
    may_lack_tasks: bool = False  # Part of a file was skipped, in which one could have started.


def read_period(
    source: Source, find_span: Callable[[Span], Span], *, with_kept_rows: bool
) -> Period:
    """`find_span` is given the time that the recording covers, and returns the part to read.

    `with_kept_rows` takes in the old calls that a size limit kept for being slow.
    """
    glances = glance_at_ends(source)
    processes = [glance.process for glance in glances]
    samples = source.survey_samples().headers
    shifts_ns = shifts_to_wall_clock(samples) | shifts_to_wall_clock(processes)
    lives = list(_lives(processes, samples, shifts_ns, source))
    if history := read_history(source):
        lives.append(history.span)
    if not lives:
        raise ValueError("no process has recorded anything, so there is no time to choose from")
    recorded = Span(min(life.from_ns for life in lives), max(life.to_ns for life in lives))
    span = find_span(recorded)

    windows = {boot: _window(span, recorded, shift_ns) for boot, shift_ns in shifts_ns.items()}
    for whole, doubtful in guess_whole_zones(source, glances, windows, span.length_ns):
        ids, may_lack_tasks = _read_ids(source, processes, windows, whole, with_kept_rows)
        # A zone matters only if one of its calls lies across an end of the span.
        if not doubtful:
            break
        other_ids, _ = _read_ids(source, processes, windows, whole | doubtful, with_kept_rows)
        if ids == other_ids:
            break
    return Period(span, windows, ids, processes, recorded, may_lack_tasks)


def _read_ids(
    source: Source,
    processes: Sequence[Process],
    windows: Mapping[Boot, tuple[int, int]],
    whole_zones: set[str],
    with_kept_rows: bool,
) -> tuple[dict[Path, bytes], bool]:
    """The calls of each file, and `Period.may_lack_tasks`."""
    is_whole = zones_named(whole_zones, gpu=False)
    with_tasks = source.with_task_calls()
    inside = {each.file: windows[each.boot] for each in processes if _lived_in(each, windows)}

    def read(file: Path, progress: Progress) -> tuple[bytes, bool]:
        reading = with_tasks.reading(file, progress)
        _, found = read_again(
            file, lambda: _replay.period(reading, inside[file], is_whole, with_kept_rows)
        )
        return found

    found = read_in_parallel(list(inside), read, source.size_of, ignore_progress, None)
    ids = {each.file: b"" for each in processes}
    ids |= {file: each for file, (each, _) in zip(inside, found, strict=True)}
    return ids, any(may_lack_tasks for _, may_lack_tasks in found)


def _lived_in(process: Process, windows: Mapping[Boot, tuple[int, int]]) -> bool:
    """A GPU's zones can come after all that the process's own threads recorded."""
    from_ns, to_ns = windows[process.boot]
    may_go_on = process.state == "running" or bool(process.queues)
    return process.start_ns < to_ns and (may_go_on or process.end_ns >= from_ns)


def _lives(
    processes: Sequence[Process],
    samples: Sequence[Header],
    shifts_ns: Mapping[Boot, int],
    source: Source,
) -> Iterator[Span]:
    """When each file was being written. One that still is goes on until now."""
    files = [(each.boot, each.start_ns, each.end_ns, each.state == "running") for each in processes]
    for each in samples:
        end_ns = each.status.end_ns if each.status else each.start_ns
        files.append((each.boot, each.start_ns, end_ns, each.is_live))
    now_ns, window = source.now_ns(), source.window
    for boot, start_ns, end_ns, is_live in files:
        shift_ns = shifts_ns[boot]
        last_ns = max(end_ns, now_ns - shift_ns) if is_live else end_ns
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
