"""Reads the machine's own counts: CPU time, stolen time, swap, memory and pressure stalls.

The kernel describes the files in Documentation/filesystems/proc.rst and accounting/psi.rst.
"""

import os
import re
from collections.abc import Collection
from typing import NamedTuple

from perfzone._base.units import SECOND_NS
from perfzone.noting.kernel_files import Increases, KernelFiles, keyed

TICK_NS = SECOND_NS // os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
MACHINE_PRESSURE = "/proc/pressure/{}"

# User, nice and system time, and then stolen time. A guest's time is in the first two.
_CPU_LINE = re.compile(rb"^cpu(\d+) (\d+) (\d+) (\d+)(?: \d+){4} (\d+)", re.MULTILINE)
_STALL_TOTAL = re.compile(rb"total=(\d+)")


class CpuTime(NamedTuple):
    busy_ns: dict[int, int]
    stolen_ns: dict[int, int]
    machine_busy_ns: int  # on every CPU, and not only the chosen ones


class CpuTimes:
    def __init__(self, files: KernelFiles) -> None:
        self._files = files
        self._ticks = self._read_ticks()

    @property
    def cpu_count(self) -> int:
        return len(self._ticks)

    @property
    def is_offered(self) -> bool:
        """gVisor has the file, with zeros in it."""
        return any(busy for busy, _ in self._ticks.values())

    def read(self, cpus: Collection[int]) -> CpuTime | None:
        before, self._ticks = self._ticks, self._read_ticks()
        if not before or not self.is_offered:
            return None
        busy_ns, stolen_ns = {}, {}
        total_ticks = 0
        for cpu, (busy, stolen) in self._ticks.items():
            busy_before, stolen_before = before.get(cpu, (busy, stolen))
            total_ticks += busy - busy_before
            if cpu in cpus and busy > busy_before:
                busy_ns[cpu] = (busy - busy_before) * TICK_NS
            if cpu in cpus and stolen > stolen_before:
                stolen_ns[cpu] = (stolen - stolen_before) * TICK_NS
        return CpuTime(busy_ns, stolen_ns, max(total_ticks, 0) * TICK_NS)

    def _read_ticks(self) -> dict[int, tuple[int, int]]:
        text, _, _ = (self._files.reread("/proc/stat") or b"").partition(b"\nintr ")
        return {
            int(cpu): (int(user) + int(nice) + int(system), int(stolen))
            for cpu, user, nice, system, stolen in _CPU_LINE.findall(text)
        }


class Stalls(NamedTuple):
    """These are fields of a Period."""

    cpu_stall_ns: int | None
    io_stall_ns: int | None
    memory_stall_ns: int | None
    io_full_stall_ns: int | None
    memory_full_stall_ns: int | None


class Pressure:
    def __init__(self, files: KernelFiles, pattern: str) -> None:
        """`pattern` is the path of each file, with {} in place of the resource."""
        self._files = files
        before, _, after = pattern.rpartition("{}")
        self._paths = [before + resource + after for resource in ("cpu", "io", "memory")]
        self._increases = Increases()
        self.is_offered = bool(files.reread(self._paths[0]))
        self.read()

    def read(self) -> Stalls:
        (cpu, _), (io, io_full), (memory, memory_full) = map(self._some_and_full, self._paths)
        return Stalls(cpu, io, memory, io_full, memory_full)

    def _some_and_full(self, path: str) -> tuple[int | None, int | None]:
        totals_us = map(int, _STALL_TOTAL.findall(self._files.reread(path) or b""))
        some_us, full_us = next(totals_us, None), next(totals_us, None)
        return self._increases.of(path, some_us, 1000), self._increases.of(
            (path, "full"), full_us, 1000
        )


class Paging(NamedTuple):
    swapped_in_bytes: int | None
    swapped_out_bytes: int | None
    oom_kills: int | None  # on the whole machine, whichever limit was reached


class PagingCounts:
    def __init__(self, files: KernelFiles) -> None:
        self._files = files
        self._increases = Increases()
        self.read()

    def read(self) -> Paging:
        text = self._files.reread("/proc/vmstat")
        return Paging(
            self._increases.of("in", keyed(text, b"pswpin"), PAGE_BYTES),
            self._increases.of("out", keyed(text, b"pswpout"), PAGE_BYTES),
            self._increases.of("kills", keyed(text, b"oom_kill")),
        )


def machine_memory(files: KernelFiles) -> tuple[int | None, int | None]:
    """The bytes that the machine has, and those that it could not free."""
    text = files.reread("/proc/meminfo")
    total_kib, available_kib = keyed(text, b"MemTotal:"), keyed(text, b"MemAvailable:")
    if total_kib is None or available_kib is None:
        return None, None
    return total_kib * 1024, (total_kib - available_kib) * 1024
