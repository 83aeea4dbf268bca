"""Finds which processes were busy, without reading every process at every note.

A note reads the clocks of a few *watched* processes: the run's own, the newborn, and those that
were busy of late. If they do not account for the machine's busy time, a *scan* reads them all.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from perfzone._base.units import MILLISECOND_NS, SECOND_NS
from perfzone.noting.budget import Budget
from perfzone.noting.kernel_files import KernelFiles
from perfzone.noting.process_files import Stat, cpu_clock_ns, read_stat, recognisable_name
from perfzone.noting.system import TICK_NS
from perfzone.recording.machine import MOST_BUSY_THREADS, BusyProcess, BusyThread, busiest

_SAMPLER = "perfzone-sampler"[:15]
_LEAST_BUSY_SHARE = 0.04  # of one CPU, for a process to be listed
_LEAST_UNSEEN_SHARE = 0.1  # of one CPU, for a scan. The kernel's count of busy time is rough.
_SCAN_ANYWAY_NS = 10 * SECOND_NS  # Only a scan notices that an idle process has gone.
_WATCH_NS = 60 * SECOND_NS  # after a stranger was last busy
_MOST_STRANGERS_WATCHED = 128
_MOST_NEW_IDS = 256  # that are tried at one note. A scan finds the rest.
_MOST_DESCRIBED = 32  # at one note
_MOST_THREADS = 32  # in a process whose threads are read
_MOST_ANCESTORS = 64


@dataclass
class Watched:
    pid: int
    stat: Stat
    launcher: int | None  # the one that it descends from, if it is the run's own
    membership: bytes  # its control groups
    since_ns: int  # when it came to be watched
    busy_ns: int  # when it was last busy
    read_ns: int  # when its stat was read
    most_resident_bytes: int
    name: str = ""
    children_ns: int = 0  # as much of its reaped children's time as has been accounted for
    has_moved: bool = True  # Its clock has, in the last period.
    threads_ns: dict[int, int] = field(default_factory=dict)  # at the last note, if they were read


class Activity(NamedTuple):
    """These are fields of a Period."""

    processes: tuple[BusyProcess, ...] | None = None
    unseen_ns: int | None = None


class Processes:
    def __init__(
        self,
        files: KernelFiles,
        now_ns: int,
        shares_quota: Callable[[bytes], bool],
        clock: Callable[[int], int | None] = cpu_clock_ns,
    ) -> None:
        """`shares_quota` is asked about a process's control groups."""
        self._files = files
        self._clock = clock
        self._shares_quota = shares_quota
        self._launchers: set[int] = set()
        self._strange_parents: set[int] = set()  # known to descend from no launcher
        self._now_ns = self.scanned_ns = now_ns
        self._last_id = self._read_last_id()
        self._unseen_since_scan_ns = 0
        self._ended_own_ns = 0  # accounted for already, and soon in some parent's children_ns
        self.watched: dict[int, Watched] = {}
        self.gone: dict[int, Watched | None] = {}  # those found to be so in the last period
        self.clocks_ns: dict[int, int] = {}  # of every known process, when it was last read
        self._advance(files.numbered("/proc"))

    def add_launcher(self, pid: int) -> None:
        """All that descends from it is the run's own."""
        if pid not in self._launchers:
            self._launchers.add(pid)
            self._strange_parents.clear()
            for watched in self.watched.values():
                watched.launcher = watched.launcher or self._launcher_of(watched.pid, watched.stat)
            self._watch(pid)

    def read(self, now_ns: int, busy_ns: int | None, scans: Budget) -> Activity:
        """`busy_ns` is the CPU time that the whole machine has used since the last reading."""
        length_ns, self._now_ns = now_ns - self._now_ns, now_ns
        self.gone = {}
        used_ns = self._advance(list(self.watched))
        for watched in self.watched.values():
            watched.has_moved = watched.pid in used_ns
        newborn_ns = self._advance(pid for pid in self._new_ids() if pid not in self.clocks_ns)
        used_ns |= {pid: ns for pid, ns in newborn_ns.items() if self._watch(pid)}

        unseen_ns = max((busy_ns or 0) - sum(used_ns.values()), 0)
        least_unseen_ns = _LEAST_UNSEEN_SHARE * length_ns + TICK_NS
        if unseen_ns > least_unseen_ns:
            unseen_ns = max(unseen_ns - self._reaped_by_own_ns(used_ns), 0)
        self._unseen_since_scan_ns += unseen_ns
        is_due = unseen_ns > least_unseen_ns or now_ns - self.scanned_ns > _SCAN_ANYWAY_NS
        least_ns = _LEAST_BUSY_SHARE * length_ns
        if scans.has_savings and (is_due or busy_ns is None):
            with scans.spending():
                found_ns = self._scan(length_ns, unseen_ns, least_ns)
            used_ns |= {pid: ns for pid, ns in found_ns.items() if pid in self.watched}
            unseen_ns = max(unseen_ns - sum(found_ns.values()), 0)

        busy = {pid: ns for pid, ns in used_ns.items() if ns >= least_ns}
        listed = self._describe_busiest(busy, scans)
        self._forget_idle_strangers()
        return Activity(listed, None if busy_ns is None else _rounded(unseen_ns))

    def is_ours(self, watched: Watched) -> bool:
        """Whether it is a launcher or a sampler, and so no part of any program."""
        is_sampler = watched.launcher is not None and watched.stat.command == _SAMPLER
        return is_sampler or watched.pid in self._launchers

    def name_of(self, watched: Watched) -> str:
        if not watched.name:
            command_line = self._files.read(f"/proc/{watched.pid}/cmdline") or b""
            watched.name = recognisable_name(watched.stat.command, command_line)
        return watched.name

    def _advance(self, pids: Iterable[int]) -> dict[int, int]:
        """Read those processes' clocks, and return the increase of each that has moved."""
        used_ns = {}
        clock, clocks_ns = self._clock, self.clocks_ns
        for pid in pids:
            now_ns, before_ns = clock(pid), clocks_ns.get(pid, 0)
            if now_ns is None or now_ns < before_ns:  # If it is less, the id has been used again.
                self._note_gone(pid)
            elif now_ns > before_ns or pid not in clocks_ns:
                clocks_ns[pid] = now_ns
                used_ns[pid] = now_ns - before_ns
        return used_ns

    def _note_gone(self, pid: int) -> None:
        if pid in self.clocks_ns:
            total_ns = self.clocks_ns.pop(pid)
            self._strange_parents.discard(pid)
            self.gone[pid] = watched = self.watched.pop(pid, None)
            if watched and watched.launcher:
                self._ended_own_ns += total_ns + watched.children_ns

    def _read_last_id(self) -> int:
        """The id that was last given to a process or a thread, or 0."""
        last = (self._files.reread("/proc/loadavg") or b"").rpartition(b" ")[2].strip()
        return int(last) if last.isdigit() else 0

    def _new_ids(self) -> range:
        before, self._last_id = self._last_id, self._read_last_id()
        first = before + 1 if before <= self._last_id else 1
        return range(max(first, self._last_id + 1 - _MOST_NEW_IDS), self._last_id + 1)

    def _watch(self, pid: int) -> bool:
        """Returns False if the process is hidden, or has gone."""
        stat = read_stat(self._files, f"/proc/{pid}")
        if stat:
            membership = self._files.read(f"/proc/{pid}/cgroup") or b""
            launcher = self._launcher_of(pid, stat)
            now_ns = self._now_ns
            self.watched[pid] = Watched(
                pid, stat, launcher, membership, now_ns, now_ns, now_ns, stat.resident_bytes
            )
        else:
            self.clocks_ns.pop(pid, None)
        return bool(stat)

    def _launcher_of(self, pid: int, stat: Stat | None) -> int | None:
        ancestors: list[int] = []
        while len(ancestors) < _MOST_ANCESTORS:
            if pid in self._launchers:
                return pid
            if not stat or not stat.parent or stat.parent in self._strange_parents:
                break
            pid = stat.parent
            ancestors.append(pid)
            parent = self.watched.get(pid)
            if parent and parent.launcher:
                return parent.launcher
            stat = parent.stat if parent else read_stat(self._files, f"/proc/{pid}")
        self._strange_parents.update(self.clocks_ns.keys() & ancestors)
        return None

    def _reaped_by_own_ns(self, moved: Iterable[int]) -> int:
        """The time of the run's own processes that ended with no note having seen them use it."""
        reaped_ns = 0
        for watched in [self.watched[pid] for pid in moved]:
            if watched.launcher and self.refresh(watched):
                reaped_ns += watched.stat.children_ns - watched.children_ns
                watched.children_ns = watched.stat.children_ns
        seen_ns = min(reaped_ns, self._ended_own_ns)
        self._ended_own_ns -= seen_ns
        return reaped_ns - seen_ns

    def _scan(self, length_ns: int, unseen_ns: int, least_ns: float) -> dict[int, int]:
        """The time in this period of the processes that were not watched. The busy ones now are."""
        pids = set(self._files.numbered("/proc")) | self.clocks_ns.keys()
        since_scan_ns = self._advance(pids - self.watched.keys())
        # Since the last scan, each is taken to have been busy when the unseen time was.
        share = unseen_ns / self._unseen_since_scan_ns if self._unseen_since_scan_ns else 0
        if not self._unseen_since_scan_ns or self._now_ns - self.scanned_ns == length_ns:
            share = length_ns / (self._now_ns - self.scanned_ns)
        self.scanned_ns, self._unseen_since_scan_ns = self._now_ns, 0
        for pid in _largest(since_scan_ns, _MOST_DESCRIBED):
            if since_scan_ns[pid] >= least_ns:
                self._watch(pid)
        return {pid: round(ns * share) for pid, ns in since_scan_ns.items()}

    def refresh(self, watched: Watched) -> bool:
        """Read its stat again. Returns False if it has gone."""
        stat = read_stat(self._files, f"/proc/{watched.pid}")
        if stat:
            if stat.command != watched.stat.command:
                watched.name = ""
                watched.membership = self._files.read(f"/proc/{watched.pid}/cgroup") or b""
            watched.stat, watched.read_ns = stat, self._now_ns
            watched.most_resident_bytes = max(watched.most_resident_bytes, stat.resident_bytes)
        return bool(stat)

    def _describe_busiest(self, used_ns: dict[int, int], scans: Budget) -> tuple[BusyProcess, ...]:
        busy = [self.watched[pid] for pid in _largest(used_ns, _MOST_DESCRIBED)]
        described = []
        threads_ns = {}
        for watched in [each for each in busy if not self.is_ours(each)]:
            if watched.read_ns != self._now_ns:
                self.refresh(watched)
            watched.busy_ns = self._now_ns
            cpus = [watched.stat.cpu]
            threads: list[BusyThread] = []
            if watched.stat.threads > 1:
                if scans.has_plenty and watched.stat.threads <= _MOST_THREADS:
                    with scans.spending():
                        threads, threads_ns[watched.pid] = self._read_threads(watched)
                cpus = sorted({thread.cpu for thread in threads})
            is_own = watched.launcher is not None
            described.append(
                BusyProcess(
                    pid=watched.pid,
                    name=self.name_of(watched),
                    cpu_ns=used_ns[watched.pid],
                    cpus=tuple(cpus),
                    is_own=is_own,
                    shares_quota=self._shares_quota(watched.membership),
                    nice=watched.stat.nice,
                    threads=tuple(threads[:MOST_BUSY_THREADS]) if is_own else (),
                )
            )
        for watched in self.watched.values():
            watched.threads_ns = threads_ns.get(watched.pid, {})
        return busiest(described)

    def _read_threads(self, watched: Watched) -> tuple[list[BusyThread], dict[int, int]]:
        """The busy threads, the busiest first, and the total of each thread for the next note."""
        busy, totals_ns = [], {}
        directory = f"/proc/{watched.pid}/task"
        for tid in self._files.numbered(directory):
            if stat := read_stat(self._files, f"{directory}/{tid}"):
                totals_ns[tid] = stat.cpu_ns
                used_ns = stat.cpu_ns - watched.threads_ns.get(tid, 0)
                if watched.threads_ns and used_ns > 0:
                    busy.append(BusyThread(tid, used_ns, stat.cpu))
        return sorted(busy, key=lambda thread: -thread.cpu_ns), totals_ns

    def _forget_idle_strangers(self) -> None:
        strangers = [each for each in self.watched.values() if not each.launcher]
        strangers.sort(key=lambda each: -each.busy_ns)
        for place, each in enumerate(strangers):
            if place >= _MOST_STRANGERS_WATCHED or self._now_ns - each.busy_ns > _WATCH_NS:
                del self.watched[each.pid]


def why_no_processes(files: KernelFiles) -> str | None:
    """Why other processes cannot be read at all, if that is so."""
    own = files.read("/proc/self/stat")
    if not own:
        return files.why_unreadable("/proc/self/stat")
    if not own.startswith(b"%d " % os.getpid()):
        return "/proc is that of another PID namespace"
    if cpu_clock_ns(os.getpid()) is None:
        return "this kernel or sandbox does not give the CPU clock of a process by its id"
    return None


def _largest(used_ns: dict[int, int], count: int) -> list[int]:
    return sorted(used_ns, key=used_ns.__getitem__, reverse=True)[:count]


def _rounded(ns: int) -> int:
    return ns // MILLISECOND_NS * MILLISECOND_NS
