"""Writes the warnings that a reader should see before trusting a recording's numbers."""

import collections
import re
from collections.abc import Iterator, Sequence

from perfzone._base.text import counted, ranks_in_words
from perfzone._base.wall_times import wall_time
from perfzone.analysis.idle_options import describe_idle_options
from perfzone.analysis.naming import describe_misfits
from perfzone.recording.clocks import shifts_to_wall_clock
from perfzone.recording.directory import WHOLE_RECORDING, Remark
from perfzone.recording.labels import process_label
from perfzone.recording.process import GpuLosses, Process, distinct_notes

_MAX_THREADS_NAMED = 3
_MAX_ZONES_NAMED = 8
_MAX_FUNCTIONS_SUGGESTED = 5

# The CPU time of threads without zones earns a warning only above both of these. The second is
# relative to the CPU time of the threads with zones.
_MIN_OTHER_WORK_NS = 20_000_000
_MIN_OTHER_WORK_RATIO = 0.25


def recording_warnings(
    processes: Sequence[Process], window: tuple[int, int], *, has_history: bool = False
) -> list[str]:
    """The warnings about what those processes lost or left unfinished, each given once.

    With a history there were other processes too, so these cannot show that an option did nothing.
    """
    wall_shifts_ns = shifts_to_wall_clock(processes)
    warnings: list[str] = []
    for process in processes:
        who = process_label(process, with_host=len(wall_shifts_ns) > 1)
        warnings += _losses(process, who)
        warnings += _open_calls(process, who, wall_shifts_ns[process.boot])
        warnings += process.warnings
        warnings += _window_cut_by_size_limit(process, who, window)
    warnings += describe_gpu_losses(GpuLosses.total(process.gpu_losses for process in processes))
    warnings += _getrusage_fallbacks(processes)
    warnings += _unseen_wake_ups(processes)
    if not has_history:
        warnings += _unmatched_patterns(processes)
        warnings += describe_idle_options(processes)
    return list(dict.fromkeys(warnings))


def why_incomplete(processes: Sequence[Process], warnings: Sequence[str]) -> str | None:
    """Why the calls that were read are not all those that one run finished, or None if they are.

    `warnings` are those of `read_each`, about the recording's set of files.
    """
    if faults := [warning for warning in warnings if not isinstance(warning, Remark)]:
        return faults[0]
    if any(each.damaged or each.dropped or each.failure for each in processes):
        return "some calls were dropped or are damaged"
    if any(process.state == "ended" and process.buffered for process in processes):
        return "a process ended before it had written all its calls"
    if missing_ranks(processes):
        return "a rank is missing"
    return None


def is_about_counters(warning: str) -> bool:
    """Whether it is one of the two warnings that the recorder gives for an event with no count."""
    return warning.startswith(("cannot count", "some calls lack counters"))


def missing_ranks(processes: Sequence[Process]) -> list[int]:
    """The ranks that the launcher started but that left no file."""
    expected = max((process.ranks for process in processes), default=0)
    return sorted(set(range(expected)) - {process.rank for process in processes})


def describe_missing_ranks(processes: Sequence[Process]) -> Iterator[str]:
    if missing := missing_ranks(processes):
        yield (
            f"there is no file from {ranks_in_words(missing)}: a rank leaves none if it never "
            "reaches a zone, and under --local-dir a killed one's stays on its node"
        )


def describe_gpu_losses(lost: GpuLosses) -> Iterator[str]:
    if lost.unresolved:
        yield (
            f"no result came for {counted(lost.unresolved, 'GPU zone')}; submit the work, and wait "
            "for the device before the recording stops"
        )
    if lost.skipped:
        yield (
            f"skipped {counted(lost.skipped, 'GPU zone')} whose queue could take no timestamp, as "
            "during the capture of a CUDA graph"
        )
    if lost.late:
        yield (
            f"{counted(lost.late, 'GPU zone')} came for a frame that had left the live history, "
            "which pz.set_frame_history() lengthens; the recording has them all"
        )


def cpu_times(processes: Sequence[Process]) -> tuple[int, int]:
    """The nanoseconds of the threads with zones, and without, as noted by each file that closed."""
    own_ns = 0
    other_ns = 0
    for process in processes:
        for key, text in process.notes:
            times = re.fullmatch(r"(\d{1,19}) (\d{1,19})", text) if key == "cpu" else None
            if times:
                own_ns += int(times[1])
                other_ns += int(times[2])
    return own_ns, other_ns


def describe_other_work(processes: Sequence[Process], window: tuple[int, int]) -> Iterator[str]:
    """Warn if threads that have no zones did much of the work."""
    own_ns, other_ns = cpu_times(processes)
    threshold_ns = max(_MIN_OTHER_WORK_NS, own_ns * _MIN_OTHER_WORK_RATIO)
    if window == WHOLE_RECORDING and other_ns > threshold_ns:
        yield (
            f"other threads, which have no zones, did {other_ns / (own_ns + other_ns):.0%} of the "
            "work and are in no counter; --scope process adds them"
        )


