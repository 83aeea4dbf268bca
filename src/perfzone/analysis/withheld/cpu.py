"""Finds what had the CPU that some calls were waiting for."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Iterator, Sequence

from perfzone._base.units import MILLISECOND_NS
from perfzone.analysis.withheld.credit import (
    LEAST_SHARE,
    Credit,
    hosts_of,
    share_of,
    share_out,
    strongest,
)
from perfzone.analysis.withheld.model import Culprit, CulpritKind, Holder, Rival, Wait
from perfzone.recording.machine import NO_LIMIT, BusyProcess, Period

# The kernel gives CPU times in these steps. So about this much in each period goes unnoticed, as do
# the launcher and the kernel's own small jobs.
_TICK_NS = 10 * MILLISECOND_NS
_UNNOTICED_SHARE = 0.04  # of a period
_ROUGHNESS = 0.1  # of a CPU's busy time, which the kernel only samples, as a share of a period
_USUAL_QUOTA_PERIOD_NS = 100 * MILLISECOND_NS
_NICE_FACTOR = 1.25  # Each step of nice makes a process's share of a CPU so many times smaller.

_LEAST_PART = 0.15  # of the share of all the work that had the CPU, or of a quota, to be named
_OTHER_WORK: tuple[CulpritKind, ...] = ("rival", "workers", "threads", "unseen")


def find_cpu_culprit(waits: Sequence[Wait]) -> Culprit | None:
    """None unless one sort of thing accounts for most of the waiting."""
    credits = share_out(waits, cpu_capacities)
    by_kind = collections.defaultdict(list)
    for credit in credits:
        by_kind[credit.holder.kind].append(credit)

    if share_of(throttling := by_kind["throttling"]) >= LEAST_SHARE:
        period = strongest(throttling).period
        limit = None if period.cpu_limit == NO_LIMIT else period.cpu_limit
        users = _users_of_quota(throttling)
        return Culprit("throttling", hosts_of(throttling), limit, users)
    if share_of(stolen := by_kind["stolen"]) >= LEAST_SHARE:
        return Culprit("stolen", hosts_of(stolen))

    # Other processes, seen or not, may be named together. Any other sort must be enough by itself.
    kind = max(_OTHER_WORK, key=lambda kind: share_of(by_kind[kind]))
    found = by_kind[kind]
    if kind in ("rival", "workers"):
        found = [*by_kind["rival"], *by_kind["workers"]]
    share = share_of(found)
    if kind == "rival" and share < LEAST_SHARE:
        share = share_of([*found, *by_kind["unseen"]])
    if share < LEAST_SHARE:
        return None
    return Culprit(kind, hosts_of(found), rivals=_rivals(found))


def cpu_capacities(wait: Wait, period: Period) -> dict[Holder | None, float]:
    """The most waiting that each holder can have caused the wait's thread in that period."""
    stolen_ns = _stolen_ns(wait, period)
    if not wait.was_switched:
        return {Holder("stolen"): stolen_ns}

    throttled_ns = throttled_wall_ns(period)
    work_ns: dict[Holder, float] = collections.defaultdict(float)
    for holder, ns in _work_on_cpu(wait, period):
        work_ns[holder] += ns
    # What ran outside the group while it was throttled kept nothing waiting.
    outside_ns = sum(ns for holder, ns in work_ns.items() if holder.kind in ("rival", "unseen"))
    harmful = max(1 - throttled_ns / outside_ns, 0) if outside_ns else 1
    capacities: dict[Holder | None, float] = {
        holder: ns * harmful if holder.kind in ("rival", "unseen") else ns
        for holder, ns in work_ns.items()
    }
    capacities[Holder("throttling")] = throttled_ns
    capacities[Holder("stolen")] = stolen_ns
    # Throttled time is exact, and stops every thread. Work that nobody saw is no match for that.
    capacities[None] = min(_unplaced_ns(wait, period), throttled_ns / 10 or math.inf)
    return capacities


