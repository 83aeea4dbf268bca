"""Finds a process's control groups, of version 1 or 2, and reads their limits and counts.

The kernel describes the files in Documentation/admin-guide/cgroup-v2.rst, cgroup-v1/memory.rst and
scheduler/sched-bwc.rst. A limit binds every group below it, but what it does is counted in the
group that has the limit. So each reader looks at all the ancestors that can be seen.
"""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from perfzone.noting.kernel_files import Increases, KernelFiles, keyed, number_in
from perfzone.recording.machine import NO_LIMIT

UNIFIED = ""  # what /proc/PID/cgroup has in place of the controllers, for version 2
_MICROSECOND_NS = 1000
_UNLIMITED_V1_BYTES = 1 << 62  # Version 1 shows no limit as a number above this.


class Mount(NamedTuple):
    root: str  # the group that is at the mount point
    point: str
    controllers: frozenset[str]


class Chain(NamedTuple):
    """The directories of a group and of its ancestors, from the group itself upwards."""

    directories: tuple[str, ...]
    is_unified: bool


def read_mounts(files: KernelFiles) -> list[Mount]:
    """Those that show the most ancestors come first."""
    mounts = []
    for line in os.fsdecode(files.read("/proc/self/mountinfo") or b"").split("\n"):
        place, _, kind = (part.split(" ") for part in line.partition(" - "))
        if kind[0] in ("cgroup", "cgroup2") and len(place) > 4:
            controllers = [UNIFIED] if kind[0] == "cgroup2" else kind[-1].split(",")
            mounts.append(Mount(_unescaped(place[3]), _unescaped(place[4]), frozenset(controllers)))
    return sorted(mounts, key=lambda mount: len(mount.root))


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def find_chain(
    files: KernelFiles, mounts: list[Mount], membership: bytes, controller: str
) -> Chain | None:
    """`membership` is /proc/PID/cgroup. A controller that version 1 lacks is that of version 2."""
    paths: dict[str, str] = {}
    for line in os.fsdecode(membership).split("\n"):
        if match := re.fullmatch(r"\d+:([^:]*):(/.*)", line):
            paths |= dict.fromkeys(match[1].split(","), match[2])
    hierarchy = controller if controller in paths else UNIFIED
    if hierarchy not in paths:
        return None
    steps = _steps(paths[hierarchy])
    for mount in mounts:
        above = _steps(mount.root)
        below = steps[len(above) :]
        # A group outside our cgroup namespace has a path that begins with "..".
        if hierarchy not in mount.controllers or steps[: len(above)] != above or ".." in below:
            continue
        lengths = range(len(below), -1, -1)
        directories = tuple(os.path.join(mount.point, *below[:length]) for length in lengths)
        if files.is_directory(directories[0]):
            return Chain(directories, hierarchy == UNIFIED)
    return None


def _steps(path: str) -> list[str]:
    return [step for step in path.split("/") if step]


class Throttling(NamedTuple):
    """These are fields of a Period."""

    cpu_limit: float | None = None
    quota_period_ns: int | None = None
    quota_periods: int | None = None
    throttled_periods: int | None = None
    throttled_ns: int | None = None


class CpuLimits:
    """The CPU quotas over one group."""

    def __init__(self, files: KernelFiles, chain: Chain) -> None:
        self._files = files
        self._chain = chain
        self._increases = Increases()
        self._quotas = dict(self._read_quotas())
        for directory in chain.directories:
            self._counts(directory)
        self._local_throttled_ns()

    @property
    def limited(self) -> list[str]:
        """The directories of the groups that have a quota."""
        return list(self._quotas)

    def read(self) -> Throttling:
        """What has happened since the last reading."""
        before, self._quotas = self._quotas, dict(self._read_quotas())
        # A quota that has just been lifted may have throttled before that.
        found = [
            Throttling(*quota, *self._counts(directory))
            for directory, quota in (before | self._quotas).items()
        ]
        local_ns = self._local_throttled_ns()
        if throttled := [each for each in found if each.throttled_ns or each.throttled_periods]:
            return max(throttled, key=lambda each: each.throttled_ns or 0)
        if local_ns:
            return Throttling(throttled_ns=local_ns)
        unlimited = Throttling(NO_LIMIT, None, 0, 0, 0)
        return min(found, key=lambda each: each.cpu_limit or NO_LIMIT, default=unlimited)

    def _read_quotas(self) -> Iterator[tuple[str, tuple[float, int]]]:
        """Each quota in CPUs, and its period."""
        reread = self._files.reread
        for directory in self._chain.directories:
            if self._chain.is_unified:
                quota, _, period = (reread(f"{directory}/cpu.max") or b"").partition(b" ")
                quota_us, period_us = number_in(quota), number_in(period)
            else:
                quota_us = number_in(reread(f"{directory}/cpu.cfs_quota_us"))
                period_us = quota_us and number_in(reread(f"{directory}/cpu.cfs_period_us"))
            if quota_us and period_us:
                yield directory, (quota_us / period_us, period_us * _MICROSECOND_NS)

    def _counts(self, directory: str) -> tuple[int | None, int | None, int | None]:
        path = f"{directory}/cpu.stat"
        text = self._files.reread(path)
        return (
            self._increases.of((path, "periods"), keyed(text, b"nr_periods")),
            self._increases.of((path, "throttled"), keyed(text, b"nr_throttled")),
            self._throttled_ns(path, text),
        )

    def _local_throttled_ns(self) -> int | None:
        """From Linux 6.6, a group also counts its throttling by an ancestor that we cannot see."""
        path = f"{self._chain.directories[0]}/cpu.stat.local"
        return self._throttled_ns(path, self._files.reread(path))

    def _throttled_ns(self, path: str, text: bytes | None) -> int | None:
        if self._chain.is_unified:
            return self._increases.of(path, keyed(text, b"throttled_usec"), _MICROSECOND_NS)
        return self._increases.of(path, keyed(text, b"throttled_time"))


