"""Where each of a sample of calls spent its time, from a tree of totals for each call."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.explain.times import (
    Shares,
    Times,
    divide_seen,
    divide_unseen,
    event_total,
    has_seen_steps,
    times_of,
)
from perfzone.recording.focus import Focus
from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import RawNode

Path = tuple[str, ...]  # the names of nested zones inside the one being explained, which is ()
Amounts = NDArray[np.float64]  # one for each call


@dataclass(frozen=True)
class ConcurrentZone:
    """A zone that ran during a call: on another thread or a GPU queue, or in another task."""

    name: str
    is_task: bool
    is_gpu: bool


class Meanwhile:
    """What one concurrent zone did during each call."""

    def __init__(self, calls: int) -> None:
        self.ns = np.zeros(calls)
        self.ns_by_thread: dict[str, Amounts] = collections.defaultdict(lambda: np.zeros(calls))


class Accounts:
    """Each account has an amount for each call.

    These add up to a call's duration: `work_ns`, `wait_ns` and `unknown_ns` over all paths,
    `gc_ns`, `preempted_ns` and `overhead_ns`. The other accounts are evidence about those.
    """

    def __init__(self, calls: int, focuses: Iterable[Focus]) -> None:
        def zeros() -> Amounts:
            return np.zeros(calls)

        self.found = np.zeros(calls, bool)  # A live recording may have lost a call since.

        self.work_ns: dict[Path, Amounts] = collections.defaultdict(zeros)
        self.wait_ns: dict[Path, Amounts] = collections.defaultdict(zeros)
        self.unknown_ns: dict[Path, Amounts] = collections.defaultdict(zeros)
        self.gc_ns = zeros()
        self.preempted_ns = zeros()
        self.overhead_ns = zeros()  # the recorder's own slow work

        self.suspended_ns = zeros()  # the part of the waits that was at an await or a yield
        self.idle_ns = zeros()  # the part that may have been so, or blocked
        self.calls: dict[Path, Amounts] = collections.defaultdict(zeros)
        self.collections = zeros()
        self.switches = zeros()
        self.knows_cpu_time = True
        self.knows_switches = True
        self.meanwhile: dict[ConcurrentZone, Meanwhile] = collections.defaultdict(
            lambda: Meanwhile(calls)
        )

        for focus in focuses:
            self._add_trees(focus)
            self._add_overlaps(focus)

    def put_down_to_sampler(self, displaced_ns: Amounts) -> None:
        """The time for which the stack sampler had a call's CPU is perfzone's, not preemption."""
        ours_ns = np.minimum(self.preempted_ns, displaced_ns)
        self.preempted_ns -= ours_ns
        self.overhead_ns += ours_ns

    def _add_trees(self, focus: Focus) -> None:
        """A tree's root only holds the call's number. The root's child is the call itself."""
        process, nodes = focus.process, focus.nodes
        self_times: dict[int, Times] = {}  # by node, for all but the roots
        places: dict[int, _Place] = {}  # by node, for those outside any garbage collection
        for index, node in enumerate(nodes):
            if node["parent"] >= 0:
                self_times[index] = times_of(process, node, focus.thread_times.get(index))
        usual_cpu_of_a_call_ns = _usual_cpu_of_a_call_ns(focus, self_times)

        # Parents come first, so a node's times still include its children's when it is reached.
        for index, node in enumerate(nodes):
            if index not in self_times or not node["calls"]:
                continue
            times, parent = self_times[index], node["parent"]
            if parent not in self_times:
                call = nodes[parent]["thread"]
                places[index] = _Place(call, ())
                self._add_call(call, process, node, index in focus.thread_times)
                self_times[index] = times.with_yields_as_waits(node["yielded_ns"])
            elif parent in places:
                call, path = places[parent]
                zone = process.zone(node["zone"])
                self_times[parent].subtract(times)
                if zone.automatic:
                    self.gc_ns[call] += node["total_ns"] - times.preempted_ns
                    self.preempted_ns[call] += times.preempted_ns
                    self.collections[call] += node["calls"]
                else:
                    places[index] = _Place(call, (*path, zone.name))

        for index, place in places.items():
            node, times = nodes[index], self_times[index]
            if has_seen_steps(node):
                shares = divide_seen(times)
            else:
                thread_time = focus.thread_times.get(index)
                shares = divide_unseen(times, node["calls"], thread_time, usual_cpu_of_a_call_ns)
            self._add_self_time(place, shares, node["calls"])

    def _add_call(self, call: int, process: Process, node: RawNode, has_thread_time: bool) -> None:
        switches = event_total(process, node, "context-switches")
        self.found[call] = True
        if has_seen_steps(node):
            self.knows_cpu_time &= event_total(process, node, "task-clock") is not None
        else:
            self.knows_cpu_time &= has_thread_time
        self.knows_switches &= switches is not None
        self.switches[call] = switches or 0

    def _add_self_time(self, place: _Place, shares: Shares, calls: int) -> None:
        call, path = place
        self.calls[path][call] += calls
        self.work_ns[path][call] += shares.work_ns
        self.wait_ns[path][call] += shares.blocked_ns + shares.suspended_ns + shares.idle_ns
        self.suspended_ns[call] += shares.suspended_ns
        self.idle_ns[call] += shares.idle_ns
        self.preempted_ns[call] += shares.preempted_ns
        self.overhead_ns[call] += shares.overhead_ns
        if shares.unknown_ns:
            self.unknown_ns[path][call] += shares.unknown_ns

    def _add_overlaps(self, focus: Focus) -> None:
        for overlap in focus.overlaps:
            call, zone = overlap.tree, focus.process.zone(overlap.zone)
            meanwhile = self.meanwhile[ConcurrentZone(zone.name, overlap.is_same_thread, zone.gpu)]
            meanwhile.ns[call] += overlap.ns
            meanwhile.ns_by_thread[focus.process.thread_name(overlap.thread)][call] += overlap.ns


class _Place(NamedTuple):
    """Where a node is: in which call, and at which path inside that."""

    call: int
    path: Path


def _usual_cpu_of_a_call_ns(focus: Focus, times: dict[int, Times]) -> float:
    """The unseen CPU time that a thread uses for each call that begins on it.

    It is a median over the sampled calls, of which at most about half are slow.
    """
    ratios_ns = [
        times[index].unseen_cpu_ns() / times[index].thread_calls
        for index in focus.thread_times
        if index in times
        and focus.nodes[index]["parent"] not in times
        and times[index].thread_calls > 0
    ]
    return statistics.median_low(ratios_ns) if ratios_ns else 0
