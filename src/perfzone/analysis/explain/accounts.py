"""Where each of a sample of calls spent its time, from a tree of totals for each call."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.focus import Focus
from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import RawNode

Path = tuple[str, ...]  # the names of nested zones inside the one being explained, which is ()
Amounts = NDArray[np.float64]  # one for each call

# A zone on a CPU for this share of its time is computing rather than waiting. The share is low
# because a zone that competes for the GIL has the CPU for only some of the time.
_COMPUTING_CPU_SHARE = 0.2


@dataclass(frozen=True)
class ConcurrentZone:
    """A zone that ran during a call: on another thread or a GPU queue, or in another task."""

    name: str
    is_task: bool
    is_gpu: bool


class Accounts:
    """Each account has an amount for each call.

    These add up to a call's duration: `work_ns` and `wait_ns` over all paths, `gc_ns`,
    `preempted_ns` and `overhead_ns`. The other accounts are evidence about those.
    """

    def __init__(
        self, calls: int, focuses: Iterable[Focus], cpu_shares: Mapping[str, float]
    ) -> None:
        """`cpu_shares` has the share of its time that each zone of the recording was on a CPU."""

        def zeros() -> Amounts:
            return np.zeros(calls)

        self.found = np.zeros(calls, bool)  # A live recording may have lost a call since.

        self.work_ns: dict[Path, Amounts] = collections.defaultdict(zeros)
        self.wait_ns: dict[Path, Amounts] = collections.defaultdict(zeros)
        self.gc_ns = zeros()
        self.preempted_ns = zeros()
        self.overhead_ns = zeros()  # the recorder's own slow work

        self.suspended_ns = zeros()  # the part of the waits that was at an await or a yield
        self.calls: dict[Path, Amounts] = collections.defaultdict(zeros)
        self.collections = zeros()
        self.switches = zeros()
        self.knows_cpu_time = True
        self.knows_switches = True

        # These hold the time in which a concurrent zone may have held a call up, in all and by the
        # name of the zone's thread.
        self.overlap_ns: dict[ConcurrentZone, Amounts] = collections.defaultdict(zeros)
        self.overlap_ns_by_thread: dict[ConcurrentZone, dict[str, Amounts]] = (
            collections.defaultdict(lambda: collections.defaultdict(zeros))
        )
        self.computing_zones = {
            zone for zone, share in cpu_shares.items() if share >= _COMPUTING_CPU_SHARE
        }

        for focus in focuses:
            self._add_trees(focus)
            self._add_overlaps(focus)

    def _add_trees(self, focus: Focus) -> None:
        """A tree's root only holds the call's number. The root's child is the call itself."""
        process, nodes = focus.process, focus.nodes
        self_times: dict[int, _Times] = {}  # by node, for all but the roots
        places: dict[int, _Place] = {}  # by node, for those outside any garbage collection
        for index, node in enumerate(nodes):
            if node["parent"] >= 0:
                self_times[index] = _times_of(process, node)

        # Parents come first, so a node's times still include its children's when it is reached.
        for index, node in enumerate(nodes):
            if index not in self_times or not node["calls"]:
                continue
            times, parent = self_times[index], node["parent"]
            if parent not in self_times:
                call = nodes[parent]["thread"]
                places[index] = _Place(call, ())
                self._add_call(call, process, node)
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
            self._add_self_time(place, self_times[index], nodes[index]["calls"])

    def _add_call(self, call: int, process: Process, node: RawNode) -> None:
        switches = _event_total(process, node, "context-switches")
        self.found[call] = True
        self.knows_cpu_time &= _event_total(process, node, "task-clock") is not None
        self.knows_switches &= switches is not None
        self.switches[call] = switches or 0

    def _add_self_time(self, place: _Place, times: _Times, calls: int) -> None:
        """The times come from several clocks, so each is clamped to what the others leave."""
        call, path = place
        elapsed_ns = max(times.elapsed_ns, 0)
        suspended_ns = _clamp(times.suspended_ns, elapsed_ns)
        off_cpu_ns = _clamp(times.off_cpu_ns, elapsed_ns - suspended_ns)
        preempted_ns = _clamp(times.preempted_ns, off_cpu_ns)
        overhead_ns = _clamp(times.overhead_ns, elapsed_ns - suspended_ns - off_cpu_ns)
        self.calls[path][call] += calls
        self.work_ns[path][call] += elapsed_ns - suspended_ns - off_cpu_ns - overhead_ns
        self.wait_ns[path][call] += suspended_ns + off_cpu_ns - preempted_ns
        self.suspended_ns[call] += suspended_ns
        self.preempted_ns[call] += preempted_ns
        self.overhead_ns[call] += overhead_ns

    def _add_overlaps(self, focus: Focus) -> None:
        """A thread that is itself waiting can have held a call up only if it finished first."""
        for overlap in focus.overlaps:
            zone = focus.process.zone(overlap.zone)
            is_computing = zone.name in self.computing_zones and not zone.gpu
            ns = overlap.ns if overlap.is_same_thread or is_computing else overlap.ended_ns
            concurrent = ConcurrentZone(zone.name, is_task=overlap.is_same_thread, is_gpu=zone.gpu)
            thread = focus.process.thread_name(overlap.thread)
            self.overlap_ns[concurrent][overlap.tree] += ns
            self.overlap_ns_by_thread[concurrent][thread][overlap.tree] += ns


class _Place(NamedTuple):
    """Where a node is: in which call, and at which path inside that."""

    call: int
    path: Path


@dataclass
class _Times:
    """The times of a node. They become its self times once its children's are subtracted."""

    elapsed_ns: int  # less the time for which a generator had yielded
    suspended_ns: int
    off_cpu_ns: int  # while not suspended
    preempted_ns: int  # a part of `off_cpu_ns`
    overhead_ns: int

    def subtract(self, child: _Times) -> None:
        self.elapsed_ns -= child.elapsed_ns
        self.suspended_ns -= child.suspended_ns
        self.off_cpu_ns -= child.off_cpu_ns
        self.preempted_ns -= child.preempted_ns
        self.overhead_ns -= child.overhead_ns

    def with_yields_as_waits(self, yielded_ns: int) -> _Times:
        """For the call being explained, whose duration includes the time for which it had yielded.

        This is not done for a generator inside that call. While such a generator has yielded its
        caller is running, so the time is already the caller's.
        """
        return replace(
            self,
            elapsed_ns=self.elapsed_ns + yielded_ns,
            suspended_ns=self.suspended_ns + yielded_ns,
        )


def _times_of(process: Process, node: RawNode) -> _Times:
    elapsed_ns = node["total_ns"] - node["yielded_ns"]
    knows_active_time = not node["unseen"] and not node["broken"]
    cpu_ns = _event_total(process, node, "task-clock")
    return _Times(
        elapsed_ns=elapsed_ns,
        suspended_ns=elapsed_ns - node["active_ns"] if knows_active_time else 0,
        off_cpu_ns=0 if cpu_ns is None else node["active_ns"] - cpu_ns,
        preempted_ns=node["events"][process.preempted_slot][0] if process.preempted_slot else 0,
        overhead_ns=node["stall_ns"],
    )


def _event_total(process: Process, node: RawNode, name: str) -> int | None:
    """Returns None unless the event was counted in every call of the node."""
    for event in process.events:
        if event.name == name:
            total, calls_left_out, _ = node["events"][event.slot]
            return None if calls_left_out else total
    return None


def _clamp(ns: int, most_ns: int) -> int:
    return min(max(ns, 0), most_ns)
