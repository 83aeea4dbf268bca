"""Keeps the readers of each set of control groups that a process has been seen in."""

import functools

from perfzone.noting import cgroups
from perfzone.noting.cgroups import Chain, CpuLimits, MemoryLimits, MemoryUse, Throttling
from perfzone.noting.kernel_files import KernelFiles
from perfzone.noting.system import MACHINE_PRESSURE, Pressure

_MOST_CHAINS = 256


class Hierarchy:
    """Finds groups by a process's *membership*, which is the text of /proc/PID/cgroup."""

    def __init__(self, files: KernelFiles) -> None:
        self.files = files
        self._mounts = cgroups.read_mounts(files)
        self.chain = functools.lru_cache(_MOST_CHAINS)(self._find_chain)

    def _find_chain(self, membership: bytes, controller: str) -> Chain | None:
        return cgroups.find_chain(self.files, self._mounts, membership, controller)


class Groups:
    """The groups of one process."""

    def __init__(self, hierarchy: Hierarchy, membership: bytes) -> None:
        files = hierarchy.files
        self.membership = membership
        cpu, memory = hierarchy.chain(membership, "cpu"), hierarchy.chain(membership, "memory")
        self.cpu = CpuLimits(files, cpu) if cpu else None
        self.memory = MemoryLimits(files, memory) if memory else None
        self.pressure = Pressure(files, MACHINE_PRESSURE)
        self.pressure_scope = "machine" if self.pressure.is_offered else None
        unified = hierarchy.chain(membership, cgroups.UNIFIED)
        # Only the root, whose figures are the machine's, has no type.
        if unified and files.read(f"{unified.directories[0]}/cgroup.type"):
            own = Pressure(files, f"{unified.directories[0]}/{{}}.pressure")
            if own.is_offered:
                self.pressure, self.pressure_scope = own, "group"

    @property
    def limited(self) -> list[str]:
        """The directories of the groups that have a limit of either kind."""
        return [each for limits in (self.cpu, self.memory) if limits for each in limits.limited]

    def throttling(self) -> Throttling:
        return self.cpu.read() if self.cpu else Throttling()

    def memory_use(self) -> MemoryUse:
        return self.memory.read() if self.memory else MemoryUse()
