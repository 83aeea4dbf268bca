"""Says in words what a reader should know before trusting a recording's numbers."""

from collections.abc import Iterator, Sequence

from perfzone.recording.process import Process

_THREADS_NAMED = 3
_ZONES_NAMED = 8


def describe_trouble(processes: Sequence[Process]) -> list[str]:
    several_hosts = len({process.host for process in processes}) > 1
    warnings: list[str] = []
    for process in processes:
        who = f"process {process.pid}" + (f" on {process.host}" if several_hosts else "")
        warnings += [*_losses(process, who), *_open_calls(process, who), *process.warnings]
    return list(dict.fromkeys([*warnings, *_lesser_sources(processes)]))


def _losses(process: Process, who: str) -> Iterator[str]:
    if process.damaged:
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
    threads = [thread for thread in process.threads if thread.open_zones]
    for thread in threads[:_THREADS_NAMED]:
        where = f"inside {_path(thread.open_zones)}"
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


def _path(zones: Sequence[str]) -> str:
    if len(zones) > _ZONES_NAMED:
        half = _ZONES_NAMED // 2
        zones = [*zones[:half], f"({len(zones) - _ZONES_NAMED:,} more)", *zones[-half:]]
    return " > ".join(zones)


def _lesser_sources(processes: Sequence[Process]) -> Iterator[str]:
    for process in processes:
        for event in process.events:
            if event.trouble and "getrusage" in event.sources:
                yield (
                    f"{event.trouble}, so counters come from getrusage: each zone costs "
                    "microseconds, and page-faults includes those inside system calls"
                )
