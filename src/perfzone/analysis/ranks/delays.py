"""Tells whether a zone's slowest calls in a job are waits, and traces them to what was slow.

A slow call is a wait if the same call on another rank began late, and the two ended together. The
cause is what that rank was doing meanwhile. That may be another wait, which is traced in turn:

    rank 0   |= work =|............ wait ............|
    rank 1   |========== slow work ===============|..|
"""

from __future__ import annotations

import collections
import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.model import WaitingTail
from perfzone.analysis.ranks.waiting import is_waiting
from perfzone.recording.paces import RankSamples, SampledCalls, ZonePath

_Key = TypeVar("_Key")

_MAX_TRACED_CALLS = 40
_MAX_LINKS = 16  # in a chain of ranks that each wait for the next
_MIN_SHARE = 0.5  # One time accounts for another if it is more than this fraction of it.
_MIN_SHARE_OF_RANK = 0.8  # Of a few equal ranks, one often causes half of the waits by chance.


class _Call(NamedTuple):
    process: int  # an index into the samples
    path: ZonePath
    ordinal: int
    start_ns: int
    duration_ns: int
    previous_start_ns: int

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns


class _Cause(NamedTuple):
    rank: int
    zone: str | None


class Delays:
    """The samples of a job, and the questions that they can answer."""

    def __init__(self, processes: Sequence[RankSamples]) -> None:
        self._processes = processes
        self._by_ordinal: dict[ZonePath, dict[int, list[_Call]]] = {}

    def waiting_tail(self, zone: str, median_ns: int, slow_calls: int) -> WaitingTail | None:
        """Who is waited for in the zone's slowest calls, or None if those are not mainly waits."""
        paths = {path for each in self._processes for path in each.paths if path[-1] == zone}
        groups = (group for path in sorted(paths) for group in self._matching_calls(path).values())
        calls = itertools.chain.from_iterable(groups)
        count = min(slow_calls, _MAX_TRACED_CALLS)
        slowest = heapq.nlargest(count, calls, key=lambda call: call.duration_ns)
        usual_waits = {path for path in paths if is_waiting(self._samples(path))}

        tail_ns = waits_ns = 0
        by_rank: collections.Counter[int] = collections.Counter()
        by_zone: collections.Counter[str | None] = collections.Counter()
        for call in slowest:
            excess_ns = call.duration_ns - median_ns
            if excess_ns <= 0:
                break
            tail_ns += excess_ns
            if cause := self._trace(call, excess_ns):
                waits_ns += excess_ns
                by_rank[cause.rank] += excess_ns
                by_zone[cause.zone] += excess_ns
            elif call.path in usual_waits and not self._is_sampled_everywhere(call):
                waits_ns += excess_ns  # The rank that was late did not sample this call.
        if waits_ns <= _MIN_SHARE * tail_ns:
            return None
        late_rank = _key_above(by_rank, _MIN_SHARE_OF_RANK * waits_ns)
        return WaitingTail(zone, late_rank, _key_above(by_zone, _MIN_SHARE * waits_ns))

    def _samples(self, path: ZonePath) -> list[SampledCalls]:
        return [each.paths[path] for each in self._processes if path in each.paths]

    def _matching_calls(self, path: ZonePath) -> dict[int, list[_Call]]:
        """All the sampled calls on a path, by their ordinal."""
        if path not in self._by_ordinal:
            groups = self._by_ordinal[path] = collections.defaultdict(list)
            for process, each in enumerate(self._processes):
                if path in each.paths:
                    for call in _as_calls(process, path, each.paths[path].unpack()):
                        groups[call.ordinal].append(call)
        return self._by_ordinal[path]

    def _is_sampled_everywhere(self, call: _Call) -> bool:
        counterparts = self._matching_calls(call.path)[call.ordinal]
        return len(counterparts) == len(self._samples(call.path))

    def _rank(self, call: _Call) -> int:
        return self._processes[call.process].rank

    def _trace(self, call: _Call, excess_ns: float) -> _Cause | None:
        """What the call was waiting for, or None if no wait accounts for its excess."""
        cause = None
        for _ in range(_MAX_LINKS):
            late = self._awaited(call, excess_ns)
            if late is None:
                break
            excess_ns = late.start_ns - call.start_ns
            slow = self._slow_call_before(late, call.process, excess_ns)
            if slow is None:
                return _Cause(self._rank(late), None)
            cause = _Cause(self._rank(late), slow.path[-1])
            call = slow
        return cause

    def _awaited(self, call: _Call, excess_ns: float) -> _Call | None:
        """The same call on the rank that this one waited longest for, if it waited."""
        awaited = []
        for other in self._matching_calls(call.path)[call.ordinal]:
            later_ns = other.start_ns - call.start_ns
            if self._rank(other) == self._rank(call) or later_ns <= _MIN_SHARE * excess_ns:
                continue
            end_together = abs(other.end_ns - call.end_ns) < _MIN_SHARE * later_ns
            # Ranks that never wait drift apart, and so one can seem to have come late. But that one
            # has been making its calls at the usual pace.
            was_held_up = other.start_ns - other.previous_start_ns > _MIN_SHARE * later_ns
            if end_together and (was_held_up or other.ordinal == 0):
                awaited.append(other)
        return max(awaited, key=lambda other: other.start_ns, default=None)

    def _slow_call_before(self, late: _Call, waiter: int, later_ns: int) -> _Call | None:
        """The innermost call that made `late` late, by taking longer than it does in the waiter."""
        since_ns = min(late.previous_start_ns, late.start_ns - later_ns)
        slow_calls = []
        for path, sample in self._processes[late.process].paths.items():
            calls = sample.unpack()
            ends_ns = calls["start_ns"] + calls["duration_ns"]
            overlaps_ns = ends_ns - calls["start_ns"].clip(since_ns)
            fits = (ends_ns <= late.start_ns) & (overlaps_ns > _MIN_SHARE * later_ns)
            for call in _as_calls(late.process, path, calls[fits]):
                if call.duration_ns - self._usual_ns(waiter, path) > _MIN_SHARE * later_ns:
                    slow_calls.append(call)
        # Of those in the latest stretch of time, the innermost is the one that began last.
        return max(slow_calls, key=lambda call: (call.start_ns, len(call.path)), default=None)

    def _usual_ns(self, process: int, path: ZonePath) -> float:
        """The median duration of a process's calls on a path, or 0 if it makes none."""
        sample = self._processes[process].paths.get(path)
        if not sample:
            return 0
        calls = sample.unpack()
        durations_ns = calls["duration_ns"][calls["is_systematic"] != 0]
        return float(np.median(durations_ns)) if len(durations_ns) else 0


def _as_calls(process: int, path: ZonePath, calls: NDArray[np.void]) -> Iterator[_Call]:
    for *fields, _is_systematic in calls.tolist():
        yield _Call(process, path, *fields)


def _key_above(times_ns: collections.Counter[_Key], least_ns: float) -> _Key | None:
    return next((key for key, ns in times_ns.items() if ns > least_ns), None)
