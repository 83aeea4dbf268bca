"""What a running recording did lately, and what it is in the middle of, as `top` shows them."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from perfzone._base.wall_times import Span
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.profile import build_profile
from perfzone.recording.clocks import shifts_to_wall_clock, wall_origin_ns
from perfzone.recording.labels import process_label
from perfzone.recording.process import OpenCall, Process
from perfzone.recording.summary import Summary

if TYPE_CHECKING:
    from perfzone.recording.stacks import State


@dataclass(frozen=True)
class Reading:
    """A recording's totals, and when they were read."""

    summary: Summary
    monotonic_ns: int
    wall_ns: int


class Lately(NamedTuple):
    """The calls that ended in the time just before a reading."""

    summary: Summary
    span_ns: int
    shortfall: str | None = None  # a clause on why that is less time than was asked for


class Owner(NamedTuple):
    """Whose stack samples tell where an open call is."""

    process: Process
    now_ns: int  # the time of the reading, on that process's clock
    tid: int | None  # None if the call is awaiting
    task: int = 0  # that of a call that is awaiting


@dataclass(frozen=True)
class OpenCalls:
    """The calls that one thread is in, or those of one zone that are awaiting."""

    process: str  # as `process_label` words it
    thread: str | None  # None for the calls that are awaiting
    zones: tuple[str, ...]  # outermost first
    calls: int
    age_ns: int  # of the innermost, or of the oldest that awaits
    timestamp_ns: int  # when that same call began, by the wall clock
    owner: Owner  # of that same call
    state: State | None = None  # what its newest stack sample saw


@dataclass(frozen=True)
class Delta:
    profile: Profile  # of the calls that ended in the span
    span_ns: int
    recorded_ns: int | None  # the part of it that was not paused, if all processes agree on that
    is_whole_run: bool
    shortfall: str | None
    all_calls: int  # since the recording began
    running_processes: int
    open_calls: list[OpenCalls]  # the oldest first
    is_watched: bool = False  # A program is running, perhaps with no process that has a zone.

    def per_second(self, amount: int | None) -> float | None:
        if amount is None or not self.recorded_ns:
            return None
        return amount / self.recorded_ns * 1e9

    @staticmethod
    def per_call(node: Node, event: str) -> float | None:
        value = node.counters[event].value
        if value is None or not node.calls:
            return None
        return value / node.calls


def delta_of(now: Reading, lately: Lately | None, host: str) -> Delta:
    """`host` is the one on which the reading was taken.

    Without `lately`, or if no process is still running, this covers the whole run. With --since or
    --until, it covers their span.
    """
    processes = [process for process, _ in now.summary.processes]
    running = [process for process in processes if process.state == "running"]
    profile = whole_run = build_profile(now.summary)
    from_ns = wall_origin_ns(processes, now.summary.window[0])
    if history := now.summary.history:
        from_ns = min(from_ns or now.wall_ns, history.coverage.span.from_ns)
    shortfall = None
    if not running or whole_run.span:
        span = whole_run.span or Span(from_ns, from_ns + whole_run.duration_ns)
    elif not lately:
        span = Span(from_ns, now.wall_ns)
    else:
        profile = build_profile(lately.summary)
        span = Span(now.wall_ns - lately.span_ns, now.wall_ns)
        shortfall = lately.shortfall

    wall_shifts_ns = shifts_to_wall_clock(processes)
    open_calls: list[OpenCalls] = []
    for process in running:
        label = process_label(process, with_host=len({boot.host for boot in wall_shifts_ns}) > 1)
        now_ns = time_on_own_clock_ns(process, now, host)
        open_calls += _open_calls(process, label, now_ns, wall_shifts_ns[process.boot])
    return Delta(
        profile=profile,
        span_ns=span.length_ns,
        recorded_ns=now.summary.pauses.recorded_ns(span),
        is_whole_run=profile is whole_run,
        shortfall=shortfall,
        all_calls=whole_run.calls,
        running_processes=len(running),
        open_calls=sorted(open_calls, key=lambda calls: -calls.age_ns),
    )


def time_on_own_clock_ns(process: Process, now: Reading, host: str) -> int:
    """When the reading was taken, on the process's clock."""
    if process.host == host:
        now_ns = now.monotonic_ns
    else:  # another host's clock is known only through the wall clock
        now_ns = now.wall_ns - process.start_wall_ns + process.start_ns
    return max(now_ns, process.end_ns)


def _open_calls(
    process: Process, label: str, now_ns: int, wall_shift_ns: int
) -> Iterator[OpenCalls]:
    def times_of(call: OpenCall) -> tuple[int, int]:
        return now_ns - call.start_ns, call.start_ns + wall_shift_ns

    for thread in process.threads.values():
        if thread.open_calls and not thread.exited:
            zones = tuple(call.zone for call in thread.open_calls)
            innermost = thread.open_calls[-1]
            owner = Owner(process, now_ns, thread.tid)
            yield OpenCalls(label, thread.name, zones, 1, *times_of(innermost), owner)

    calls_by_zone = collections.defaultdict(list)
    for call in process.waiting_calls:
        calls_by_zone[call.zone].append(call)
    for zone, calls in calls_by_zone.items():
        oldest = min(calls, key=lambda call: call.start_ns)
        owner = Owner(process, now_ns, None, oldest.task)
        yield OpenCalls(label, None, (zone,), len(calls), *times_of(oldest), owner)
