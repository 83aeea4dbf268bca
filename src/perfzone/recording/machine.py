"""What the machine did while a program ran, as the launcher noted it a few times a second.

Times are on the host's monotonic clock, like those of every other file. A figure that the kernel
did not offer is None.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from perfzone._base.units import MILLISECOND_NS
from perfzone.recording.boots import Boot

_SOON_NS = 500 * MILLISECOND_NS

NO_LIMIT = math.inf
MOST_BUSY_PROCESSES = 12  # in one period
MOST_BUSY_THREADS = 8  # of one process
IDLE_NICE = 20  # stands for SCHED_IDLE, which yields to every nice value

# The sources, as `Machine.missing` and `perfzone doctor` name them.
THROTTLING = "throttling"
MEMORY = "memory"
OOM_KILLS = "oom-kills"
PRESSURE = "pressure"
CPU_TIME = "cpu-time"
SWAP = "swap"
PROCESSES = "processes"
SOURCES = THROTTLING, MEMORY, OOM_KILLS, PRESSURE, CPU_TIME, SWAP, PROCESSES


class BusyThread(NamedTuple):
    tid: int
    cpu_ns: int  # in steps of 10 ms
    cpu: int  # where it last ran


class BusyProcess(NamedTuple):
    """A process that used a CPU in a period. perfzone's launcher and sampler are never listed."""

    pid: int  # If there are several, the busiest one's.
    name: str  # such as "python train.py". It is a user's text.
    cpu_ns: int
    cpus: tuple[int, ...] = ()  # where its busy threads last ran; empty if that is unknown
    is_own: bool = False  # It is the measured program, or descends from it.
    shares_quota: bool = False  # It is under the program's CPU limit, and so uses that up too.
    processes: int = 1  # In a crowded period, the processes of one name are added together.
    nice: int = 0  # or IDLE_NICE
    # The busiest threads, if the process is the run's own and has several. Empty if not known.
    threads: tuple[BusyThread, ...] = ()


class Period(NamedTuple):
    """The time between two notes. Old periods are longer, as the size limit has joined them."""

    start_ns: int
    end_ns: int

    # These are of the control group that was throttled most, or else of the tightest limit.
    cpu_limit: float | None = None  # in CPUs. It is None too if the group that binds is hidden.
    quota_period_ns: int | None = None  # how often the quota is refilled
    quota_periods: int | None = None  # those in which the group ran
    throttled_periods: int | None = None  # those in which it used up its quota
    throttled_ns: int | None = None  # summed over CPUs, so it can exceed the period

    # These are of the group with the tightest limit. With no limit, they are the machine's.
    memory_bytes: int | None = None  # at the period's end, without the page cache
    memory_limit_bytes: float | None = None
    memory_limit_hits: int | None = None  # how often the kernel had to reclaim memory at the limit

    # For how long some task was stalled for want of each, and all were (`Machine.pressure_scope`).
    cpu_stall_ns: int | None = None
    io_stall_ns: int | None = None
    memory_stall_ns: int | None = None
    io_full_stall_ns: int | None = None
    memory_full_stall_ns: int | None = None

    # These are the whole machine's.
    swapped_in_bytes: int | None = None
    swapped_out_bytes: int | None = None

    # These are by CPU, for those that the run may use. Zeros are left out, and the step is 10 ms.
    busy_ns: Mapping[int, int] | None = None
    stolen_ns: Mapping[int, int] | None = None

    processes: tuple[BusyProcess, ...] | None = None  # the busiest first
    # CPU time on the whole machine that was of no process which could be seen. Some processes are
    # in another PID namespace, hidden by hidepid, or born and gone between two notes.
    unseen_ns: int | None = None

    @property
    def length_ns(self) -> int:
        return self.end_ns - self.start_ns

    def capacity_bytes(self, machine_bytes: int | None) -> float:
        """The most memory that the run could have had."""
        return min(self.memory_limit_bytes or NO_LIMIT, machine_bytes or NO_LIMIT)


def is_memory_running_out(before: Period | None, now: Period, machine_bytes: int | None) -> bool:
    """Whether none would soon be left, at the rate at which it went between those two periods."""
    if not before or before.memory_bytes is None or now.memory_bytes is None:
        return False
    if before.memory_limit_bytes != now.memory_limit_bytes:  # They may be of different groups.
        return False
    growth_bytes = (now.memory_bytes - before.memory_bytes) * _SOON_NS / max(now.length_ns, 1)
    return now.memory_bytes + growth_bytes > now.capacity_bytes(machine_bytes)


class OomKill(NamedTuple):
    """The kernel killed for lack of memory in one of the run's control groups, or may have."""

    start_ns: int
    end_ns: int
    kills: int
    ended: tuple[EndedProcess, ...]  # the run's own, the largest first
    strangers: int  # how many other processes that could have been the victim ended then
    limit_bytes: int | None  # the control group's limit, if that is what was reached
    newborn: tuple[int, ...] = ()  # the run's processes that began in the period, and outlived it


