"""Says in words what a reader should know before trusting a recording's numbers."""

import collections
import difflib
import fnmatch
import re
from collections.abc import Iterator, Sequence

from perfzone._base.text import counted, ranks_in_words
from perfzone.recording.directory import END_OF_TIME
from perfzone.recording.events import DEFAULT_EVENTS
from perfzone.recording.process import GpuLosses, Process

_THREADS_NAMED = 3
_ZONES_NAMED = 8
_LEAST_OTHER_WORK_NS, _LEAST_OTHER_SHARE = 20_000_000, 0.25


def describe_trouble(processes: Sequence[Process], window: tuple[int, int]) -> list[str]:
    several_hosts = len({process.host for process in processes}) > 1
    warnings: list[str] = []
    for process in processes:
        who = f"process {process.pid}" + (f" on {process.host}" if several_hosts else "")
        who = who if process.rank is None else f"rank {process.rank} ({who})"
        warnings += [*_losses(process, who), *_open_calls(process, who), *process.warnings]
        if (
            process.snapshot
            and window != (0, END_OF_TIME)
            and window[0] <= process.snapshot.until_ns
        ):
            warnings.append(
                f"{who} reached its size limit, so the earliest calls of this view are missing; "
                "the whole recording has them in its totals"
            )
    lost = GpuLosses.total(process.gpu_losses for process in processes)
    warnings += describe_gpu_losses(lost)
    return list(dict.fromkeys([*warnings, *_lesser_sources(processes), *_unmatched(processes)]))


def why_incomplete(processes: Sequence[Process], unreadable: Sequence[str]) -> str | None:
    """Why calls that ended are not among those read. `unreadable` are the reader's warnings."""
    if unreadable or any(each.damaged or each.dropped or each.failure for each in processes):
        return "some calls were dropped or are damaged"
    if any(process.state == "ended" and process.buffered for process in processes):
        return "a process ended before it had written all its calls"
    return "a rank is missing" if missing_ranks(processes) else None


def is_about_counters(warning: str) -> bool:
    """Whether it is one of the recorder's two for an event that has no count."""
    return warning.startswith(("cannot count", "some calls lack counters"))


def missing_ranks(processes: Sequence[Process]) -> list[int]:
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


def describe_other_work(processes: Sequence[Process], window: tuple[int, int]) -> Iterator[str]:
    """Each process that closed its file noted the CPU time of threads with and without zones."""
    notes = [text for process in processes for key, text in process.notes if key == "cpu"]
    times = [found for text in notes if (found := re.fullmatch(r"(\d{1,19}) (\d{1,19})", text))]
    own_ns, other_ns = (sum(int(found[at]) for found in times) for at in (1, 2))
    if window == (0, END_OF_TIME) and other_ns > max(
        _LEAST_OTHER_WORK_NS, own_ns * _LEAST_OTHER_SHARE
    ):
        yield (
            f"other threads, which have no zones, did {other_ns / (own_ns + other_ns):.0%} of the "
            "work and are in no counter; --scope process adds them"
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


def _open_calls(process: Process, who: str) -> Iterator[str]:
    if process.state == "running":
        return
    threads = [thread for thread in process.threads.values() if thread.open_calls]
    for thread in threads[:_THREADS_NAMED]:
        where = f"inside {_path([call.zone for call in thread.open_calls])}"
        if process.failure or process.damaged:
            yield f"the records of {who} stop {where} (thread {thread.name})"
        elif thread.exited:
            yield f"thread {thread.name} of {who} exited {where}"
        elif process.state == "closed":
            yield f"{who} stopped recording {where} (thread {thread.name})"
        else:
            yield f"{who} ended {where} (thread {thread.name})"
    if len(threads) > _THREADS_NAMED:
        yield f"{who} had {len(threads) - _THREADS_NAMED:,} more threads inside zones"
    if process.state == "ended" and process.waiting_calls:
        waiting = collections.Counter(call.zone for call in process.waiting_calls)
        yield f"{who} ended while tasks waited inside " + ", ".join(
            f"{zone} ({calls:,})" for zone, calls in waiting.most_common(_ZONES_NAMED)
        )


def _unmatched(processes: Sequence[Process]) -> Iterator[str]:
    notes = dict.fromkeys(note for process in processes for note in process.notes)
    for key, pattern in notes:
        if key == "pattern" and ("matched", pattern) not in notes:
            near = [text for key, text in notes if key == "near" and text.startswith(f"{pattern} ")]
            names = dict.fromkeys(name for text in near for name in text.split()[1:])
            hint = (
                f"near it: {', '.join(list(names)[:5])}"
                if names
                else "it names Python functions of modules that the program loads"
            )
            yield f"--zone '{pattern}' matched nothing; {hint}"
        elif (
            key == "only"
            and pattern
            and not any(_has_match(process, pattern) for process in processes)
        ):
            names = dict.fromkeys(
                zone.name
                for process in processes
                for zone in process.zones.values()
                if zone.name != process.zone(0).name
            )
            near = difflib.get_close_matches(pattern, names, cutoff=0.4)
            yield f"--only '{pattern}' matched no zone" + f"; near it: {', '.join(near)}" * bool(
                near
            )


def _has_match(process: Process, patterns: str) -> bool:
    return any(
        zone.name == pattern or fnmatch.fnmatchcase(zone.name, pattern)
        for zone in process.zones.values()
        for pattern in patterns.split(",")
    )


def _path(zones: Sequence[str]) -> str:
    if len(zones) > _ZONES_NAMED:
        half = _ZONES_NAMED // 2
        zones = [*zones[:half], f"({len(zones) - _ZONES_NAMED:,} more)", *zones[-half:]]
    return " > ".join(zones)


def _lesser_sources(processes: Sequence[Process]) -> Iterator[str]:
    for process in processes:
        for event in process.events:
            if event.trouble and "getrusage" in event.sources and event.name in DEFAULT_EVENTS:
                yield (
                    f"{event.trouble}. Until then the default counters come from getrusage: each "
                    "zone costs microseconds, and page-faults includes those inside system calls "
                    "and, rarely, one of the recorder's"
                )
