"""Counts between a start and a stop, and says how far each count can be trusted."""

from __future__ import annotations

import errno
import itertools
import os
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from perfzone import _meters
from perfzone.analysis.model import Status
from perfzone.analysis.near import hint
from perfzone.analysis.ratios import Counted, pairs, ratio
from perfzone.analysis.scaling import DUMMY_REASON, describe_share, scaled
from perfzone.counting.events import suggesting
from perfzone.recording.events import DUMMY_VALUE, SOURCES

if TYPE_CHECKING:
    from perfzone._meters import RawCount, RawEvent


@dataclass(frozen=True)
class Count:
    event: str  # its full name
    value: int | None
    status: Status
    reason: str | None
    coverage: float | None = None  # the share of the time in which it had a counter
    source: str | None = None
    group: int = 0


@dataclass(frozen=True)
class Reading:
    counts: dict[str, Count]  # by label
    elapsed_ns: int | None

    def count(self, key: str | int) -> Count:
        if isinstance(key, int):
            if not -len(self.counts) <= key < len(self.counts):
                raise IndexError(f"there are {len(self.counts)} events, so none is number {key}")
            return list(self.counts.values())[key]
        if key not in self.counts:
            raise KeyError(f"{key!r} was not counted; {hint(str(key), self.counts)}")
        return self.counts[key]

    def ratios(self) -> dict[str, float | None]:
        counted = [Counted(label, count.event, count.group) for label, count in self.counts.items()]
        return {
            name: ratio(self.counts[above].value, self.counts[below].value)
            for name, (above, below) in pairs(counted).items()
        }


@dataclass(frozen=True)
class Target:
    """struct pz_target in native/counters/kernel.h."""

    pid: int = 0
    cpu: int = -1
    threads: bool = False
    on_exec: bool = False

    @staticmethod
    def of(pid: int | None, cpu: int | None, scope: str | None) -> Target:
        if not isinstance(pid, int | None) or not isinstance(cpu, int | None):
            raise TypeError(f"pid and cpu are integers, not {pid!r} and {cpu!r}")
        if scope not in (None, "thread", "process"):
            raise ValueError(f"the scope is 'thread' or 'process', not {scope!r}")
        pid, cpu = pid or 0, -1 if cpu is None else cpu
        if cpu != -1 and not os.path.exists(f"/sys/devices/system/cpu/cpu{cpu}"):
            raise ValueError(f"there is no CPU {cpu}; give 0 to {(os.cpu_count() or 1) - 1}")
        if pid == -1 and cpu == -1:
            raise ValueError("all processes can be counted only on one CPU; name it")
        if pid not in (0, -1) and not os.path.exists(f"/proc/{pid}"):
            raise ProcessLookupError(errno.ESRCH, f"there is no process {pid}")
        threads = pid != -1 and (scope == "process" or (pid > 0 and scope is None))
        return Target(0 if threads and pid == os.getpid() else pid, cpu, threads)


class Meter:
    def __init__(self, events: str, target: Target) -> None:
        with suggesting():
            self.raw = _meters.Meter(
                os.fsencode(events), target.pid, target.cpu, target.threads, target.on_exec
            )
        plan = self.raw.plan()
        self.events, self.warnings, self.event_sets = (
            plan["events"],
            plan["warnings"],
            plan["event_sets"],
        )

    def read(self) -> Reading:
        elapsed_ns, raw = self.raw.read() or (None, [])
        counts = {
            event["label"]: _count(event, count)
            for event, count in itertools.zip_longest(self.events, raw)
        }
        return Reading(counts, elapsed_ns)


def _count(event: RawEvent, raw: RawCount | None) -> Count:
    name, group = event["name"], event["group"]
    if raw is None:
        return Count(name, None, "missing", event["problem"] or "counting has not been started")
    value, running_ns, lost_ns, number, problem = raw
    source = SOURCES.get(number)
    if problem:
        return Count(name, None, "missing", problem)
    if source == "dummy":
        return Count(name, DUMMY_VALUE, "dummy", DUMMY_REASON, source=source)
    if not lost_ns:
        return Count(name, value, "exact", None, 1.0, source, group)
    reason = describe_share(running_ns, lost_ns)
    if not running_ns:
        return Count(name, None, "missing", f"{reason}; name fewer events", 0.0, source, group)
    coverage = running_ns / (running_ns + lost_ns)
    return Count(
        name, scaled(value, running_ns, lost_ns), "estimated", reason, coverage, source, group
    )


def object_to(problems: Sequence[str], *, strict: bool) -> None:
    """One warning, which points at the user's line, or with `strict` an OSError."""
    if problems and strict:
        raise OSError(errno.ENOTSUP, "; ".join(problems))
    if problems:
        level, frame = 1, sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("perfzone."):
            level, frame = level + 1, frame.f_back
        warnings.warn("; ".join(problems), RuntimeWarning, stacklevel=level)
