"""Writes a report's notes of what the machine withheld from a run. A quiet machine gets none."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from perfzone._base.text import byte_size, counted, duration, percent
from perfzone._base.units import MILLISECOND_NS
from perfzone.recording.machine import NO_LIMIT, Machine, Period, machine_of
from perfzone.recording.summary import Summary

# A note needs this share of the run, and this much time.
_LEAST_SHARE = 0.02
_LEAST_NS = 200 * MILLISECOND_NS
_LEAST_STOLEN_SHARE = 0.1
_LEAST_SWAPPED_BYTES = 16 << 20
_FULL_SHARE = 0.8  # of a memory limit


class _Finding(NamedTuple):
    severity: float
    text: str


def periods_of_run(summary: Summary, machine: Machine) -> list[Period]:
    """Those of a machine's periods in which the summary's calls could have run."""
    from_ns, to_ns = summary.window_on(machine.boot)
    processes = [
        each for each, _ in summary.processes if machine_of(summary.machines, each) is machine
    ]
    if processes:
        from_ns = max(from_ns, min(each.start_ns for each in processes))
    if processes and all(each.state == "closed" for each in processes):
        to_ns = min(to_ns, max(each.end_ns for each in processes))
    return machine.between(from_ns, to_ns)


def cpus_in_words(limit: float) -> str:
    """As in "0.5 CPU" or "2 CPUs"."""
    return f"{limit:.3g} CPU{'s' if limit > 1 else ''}"


def cpu_limits(summary: Summary) -> str | None:
    """The run's CPU limits in words, or None if they are not known."""
    periods = [each for machine in summary.machines for each in periods_of_run(summary, machine)]
    limits = {each.cpu_limit for each in periods if each.cpu_limit is not None}
    # A wrapper takes a moment to put the program under its limit.
    if finite := sorted(limits - {NO_LIMIT}):
        return _limits_in_words(finite)
    return "none" if limits else None


def describe_machines(summary: Summary) -> Iterator[str]:
    """Each kind of note is given once, for the host on which it is worst."""
    by_host = [(each.host, periods_of_run(summary, each)) for each in summary.machines]
    checks: list[Callable[[Sequence[Period]], _Finding | None]]
    checks = [_throttling, _hidden_throttling, _stolen_time, _swapping, _full_memory]
    for check in checks:
        found = [(finding, host) for host, periods in by_host if (finding := check(periods))]
        if not found:
            continue
        (_, text), host = max(found)
        if len({host for host, _ in by_host}) > 1:
            others = f", the worst of {counted(len(found), 'host')}" if len(found) > 1 else ""
            text = f"on {host}{others}, {text}"
        yield f"{text[0].upper()}{text[1:]}."


def _share_of(periods: Sequence[Period], ns: int) -> float:
    """That time's share of the periods, or 0 if it is too little to tell of."""
    share = min(ns / max(sum(each.length_ns for each in periods), 1), 1)
    return share if ns >= _LEAST_NS and share >= _LEAST_SHARE else 0


def _limits_in_words(limits: Sequence[float]) -> str:
    if min(limits) == max(limits):
        return cpus_in_words(limits[0])
    return f"{min(limits):.3g} to {cpus_in_words(max(limits))}"


def _throttling(periods: Sequence[Period]) -> _Finding | None:
    """The kernel's throttled time is a sum over CPUs, so the share is that of quota periods."""
    throttled = [each for each in periods if each.throttled_periods and each.cpu_limit]
    ns = sum((each.throttled_periods or 0) * (each.quota_period_ns or 0) for each in throttled)
    if not (share := _share_of(periods, ns)):
        return None
    limits = _limits_in_words([each.cpu_limit or 0 for each in throttled])
    return _Finding(
        share,
        f"the container was throttled in {percent(share)} of the run's quota periods of "
        f"{duration(throttled[-1].quota_period_ns)}: its limit is {limits}",
    )


def _hidden_throttling(periods: Sequence[Period]) -> _Finding | None:
    ns = sum(each.throttled_ns or 0 for each in periods if each.cpu_limit is None)
    if not (share := _share_of(periods, ns)):
        return None
    return _Finding(
        share,
        f"the container was throttled for {duration(ns)} in all, by the CPU limit of a control "
        "group above it, such as its pod's",
    )


def _stolen_time(periods: Sequence[Period]) -> _Finding | None:
    stolen_ns = sum(sum((each.stolen_ns or {}).values()) for each in periods)
    busy_ns = sum(sum((each.busy_ns or {}).values()) for each in periods)
    if not _share_of(periods, stolen_ns):
        return None
    share = stolen_ns / (stolen_ns + busy_ns)
    if share < _LEAST_STOLEN_SHARE:
        return None
    return _Finding(
        share,
        f"{percent(share)} of the CPU time that this virtual machine wanted was stolen by its "
        "hypervisor",
    )


def _swapping(periods: Sequence[Period]) -> _Finding | None:
    in_bytes = sum(each.swapped_in_bytes or 0 for each in periods)
    out_bytes = sum(each.swapped_out_bytes or 0 for each in periods)
    swapping = [each for each in periods if each.swapped_in_bytes or each.swapped_out_bytes]
    # Swapping that is known to have stalled nothing was somebody else's, or ahead of need.
    stalls_ns = (
        each.length_ns if each.memory_stall_ns is None else each.memory_stall_ns
        for each in swapping
    )
    if in_bytes + out_bytes < _LEAST_SWAPPED_BYTES or not _share_of(periods, sum(stalls_ns)):
        return None
    return _Finding(
        in_bytes + out_bytes,
        f"the machine was swapping: {byte_size(in_bytes)} in and {byte_size(out_bytes)} out",
    )


def _is_at_memory_limit(period: Period) -> bool:
    """A limit that only the page cache reaches does no harm, unless that stalls the program."""
    if not period.memory_limit_hits or not period.memory_limit_bytes:
        return False
    is_full = (period.memory_bytes or 0) >= _FULL_SHARE * period.memory_limit_bytes
    return is_full or (period.memory_stall_ns or 0) >= period.length_ns / 10


def _full_memory(periods: Sequence[Period]) -> _Finding | None:
    full = [each for each in periods if _is_at_memory_limit(each)]
    if not (share := _share_of(periods, sum(each.length_ns for each in full))):
        return None
    return _Finding(
        share,
        f"the container's memory was at its limit of {byte_size(full[-1].memory_limit_bytes)} in "
        f"{percent(share)} of the run, so the kernel had to reclaim some as the program ran",
    )
