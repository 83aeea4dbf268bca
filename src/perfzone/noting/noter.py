"""The launcher's thread that takes the notes, a few times a second and within a budget.

It is a thread so that a disk which hangs cannot keep a signal from the program. It has no signals
of its own, and no failure of it reaches the rest of the launcher.
"""

import contextlib
import os
import re
import resource
import signal
import threading
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from perfzone._base.units import MILLISECOND_NS, SECOND_NS
from perfzone.noting.budget import Budget
from perfzone.noting.groups import Groups, Hierarchy
from perfzone.noting.journal import Journal
from perfzone.noting.kernel_files import KernelFiles, boot_id
from perfzone.noting.observer import Observer
from perfzone.recording.machine import is_memory_running_out
from perfzone.recording.machine_files import Exit, Launcher, Stop, decode
from perfzone.recording.roster import MACHINE_SUFFIX

_INTERVAL_NS = 250 * MILLISECOND_NS
# This one is for the first note, by when a wrapper has put the program in its groups. It is also
# for when memory is about to run out, as the kernel may then kill the launcher too.
_SHORT_INTERVAL_NS = 50 * MILLISECOND_NS
_LONGEST_INTERVAL_NS = 2 * SECOND_NS
_WAITING_INTERVAL_NS = SECOND_NS  # for a launcher that waits for another to stop taking notes
_SHARED_DISK_FLUSH_NS = 5 * SECOND_NS
_RESTATE_NS = 10 * SECOND_NS  # The file's first line is repeated, in case of damage.

# These are shares of one CPU. A machine whose every note is dear must still have its scans.
_SHARE_FOR_NOTES = 0.0035
_SHARE_FOR_SCANS = 0.001

_SECONDS_TO_START = 0.5
_SECONDS_TO_FINISH = 10


class Settings(NamedTuple):
    directory: Path
    rank: int | None
    limit_bytes: int
    is_on_shared_disk: bool


class Noter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._files = KernelFiles()
        self._program: int | None = None
        self._exit: Exit | None = None
        self._is_ready = threading.Event()
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._run, name="noter", daemon=True)
        self._journal: Journal | None = None

    def start(self) -> None:
        """Returns once the first reading has been taken."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._thread.start()
        except RuntimeError:  # There is no room for another thread.
            return
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._is_ready.wait(_SECONDS_TO_START)

    def program_started(self, pid: int) -> None:
        self._program = pid

    def program_ended(self, status: int, usage: resource.struct_rusage) -> None:
        if self._program:
            # A child's peak begins as the launcher's own, so only a higher one says anything.
            is_known = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            resident_bytes = usage.ru_maxrss * 1024 if is_known else 0
            self._exit = Exit(self._program, status, resident_bytes, time.monotonic_ns())

    def finish(self) -> None:
        self._is_over.set()
        if self._thread.is_alive():
            self._thread.join(_SECONDS_TO_FINISH)

    def _run(self) -> None:
        # Whatever has gone wrong, the program matters more than the notes.
        with contextlib.suppress(Exception):
            try:
                if journal := self._wait_to_lead():
                    self._lead(journal)
            finally:
                self._is_ready.set()
                self._files.close()
                if self._journal:
                    self._journal.add(*filter(None, [self._exit]))
                    self._journal.close()

    def _wait_to_lead(self) -> Journal | None:
        """None if the program has ended, and another launcher took the notes all the while."""
        membership = self._files.read("/proc/self/cgroup") or b""
        # Launchers share a file if they see the same processes, and are under the same limits.
        key = Groups(Hierarchy(self._files), membership).limited
        key.append(boot_id(self._files))
        with contextlib.suppress(OSError):
            key.append(os.readlink("/proc/self/ns/pid"))
        journal = self._join(f"{zlib.crc32(os.fsencode(repr(key))):08x}")
        with contextlib.suppress(OSError):
            while not journal.try_to_lead():
                self._is_ready.set()
                if self._is_over.wait(_WAITING_INTERVAL_NS / SECOND_NS):
                    return None
                if self._files.read(f"/proc/{self._program}/cgroup") not in (None, membership):
                    break
            else:
                return journal
        # The program has gone to groups of its own, or else the file system has no locks.
        journal.close()
        journal = self._join(str(os.getpid()))
        with contextlib.suppress(OSError):
            journal.try_to_lead()
        return journal

    def _join(self, key: str) -> Journal:
        host = re.sub(r"[^\w-]", "_", os.uname().nodename, flags=re.ASCII)
        path = self._settings.directory / f"perfzone.{host}-{key}{MACHINE_SUFFIX}"
        self._journal = None
        self._journal = journal = Journal(path, self._settings.limit_bytes)
        journal.add(Launcher(os.getpid(), self._settings.rank, time.monotonic_ns()))
        journal.flush()
        return journal

    def _lead(self, journal: Journal) -> None:
        has_failed = True
        observer = Observer(self._files, time.monotonic_ns())
        try:
            self._take_notes(journal, observer)
            has_failed = False
        finally:
            journal.flush()
            journal.add(observer.describe(), Stop(has_failed))

    def _take_notes(self, journal: Journal, observer: Observer) -> None:
        start = observer.describe()
        journal.add(start)
        journal.flush()
        self._is_ready.set()
        flushed_ns = stated_ns = time.monotonic_ns()
        notes, scans = Budget(_SHARE_FOR_NOTES, stated_ns), Budget(_SHARE_FOR_SCANS, stated_ns)
        wanted_ns = _SHORT_INTERVAL_NS
        before = None
        is_over = False
        while not is_over:
            interval_ns = min(max(wanted_ns, notes.time_to_repay_ns), _LONGEST_INTERVAL_NS)
            is_over = self._is_over.wait(interval_ns / SECOND_NS)
            for pid in _launchers_in(journal.lines_of_others()):
                observer.processes.add_launcher(pid)
            now_ns = time.monotonic_ns()
            notes.earn(now_ns)
            scans.earn(now_ns)
            period, kill = observer.read(now_ns, scans)
            journal.add(*filter(None, [period, kill]))
            if now_ns - stated_ns > _RESTATE_NS:
                stated_ns = now_ns
                journal.add(observer.describe())
                self._files.close()  # A file that was missing may be there now.
            is_urgent = is_memory_running_out(before, period, start.memory_bytes)
            may_wait = self._settings.is_on_shared_disk and not (is_urgent or kill)
            if not may_wait or now_ns - flushed_ns > _SHARED_DISK_FLUSH_NS:
                flushed_ns = now_ns
                journal.flush()
            journal.thin_a_little()
            notes.spend(time.thread_time_ns() - notes.spent_ns - scans.spent_ns)
            wanted_ns = _SHORT_INTERVAL_NS if is_urgent else _INTERVAL_NS
            before = period


def _launchers_in(lines: list[bytes]) -> Iterator[int]:
    for line in lines:
        if b'["launcher"' in line and isinstance(record := decode(line), Launcher):
            yield record.pid
