"""Counts between a start and a stop, and says how far each count can be trusted."""

from __future__ import annotations

import errno
import os
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from perfzone import _meters
from perfzone.analysis.model import Status
from perfzone.analysis.near_matches import suggest_names
from perfzone.analysis.ratios import CountedEvent, Outcome, find_ratios
from perfzone.analysis.scaling import DUMMY_REASON, describe_share
from perfzone.counting import numpy_arrays
from perfzone.counting.events import suggest_for_unknown_event
from perfzone.recording.events import SOURCES

if TYPE_CHECKING:
    from perfzone._meters import RawCount, RawEvent

# These are the special values that perf_event_open takes for a pid and a CPU.
_CALLER = 0
_ANY_CPU = -1
_SCOPES = (None, "thread", "process")  # in the order of pz_counter_scope


@dataclass(frozen=True)
class Count:
    """One event's result."""

    event: str  # its full name
    value: int | None
    status: Status
    reason: str | None  # why it is not exact
    coverage: float | None = None  # the share of the time in which it had a counter
    source: str | None = None
    group: int = 0  # its hardware group, as only events of one group make a ratio
    fractional_scale: float = 0  # from sysfs, or 0 if `value` needs no more scaling
    unit: str | None = None

    @property
    def amount(self) -> int | float | None:
        """The value that users see, which is in `unit` if there is one."""
        if self.value is None or not self.fractional_scale:
            return self.value
        return self.value * self.fractional_scale


@dataclass(frozen=True)
class Reading:
    """The results of all of a meter's events."""

    counts: dict[str, Count]  # by label
    elapsed_ns: int | None

    @property
    def processor(self) -> str:
        """The name of the processor that counted, on which the meaning of some events depends."""
        return _meters.processor()

    def count(self, key: str | int) -> Count:
        """Find a count by its label or its position."""
        if isinstance(key, int):
            if not -len(self.counts) <= key < len(self.counts):
                raise IndexError(f"there are {len(self.counts)} events, so none is number {key}")
            return list(self.counts.values())[key]
        if key not in self.counts:
            raise KeyError(f"{key!r} was not counted; {suggest_names(str(key), self.counts)}")
        return self.counts[key]

    def ratios(self) -> dict[str, float | None]:
        """Instructions per cycle, miss rates and top-down shares, of events counted together."""
        return {name: outcome.value for name, outcome in self._ratio_outcomes().items()}

    def ratio_reasons(self) -> dict[str, str]:
        """Why each ratio that has no value is so."""
        return {name: each.reason for name, each in self._ratio_outcomes().items() if each.reason}

    def _ratio_outcomes(self) -> dict[str, Outcome]:
        counts = list(enumerate(self.counts.values()))
        ratios = find_ratios(CountedEvent(at, count.event, count.group) for at, count in counts)
        values = {at: count.value for at, count in counts if count.value is not None}
        return {name: ratio.sums(values, calls=1).outcome() for name, ratio in ratios.items()}


@dataclass(frozen=True)
class Target:
    """Whose events are counted. This mirrors struct pz_target in native/counters/kernel.h."""

    pid: int = _CALLER
    cpu: int = _ANY_CPU
    threads: bool = False  # Count all of the process's threads.
    on_exec: bool = False  # Begin when the process calls exec.

    @staticmethod
    def of(pid: int | None, cpu: int | None, scope: str | None) -> Target:
        """Check the arguments of pz.Counters or `perfzone stat`, and make their target."""
        if not isinstance(pid, int | None) or not isinstance(cpu, int | None):
            raise TypeError(f"pid and cpu are integers, not {pid!r} and {cpu!r}")
        if scope not in _SCOPES:
            raise ValueError(f"the scope is 'thread' or 'process', not {scope!r}")
        if cpu is None:
            cpu = _ANY_CPU
        return Target(*_meters.choose_target(pid or _CALLER, cpu, _SCOPES.index(scope)))


class Meter:
    """A planned list of events on one target. Start and stop it through `raw`."""

    def __init__(self, events: str, target: Target) -> None:
        with suggest_for_unknown_event():
            self.raw = _meters.Meter(
                os.fsencode(events), target.pid, target.cpu, target.threads, target.on_exec
            )
        numpy_arrays.count_if_wanted()
        plan = self.raw.plan()
        self.events = plan["events"]
        self.warnings = plan["warnings"]
        self.event_sets = plan["event_sets"]  # More than 1 means that they do not all fit at once.

    def read(self) -> Reading:
        elapsed_ns, raw_counts = self.raw.read()
        counts = {
            event["label"]: replace(
                _count(event, raw_count),
                fractional_scale=event["fractional_scale"],
                unit=event["unit"] or None,
            )
            for event, raw_count in zip(self.events, raw_counts, strict=True)
        }
        return Reading(counts, elapsed_ns)


def _count(event: RawEvent, raw: RawCount) -> Count:
    """Give a count its status, and the reason for that."""
    name = event["name"]
    group = event["group"]
    value, coverage, running_ns, lost_ns, source_number, problem = raw
    source = SOURCES.get(source_number)
    if problem and lost_ns:
        return Count(name, None, "missing", problem, coverage, source, group)
    if problem:
        return Count(name, None, "missing", problem)
    if source == "dummy":
        return Count(name, value, "dummy", DUMMY_REASON, source=source)
    if not lost_ns:
        return Count(name, value, "exact", None, coverage, source, group)
    reason = describe_share(running_ns, lost_ns, on_some_cores=bool(event["only_on"]))
    return Count(name, value, "estimated", reason, coverage, source, group)


def warn_or_raise(problems: Sequence[str], *, strict: bool) -> None:
    """Give one warning for any problems, which points at the user's line; or raise, if `strict`."""
    if not problems:
        return
    message = "; ".join(problems)
    if strict:
        raise OSError(errno.ENOTSUP, message)
    level = 1
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("perfzone."):
        level += 1
        frame = frame.f_back
    warnings.warn(message, RuntimeWarning, stacklevel=level)