class MemoryUse(NamedTuple):
    """These are fields of a Period."""

    memory_bytes: int | None = None
    memory_limit_bytes: float | None = None
    memory_limit_hits: int | None = None


class MemoryLimits:
    """The memory limits over one group. In version 2, `memory.high` is one too."""

    def __init__(self, files: KernelFiles, chain: Chain) -> None:
        self._files = files
        self._chain = chain
        self._increases = Increases()
        self._limits = dict(self._read_limits())
        # The limit at which an allocation was about to fail, in the last reading's time.
        self.exhausted_bytes: int | None = None
        for directory in chain.directories:
            self._events(directory)

    @property
    def limited(self) -> list[str]:
        """The directories of the groups that have a limit."""
        return list(self._limits)

    def read(self) -> MemoryUse:
        """With no limit, the memory in use is left for the caller to take from the machine."""
        self._limits = dict(self._read_limits())
        self.exhausted_bytes = None
        if not self._limits:
            return MemoryUse(None, NO_LIMIT, 0)
        hits = {}
        for directory in self._limits:
            hits[directory], failures = self._events(directory)
            if failures:
                self.exhausted_bytes = self._hard_limit(directory)
        binding = min(self._limits, key=lambda each: (not hits[each], self._limits[each]))
        return MemoryUse(self._used_bytes(binding), self._limits[binding], hits[binding])

    def _read_limits(self) -> Iterator[tuple[str, int]]:
        for directory in self._chain.directories:
            limits = [self._hard_limit(directory)]
            if self._chain.is_unified:
                limits.append(number_in(self._files.reread(f"{directory}/memory.high")))
            if least := min(filter(None, limits), default=None):
                yield directory, least

    def _hard_limit(self, directory: str) -> int | None:
        name = "memory.max" if self._chain.is_unified else "memory.limit_in_bytes"
        limit = number_in(self._files.reread(f"{directory}/{name}"))
        return limit if limit and limit < _UNLIMITED_V1_BYTES else None

    def _events(self, directory: str) -> tuple[int | None, int | None]:
        """How often the limit was hit, and how often an allocation may then have failed."""
        if not self._chain.is_unified:
            # Where swap is accounted, the limit on memory and swap together is tried first.
            names = "memory.failcnt", "memory.memsw.failcnt"
            totals = [number_in(self._files.reread(f"{directory}/{name}")) for name in names]
            hits = self._increases.of(directory, _sum_of_known(totals))
            return hits, hits
        text = _local_events(self._files, directory)
        hits = self._increases.of(
            directory, _sum_of_known([keyed(text, b"max"), keyed(text, b"high")])
        )
        return hits, self._increases.of((directory, "oom"), keyed(text, b"oom"))

    def _used_bytes(self, directory: str) -> int | None:
        """The page cache fills any limit and gives way when asked, so it is left out."""
        if self._chain.is_unified:
            name, cache_keys = "memory.current", (b"active_file", b"inactive_file")
        else:
            name, cache_keys = (
                "memory.usage_in_bytes",
                (b"total_active_file", b"total_inactive_file"),
            )
        used = number_in(self._files.reread(f"{directory}/{name}"))
        text = self._files.reread(f"{directory}/memory.stat")
        cache = _sum_of_known([keyed(text, key) for key in cache_keys])
        return None if used is None or cache is None else max(used - cache, 0)


def _sum_of_known(values: list[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _local_events(files: KernelFiles, directory: str) -> bytes | None:
    """Before Linux 5.2 there is only `memory.events`, which then leaves out the groups below."""
    path = f"{directory}/memory.events"
    return files.reread(f"{path}.local") or files.reread(path)


def oom_kills_in(files: KernelFiles, chain: Chain) -> int | None:
    """How many of the group's processes have ever been killed, at any limit or the machine's."""
    directory = chain.directories[0]
    if chain.is_unified:
        return keyed(_local_events(files, directory), b"oom_kill")
    return keyed(files.read(f"{directory}/memory.oom_control"), b"oom_kill")
