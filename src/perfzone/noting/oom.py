"""Gathers the evidence of whom the kernel killed for lack of memory.

Only the kernel's log names the victim, and that needs privileges. Anybody may read the count of
kills in each control group, and see which processes ended as it rose.
"""

from perfzone.noting.cgroups import oom_kills_in
from perfzone.noting.groups import Hierarchy
from perfzone.noting.kernel_files import Increases
from perfzone.noting.process_files import read_stat
from perfzone.noting.processes import Processes, Watched
from perfzone.recording.machine import EndedProcess, OomKill, Period

_MOST_ENDED = 64


class OomWatch:
    def __init__(self, hierarchy: Hierarchy, processes: Processes) -> None:
        self._hierarchy = hierarchy
        self._files = hierarchy.files
        self._processes = processes
        self._increases = Increases()
        # For each membership of the run's own processes, who had it at the last scan, if known.
        self._members: dict[bytes, set[int] | None] = {}
        self._scanned_ns = processes.scanned_ns

    def keep_up(self) -> None:
        """Call this after each period, so that there is a count and a list to compare with."""
        has_scanned = self._scanned_ns != self._processes.scanned_ns
        self._scanned_ns = self._processes.scanned_ns
        before, self._members = self._members, {}
        for membership in {
            each.membership for each in self._processes.watched.values() if each.launcher
        }:
            if membership not in before:
                self._kills_in(membership)
            is_current = membership in before and not has_scanned
            self._members[membership] = (
                before[membership] if is_current else self._read_members(membership)
            )

    def examine(self, period: Period, kills: int, limit_bytes: int | None) -> OomKill | None:
        """The machine has counted `kills` in that period. None if none can have been the run's."""
        by_membership = {each: self._kills_in(each) for each in self._members}
        struck = {each for each, count in by_membership.items() if count != 0}
        if not struck:
            return None
        own, strangers = [], 0
        for pid, watched, was_killed in self._ended():
            if not watched or not watched.launcher:
                if was_killed is not False and self._may_be_in(struck, pid, watched):
                    strangers += 1
            elif self._processes.is_ours(watched):
                continue
            elif by_membership.get(watched.membership) != 0:
                name = self._processes.name_of(watched)
                own.append(EndedProcess(pid, name, watched.most_resident_bytes, was_killed))
        counts = [by_membership[each] for each in struck]
        if None not in counts:
            kills = min(kills, sum(filter(None, counts)))
        living = [each for each in self._processes.watched.values() if each.launcher]
        newborn = [each.pid for each in living if each.since_ns == period.end_ns]
        own.sort(key=lambda each: -each.resident_bytes)
        return OomKill(
            period.start_ns,
            period.end_ns,
            kills,
            tuple(own[:_MOST_ENDED]),
            strangers,
            limit_bytes,
            tuple(newborn),
        )

    def _ended(self) -> list[tuple[int, Watched | None, bool | None]]:
        """The processes that have gone or are going, and whether SIGKILL was the cause."""
        processes = self._processes
        ended: list[tuple[int, Watched | None, bool | None]] = [
            (pid, watched, None) for pid, watched in processes.gone.items()
        ]
        for pid in processes.clocks_ns:
            watched = processes.watched.get(pid)
            stat = read_stat(self._files, f"/proc/{pid}")
            if not stat:
                ended.append((pid, watched, None))
            # One that has long been a zombie has used no CPU time.
            elif stat.is_ending and (stat.has_pending_kill or not watched or watched.has_moved):
                ended.append((pid, watched, stat.was_killed))
        return ended

    def _may_be_in(self, memberships: set[bytes], pid: int, watched: Watched | None) -> bool:
        if watched and watched.stat.is_kernel_thread:
            return False
        chain = self._hierarchy.chain
        for membership in memberships:
            members = self._members[membership]
            if members is None or pid in members:
                return True
            if watched and chain(watched.membership, "memory") == chain(membership, "memory"):
                return True
        return False

    def _kills_in(self, membership: bytes) -> int | None:
        """Since the last call. None if the group has no count, or has been removed."""
        chain = self._hierarchy.chain(membership, "memory")
        return self._increases.of(membership, oom_kills_in(self._files, chain) if chain else None)

    def _read_members(self, membership: bytes) -> set[int] | None:
        """None unless the group counts its own kills, as then any process may have been one."""
        chain = self._hierarchy.chain(membership, "memory")
        if not chain or oom_kills_in(self._files, chain) is None:
            return None
        text = self._files.read(f"{chain.directories[0]}/cgroup.procs")
        return None if text is None else set(map(int, text.split()))