def _window_cut_by_size_limit(process: Process, who: str, window: tuple[int, int]) -> Iterator[str]:
    from_ns, _ = window
    if process.snapshot and window != WHOLE_RECORDING and from_ns <= process.snapshot.until_ns:
        yield (
            f"{who} reached its size limit, so the earliest calls of this view are missing; "
            "the whole recording has them in its totals"
        )


def _losses(process: Process, who: str) -> Iterator[str]:
    if process.damaged and process.state == "running":
        yield (
            f"{who} is reusing its file faster than it can be read, so calls are missing; "
            "raise --max-size, or read it later"
        )
    elif process.damaged:
        yield f"{process.file} is damaged or cut short; what could not be verified is left out"
    if process.failure:
        yield (
            f"{who} could not write all of its recording ({process.failure}); "
            f"{process.dropped:,} calls were dropped"
        )
    if process.state == "ended" and process.buffered:
        yield f"{who} ended without closing its buffered file; its last calls may be missing"


def _open_calls(process: Process, who: str, wall_shift_ns: int) -> Iterator[str]:
    """Warn of the zones that a process was still inside when its records end."""
    is_detached = process.state == "closed" and ("attached", "1") in process.notes
    if process.state == "running" or is_detached or ("saved", "1") in process.notes:
        return
    threads = [thread for thread in process.threads.values() if thread.open_calls]
    for thread in threads[:_MAX_THREADS_NAMED]:
        where = f"inside {_abbreviated_path([call.zone for call in thread.open_calls])}"
        since = f"entered at {wall_time(thread.open_calls[-1].start_ns + wall_shift_ns)}"
        if process.failure or process.damaged:
            yield f"the records of {who} stop {where} (thread {thread.name}), {since}"
        elif thread.exited:
            yield f"thread {thread.name} of {who} exited {where}, {since}"
        elif process.state == "closed":
            yield f"{who} stopped recording {where} (thread {thread.name}), {since}"
        else:
            yield f"{who} ended {where} (thread {thread.name}), {since}"
    if len(threads) > _MAX_THREADS_NAMED:
        yield f"{who} had {len(threads) - _MAX_THREADS_NAMED:,} more threads inside zones"
    if process.state == "ended" and process.waiting_calls:
        waiting = collections.Counter(call.zone for call in process.waiting_calls)
        zones = [f"{zone} ({calls:,})" for zone, calls in waiting.most_common(_MAX_ZONES_NAMED)]
        oldest = wall_time(min(call.start_ns for call in process.waiting_calls) + wall_shift_ns)
        yield f"{who} ended while tasks waited inside {', '.join(zones)}, the oldest since {oldest}"


def _abbreviated_path(zones: Sequence[str]) -> str:
    if len(zones) > _MAX_ZONES_NAMED:
        half = _MAX_ZONES_NAMED // 2
        zones = [*zones[:half], f"({len(zones) - _MAX_ZONES_NAMED:,} more)", *zones[-half:]]
    return " > ".join(zones)


def _unmatched_patterns(processes: Sequence[Process]) -> Iterator[str]:
    """Warn of each pattern of --zone or --only that matched nothing in any process."""
    notes = distinct_notes(processes)
    for key, pattern in notes:
        if key == "pattern" and ("matched", pattern) not in notes:
            yield _unmatched_zone_option(pattern, notes)
        elif key == "only":
            zones = (zone for process in processes for zone in process.zones.values())
            yield from describe_misfits("--only", pattern, zones)


def _unmatched_zone_option(pattern: str, notes: list[tuple[str, str]]) -> str:
    # A "near" note holds a pattern, and then the names of the functions that resemble it.
    similar: list[str] = []
    for key, text in notes:
        if key == "near" and text.startswith(f"{pattern} "):
            similar += text.split()[1:]
    if similar:
        names = list(dict.fromkeys(similar))[:_MAX_FUNCTIONS_SUGGESTED]
        advice = f"near it: {', '.join(names)}"
    else:
        advice = "it names Python functions of modules that the program loads"
    return f"--zone '{pattern}' matched nothing; {advice}"


def _getrusage_fallbacks(processes: Sequence[Process]) -> Iterator[str]:
    """Warn if the default counters had to be read without perf events."""
    for process in processes:
        for event in process.events:
            if event.is_polled and event.fallback_reason:
                yield (
                    f"{event.fallback_reason}. Without perf, the default counters come from "
                    "getrusage, whose page-faults include those inside system calls"
                )


def _unseen_wake_ups(processes: Sequence[Process]) -> Iterator[str]:
    for process in processes:
        if reason := process.why_wake_ups_unseen:
            yield f"{reason}. So a wait for a CPU after a wake-up may count as blocked"