class EndedProcess(NamedTuple):
    pid: int
    name: str
    resident_bytes: int  # the most that it was seen to have
    was_killed: bool | None  # by SIGKILL. Only a process's parent is sure to learn this.
    has_exact_peak: bool = False  # Its launcher knows that it never had more than resident_bytes.


@dataclass(frozen=True)
class Machine:
    """The notes of one host, or of one container on it if a job's ranks are in several."""

    boot: Boot
    periods: tuple[Period, ...]  # in order. There may be gaps between them.
    cpu_count: int  # of the whole machine
    allowed_cpus: frozenset[int]  # those that the run could use
    memory_bytes: int | None  # of the whole machine
    pressure_scope: Literal["group", "machine"] | None
    missing: Mapping[str, str]  # for each source that was not offered, the reason
    oom_kills: tuple[OomKill, ...] = ()
    ranks: frozenset[int] = frozenset()  # those whose launchers share these notes
    # "ended" means that the launcher was killed, and "failed" that it could not go on writing.
    state: Literal["running", "closed", "ended", "failed"] = "closed"

    @property
    def host(self) -> str:
        return self.boot.host

    def between(self, from_ns: int, to_ns: int) -> list[Period]:
        """The periods that overlap that span."""
        return [each for each in self.periods if each.end_ns > from_ns and each.start_ns < to_ns]


_NEAR_NS = 10**9  # A process may begin a little before its first note.


class Placed(Protocol):
    @property
    def boot(self) -> Boot: ...
    @property
    def start_ns(self) -> int: ...
    @property
    def rank(self) -> int | None: ...


def machine_of(machines: Sequence[Machine], process: Placed) -> Machine | None:
    """The notes that apply to a process, if there are any."""
    found = [machine for machine in machines if machine.boot == process.boot]
    if len(found) > 1:  # Recordings that were made one after another each have their own.
        start_ns = process.start_ns
        found = [each for each in found if each.between(start_ns, start_ns + _NEAR_NS)] or found
    if len(found) > 1:
        found = [machine for machine in found if process.rank in machine.ranks]
    return found[0] if len(found) == 1 else None


_SUMMED = (
    "quota_periods",
    "throttled_periods",
    "throttled_ns",
    "memory_limit_hits",
    "cpu_stall_ns",
    "io_stall_ns",
    "memory_stall_ns",
    "io_full_stall_ns",
    "memory_full_stall_ns",
    "swapped_in_bytes",
    "swapped_out_bytes",
    "unseen_ns",
)


def joined(periods: Sequence[Period]) -> Period:
    """One period in place of several. It has the last one's limits, and the most memory in use.

    A sum is None if any part of it is.
    """
    sums: dict[str, Any] = {}
    for field in _SUMMED:
        values = [getattr(period, field) for period in periods]
        sums[field] = None if None in values else sum(values)
    processes = None
    if all(period.processes is not None for period in periods):
        processes = busiest(each for period in periods for each in period.processes or ())
    memory_bytes = [period.memory_bytes for period in periods if period.memory_bytes is not None]
    return periods[-1]._replace(
        start_ns=periods[0].start_ns,
        memory_bytes=max(memory_bytes, default=None),
        busy_ns=_sum_by_cpu([period.busy_ns for period in periods]),
        stolen_ns=_sum_by_cpu([period.stolen_ns for period in periods]),
        processes=processes,
        **sums,
    )


def _sum_by_cpu(parts: Sequence[Mapping[int, int] | None]) -> dict[int, int] | None:
    total: collections.Counter[int] = collections.Counter()
    for part in parts:
        if part is None:
            return None
        total.update(part)
    return dict(total)


def busiest(processes: Iterable[BusyProcess]) -> tuple[BusyProcess, ...]:
    """Those that a period has room for, each once. If there are too many, names are folded."""
    by_pid: dict[tuple[int, str], list[BusyProcess]] = {}
    for process in processes:
        by_pid.setdefault((process.pid, process.name), []).append(process)
    found = [_added(same, max(each.processes for each in same)) for same in by_pid.values()]
    if len(found) > MOST_BUSY_PROCESSES:
        by_name: dict[tuple[str, bool, bool], list[BusyProcess]] = {}
        for process in found:
            key = process.name, process.is_own, process.shares_quota
            by_name.setdefault(key, []).append(process)
        found = [_added(same, sum(each.processes for each in same)) for same in by_name.values()]
    return tuple(sorted(found, key=lambda each: -each.cpu_ns)[:MOST_BUSY_PROCESSES])


def _added(parts: Sequence[BusyProcess], processes: int) -> BusyProcess:
    if len(parts) == 1:
        return parts[0]
    return max(parts, key=lambda each: each.cpu_ns)._replace(
        cpu_ns=sum(each.cpu_ns for each in parts),
        cpus=tuple(sorted({cpu for each in parts for cpu in each.cpus})),
        processes=processes,
        threads=(),
    )
