"""Reads all the sources at one moment, and makes a Period of what has changed since the last."""

import contextlib
import os
from collections.abc import Callable

from perfzone.noting.budget import Budget
from perfzone.noting.groups import Groups, Hierarchy
from perfzone.noting.kernel_files import KernelFiles, boot_id, keyed
from perfzone.noting.oom import OomWatch
from perfzone.noting.process_files import cpu_clock_ns
from perfzone.noting.processes import Activity, Processes, why_no_processes
from perfzone.noting.system import CpuTimes, PagingCounts, machine_memory
from perfzone.recording import machine
from perfzone.recording.machine import NO_LIMIT, OomKill, Period
from perfzone.recording.machine_files import VERSION, Start


class Observer:
    def __init__(
        self, files: KernelFiles, now_ns: int, clock: Callable[[int], int | None] = cpu_clock_ns
    ) -> None:
        """Takes the first reading. `clock` gives the CPU time of a process."""
        self._files = files
        self._now_ns = now_ns
        self._hierarchy = Hierarchy(files)
        self._groups = Groups(self._hierarchy, files.read("/proc/self/cgroup") or b"")
        self._followed = os.getpid()
        self._cpus = os.sched_getaffinity(0)
        self._cpu_times = CpuTimes(files)
        self._paging = PagingCounts(files)
        self._exhausted_bytes: int | None = None
        self._why_no_processes = why_no_processes(files)
        self.processes = Processes(files, now_ns, self._shares_quota, clock)
        self.processes.add_launcher(os.getpid())
        self._oom = OomWatch(self._hierarchy, self.processes)
        self._oom.keep_up()

    def describe(self) -> Start:
        return Start(
            version=VERSION,
            host=os.uname().nodename,
            cpu_count=self._cpu_times.cpu_count or os.cpu_count() or 1,
            allowed_cpus=sorted(self._cpus),
            memory_bytes=machine_memory(self._files)[0],
            pressure_scope=self._groups.pressure_scope,
            missing=self._missing(),
            boot_id=boot_id(self._files),
        )

    def read(self, now_ns: int, scans: Budget) -> tuple[Period, OomKill | None]:
        start_ns, self._now_ns = self._now_ns, now_ns
        cpu_time = self._cpu_times.read(self._cpus)
        activity = Activity()
        if not self._why_no_processes:
            activity = self.processes.read(now_ns, cpu_time and cpu_time.machine_busy_ns, scans)
        # A kill is counted before its victim dies, so no death is seen before its cause.
        paging = self._paging.read()
        has_moved = self._follow(activity)
        groups = self._groups
        throttling, memory = groups.throttling(), groups.memory_use()
        if memory.memory_limit_bytes in (None, NO_LIMIT):
            memory = memory._replace(memory_bytes=machine_memory(self._files)[1])
        period = Period(
            start_ns=start_ns,
            end_ns=now_ns,
            **throttling._asdict(),
            **memory._asdict(),
            **groups.pressure.read()._asdict(),
            swapped_in_bytes=paging.swapped_in_bytes,
            swapped_out_bytes=paging.swapped_out_bytes,
            busy_ns=cpu_time and cpu_time.busy_ns,
            stolen_ns=cpu_time and cpu_time.stolen_ns,
            **activity._asdict(),
        )
        if has_moved:
            period = _with_limits_only(period)

        # The kernel writes to its log between finding a limit exhausted and counting the kill.
        exhausted_bytes = groups.memory.exhausted_bytes if groups.memory else None
        limit_bytes, self._exhausted_bytes = (
            exhausted_bytes or self._exhausted_bytes,
            exhausted_bytes,
        )
        kill = None
        if paging.oom_kills:
            kill = self._oom.examine(period, paging.oom_kills, limit_bytes)
        self._oom.keep_up()
        return period, kill

    def _follow(self, activity: Activity) -> bool:
        """Take the groups and CPUs of the program's busiest process. True if the groups are new.

        A wrapper such as cgexec or systemd-run puts it in other groups than the launcher's.
        """
        watched = self.processes.watched
        for busy in activity.processes or ():
            if busy.pid in watched and watched[busy.pid].launcher == os.getpid():
                self._followed = busy.pid
                break
        process = watched.get(self._followed)
        membership = self._files.reread(f"/proc/{self._followed}/cgroup")
        if not process or not membership:
            return False
        with contextlib.suppress(OSError):
            self._cpus |= os.sched_getaffinity(process.pid)
        if membership == self._groups.membership:
            return False
        # Version 1 shows a process that is ending in the root group.
        if not self.processes.refresh(process) or process.stat.is_ending:
            return False
        process.membership = membership
        self._groups = Groups(self._hierarchy, membership)
        return True

    def _shares_quota(self, membership: bytes) -> bool:
        limited = self._groups.cpu.limited if self._groups.cpu else []
        chain = self._hierarchy.chain(membership, "cpu") if limited else None
        return bool(chain and not set(limited).isdisjoint(chain.directories))

    def _missing(self) -> dict[str, str]:
        files, groups = self._files, self._groups
        no_group = "the control group is not mounted here"
        if not groups.membership:
            no_group = files.why_unreadable("/proc/self/cgroup")
        missing = {}
        if not groups.cpu:
            missing[machine.THROTTLING] = no_group
        if not groups.memory:
            missing[machine.MEMORY] = no_group
        if not groups.pressure_scope:
            missing[machine.PRESSURE] = "the kernel lacks PSI, or was booted without psi=1"
        if not self._cpu_times.is_offered:
            missing[machine.CPU_TIME] = files.why_unreadable("/proc/stat")
        counts = files.reread("/proc/vmstat")
        for source, key in ((machine.SWAP, b"pswpin"), (machine.OOM_KILLS, b"oom_kill")):
            if keyed(counts, key) is None:
                missing[source] = files.why_unreadable("/proc/vmstat")
        if self._why_no_processes:
            missing[machine.PROCESSES] = self._why_no_processes
        return missing


def _with_limits_only(period: Period) -> Period:
    """In a period in which the program changed groups, their counts are not known."""
    return period._replace(
        quota_periods=None,
        throttled_periods=None,
        throttled_ns=None,
        memory_limit_hits=None,
        cpu_stall_ns=None,
        io_stall_ns=None,
        memory_stall_ns=None,
        io_full_stall_ns=None,
        memory_full_stall_ns=None,
    )