def throttled_wall_ns(period: Period) -> float:
    """For how long the group could not run. The kernel's figure is a sum over its CPUs.

    If n CPUs use up a quota of q CPUs, each is throttled for 1 - q/n of the quota's period. That
    gives n.
    """
    if not period.throttled_ns:
        return 0
    quota_period_ns = period.quota_period_ns or _USUAL_QUOTA_PERIOD_NS
    spanned_ns = max(period.throttled_periods or 0, 1) * quota_period_ns
    limit = period.cpu_limit
    if limit is None or limit == NO_LIMIT:
        limit = sum(each.cpu_ns for each in period.processes or () if each.is_own) / spanned_ns
    cpus = max(period.throttled_ns / spanned_ns + limit, 1)
    return min(period.throttled_ns / cpus, period.length_ns)


def _stolen_ns(wait: Wait, period: Period) -> float:
    stolen_ns = period.stolen_ns or {}
    if wait.cpu is not None:
        return stolen_ns.get(wait.cpu, 0)
    return sum(stolen_ns.values()) / _cpus_of(wait)


def _work_on_cpu(wait: Wait, period: Period) -> Iterator[tuple[Holder, float]]:
    """The other work that was on the wait's CPU, and can have displaced its thread."""
    if wait.cpu is None or period.processes is None:
        return
    own = _own_entry(wait, period)
    own_ns = _thread_ns(wait, own) if own else 0
    for process in period.processes:
        if process is own and process.processes == 1:
            threads = process.threads if process.pid == wait.pid else ()
            others = (each for each in threads if each.tid != wait.tid)
            yield Holder("threads"), sum(each.cpu_ns for each in others if each.cpu == wait.cpu)
        elif wait.cpu in process.cpus:
            ns = _displacing_ns(process, own_ns, own.nice if own else 0, period)
            if process is own:
                ns *= 1 - 1 / process.processes
            yield _holder_of(process), ns
    for process, ns in _visitors(wait, period):
        yield _holder_of(process), ns

    if period.unseen_ns:
        unseen_ns = min(_unaccounted_ns(period, wait.cpu), period.unseen_ns)
        yield Holder("unseen"), max(unseen_ns - _ROUGHNESS * period.length_ns, 0)


def _holder_of(process: BusyProcess) -> Holder:
    return Holder("workers" if process.is_own else "rival", process.name)


def _unaccounted_ns(period: Period, cpu: int) -> float:
    """A CPU's busy time, beyond that of the processes which were last seen on it."""
    seen_ns = sum(_on_each_cpu_ns(each) for each in period.processes or () if cpu in each.cpus)
    return max((period.busy_ns or {}).get(cpu, 0) - seen_ns, 0)


def _visitors(wait: Wait, period: Period) -> Iterator[tuple[BusyProcess, float]]:
    """The processes that were last seen on another CPU, with their time on the wait's.

    Those that were seen on one CPU can have used more time than it had. The excess was spent on the
    CPUs whose busy time is not accounted for.
    """
    if wait.cpu is None or not (room_ns := _unaccounted_ns(period, wait.cpu)):
        return
    own = _own_entry(wait, period)
    by_cpu = collections.defaultdict(list)
    for process in period.processes or ():
        if process is not own and len(process.cpus) == 1 and wait.cpu not in process.cpus:
            by_cpu[process.cpus[0]].append(process)

    excesses_ns = []
    for processes in by_cpu.values():
        used_ns = sum(each.cpu_ns for each in processes)
        if used_ns > period.length_ns:
            moved = 1 - period.length_ns / used_ns
            excesses_ns += [(each, moved * each.cpu_ns) for each in processes]
    if not excesses_ns:
        return
    all_room_ns = sum(_unaccounted_ns(period, cpu) for cpu in period.busy_ns or ())
    share_here = room_ns / max(all_room_ns, sum(ns for _, ns in excesses_ns))
    for process, ns in excesses_ns:
        yield process, share_here * ns


def _own_entry(wait: Wait, period: Period) -> BusyProcess | None:
    """The entry that has the wait's own process, or else the one that may have it.

    The pid is another if processes of one name were added together, or in a nested PID namespace.
    """
    of_run = [each for each in period.processes or () if each.is_own]
    exact = (each for each in of_run if each.pid == wait.pid)
    on_cpu = (each for each in of_run if wait.cpu in each.cpus)
    return next(exact, None) or max(on_cpu, key=lambda each: each.cpu_ns, default=None)


def _on_each_cpu_ns(process: BusyProcess) -> float:
    return process.cpu_ns / max(len(process.cpus), 1)


def _thread_ns(wait: Wait, own: BusyProcess) -> float:
    """The CPU time of the wait's own thread."""
    if own.threads:
        return sum(each.cpu_ns for each in own.threads if each.tid == wait.tid)
    return own.cpu_ns / max(own.processes, len(own.cpus))


def _displacing_ns(process: BusyProcess, own_ns: float, own_nice: int, period: Period) -> float:
    """How much of a process's time on a CPU it can have taken from a thread that used `own_ns`."""
    ns = min(_on_each_cpu_ns(process), period.length_ns)
    if process.nice > own_nice:
        return min(ns, (own_ns + _TICK_NS) / _NICE_FACTOR ** min(process.nice - own_nice, 40))
    # If the two do not fit on one CPU then they ran side by side, and one of them has moved. They
    # shared a CPU for no longer than the process was itself kept waiting.
    is_single = process.processes == 1 and len(process.cpus) == 1
    if is_single and ns + own_ns > (1 + _UNNOTICED_SHARE) * period.length_ns + _TICK_NS:
        return min(ns, period.length_ns - ns)
    return ns


def _unplaced_ns(wait: Wait, period: Period) -> float:
    """The work that may have been on the wait's CPU, for all that the notes say."""
    if period.processes is None:
        return period.length_ns
    others = [each for each in period.processes if each.pid != wait.pid]
    unplaced_ns = sum(each.cpu_ns for each in others if wait.cpu is None or not each.cpus)
    return _UNNOTICED_SHARE * period.length_ns + unplaced_ns / _cpus_of(wait)


def _cpus_of(wait: Wait) -> int:
    return max(len(wait.machine.allowed_cpus), 1) if wait.machine else 1


def _rivals(credits: Sequence[Credit]) -> tuple[Rival, ...]:
    """The processes that those credits are for, those with most first."""
    by_holder = collections.defaultdict(list)
    for credit in credits:
        if credit.holder.name:
            by_holder[credit.holder].append(credit)
    ranked = sorted(by_holder.items(), key=lambda item: -share_of(item[1]))
    least_share = _LEAST_PART * share_of(credits)
    rivals: list[Rival] = []
    for holder, own_credits in ranked:
        is_own = holder.kind == "workers"
        if not rivals or share_of(own_credits) >= least_share:
            rivals.append(_rival(holder.name, is_own, map(_processes_of, own_credits)))
    return tuple(rivals)


def _processes_of(credit: Credit) -> list[BusyProcess]:
    """Those of its holder that were on the wait's CPU in its period."""
    wait, period = credit.wait, credit.period
    own = _own_entry(wait, period)
    present = [each for each in period.processes or () if wait.cpu in each.cpus]
    present += [each for each, _ in _visitors(wait, period)]
    return [
        each
        for each in present
        if _holder_of(each) == credit.holder and (each.processes > 1 or each is not own)
    ]


def _users_of_quota(credits: Sequence[Credit]) -> tuple[Rival, ...]:
    """The processes outside the run that used much of its quota."""
    periods = {id(credit.period): credit.period for credit in credits}.values()
    used_ns: collections.Counter[str | None] = collections.Counter()
    for period in periods:
        for each in period.processes or ():
            if each.is_own or each.shares_quota:
                used_ns[None if each.is_own else each.name] += each.cpu_ns

    def sightings(name: str) -> Iterator[list[BusyProcess]]:
        for period in periods:
            strangers = (each for each in period.processes or () if not each.is_own)
            yield [each for each in strangers if each.name == name and each.shares_quota]

    return tuple(
        _rival(name, False, sightings(name))
        for name, ns in used_ns.most_common()
        if name is not None and ns >= _LEAST_PART * used_ns.total()
    )


def _rival(name: str, is_own: bool, sightings: Iterable[Sequence[BusyProcess]]) -> Rival:
    """`sightings` has the processes of that name in each of some periods."""
    by_pid: collections.Counter[int] = collections.Counter()
    most = 1
    for processes in sightings:
        most = max(most, sum(each.processes for each in processes))
        for each in processes:
            by_pid[each.pid] += each.cpu_ns
    least_ns = _LEAST_PART * max(by_pid.values(), default=0)
    pids = tuple(pid for pid, ns in by_pid.most_common() if ns >= least_ns)
    return Rival(name, pids, max(most, len(pids)), is_own)
