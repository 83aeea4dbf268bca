"""Where each of some calls spent its time, from a tree of totals for each call."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.focus import Focus
from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import RawNode

Path = tuple[str, ...]  # of zones, below the one being explained
Amounts = NDArray[np.float64]  # one for each call

_COMPUTING = 0.2  # of a zone's time on a CPU, which one that shares the GIL still has


@dataclass(frozen=True)
class Bystander:
    """A zone that was running elsewhere, or in another task."""

    zone: str
    is_task: bool
    is_gpu: bool


class Accounts:
    """These add up to a call's duration: work, waits, gc, preempted and stall."""

    def __init__(
        self, calls: int, focuses: Iterable[Focus], cpu_shares: Mapping[str, float]
    ) -> None:
        def amounts() -> Amounts:
            return np.zeros(calls)

        self.found = np.zeros(calls, bool)
        self.work: dict[Path, Amounts] = collections.defaultdict(amounts)
        self.waits: dict[Path, Amounts] = collections.defaultdict(amounts)
        self.calls: dict[Path, Amounts] = collections.defaultdict(amounts)
        self.gc, self.collections, self.preempted, self.stall, self.suspended, self.switches = (
            amounts() for _ in range(6)
        )
        self.knows_cpu = self.knows_switches = True
        self.overlaps: dict[Bystander, Amounts] = collections.defaultdict(amounts)
        self.threads: dict[Bystander, dict[str, Amounts]] = collections.defaultdict(
            lambda: collections.defaultdict(amounts)
        )
        self.computes = {zone for zone, share in cpu_shares.items() if share >= _COMPUTING}
        for focus in focuses:
            self._add_trees(focus)
            self._add_overlaps(focus)

    def _add_trees(self, focus: Focus) -> None:
        process, nodes = focus.process, focus.nodes
        places: dict[int, tuple[int, Path]] = {}  # by node: its call and its path
        own = {
            index: _Times(process, node) for index, node in enumerate(nodes) if node["parent"] >= 0
        }
        for index, node in enumerate(nodes):  # parents come first
            if index not in own or not node["calls"]:
                continue
            times, parent = own[index], node["parent"]
            if parent not in own:
                places[index] = nodes[parent]["thread"], ()
                self._add_call(nodes[parent]["thread"], times, node)
            elif parent in places:
                call, path = places[parent]
                zone = process.zone(node["zone"])
                own[parent].take_out(times)
                if zone.automatic:
                    self.gc[call] += node["total_ns"] - times.preempted
                    self.preempted[call] += times.preempted
                    self.collections[call] += node["calls"]
                else:
                    places[index] = call, (*path, zone.name)
        for index, (call, path) in places.items():
            self._add_own_time(call, path, own[index], nodes[index])

    def _add_call(self, call: int, times: _Times, node: RawNode) -> None:
        self.found[call] = True
        self.knows_cpu &= times.knows_cpu
        self.knows_switches &= times.switches is not None
        self.switches[call] = times.switches or 0
        # A generator's caller runs while it has yielded. That is no part of an inner one's parent.
        times.held += node["yielded_ns"]
        times.suspended += node["yielded_ns"]

    def _add_own_time(self, call: int, path: Path, times: _Times, node: RawNode) -> None:
        held = max(times.held, 0)
        suspended = min(max(times.suspended, 0), held)
        off_cpu = min(max(times.off_cpu, 0), held - suspended)
        preempted = min(max(times.preempted, 0), off_cpu)
        stall = min(max(times.stall, 0), held - suspended - off_cpu)
        self.calls[path][call] += node["calls"]
        self.work[path][call] += held - suspended - off_cpu - stall
        self.waits[path][call] += suspended + off_cpu - preempted
        self.suspended[call] += suspended
        self.preempted[call] += preempted
        self.stall[call] += stall

    def _add_overlaps(self, focus: Focus) -> None:
        """A thread that is itself waiting can have held this one up only if it finished first."""
        for overlap in focus.overlaps:
            zone = focus.process.zone(overlap.zone)
            holds_up = overlap.is_same_thread or (zone.name in self.computes and not zone.gpu)
            ns = overlap.ns if holds_up else overlap.ended_ns
            bystander = Bystander(zone.name, overlap.is_same_thread, zone.gpu)
            self.overlaps[bystander][overlap.tree] += ns
            self.threads[bystander][focus.process.thread_name(overlap.thread)][overlap.tree] += ns


class _Times:
    """Of a node, and then of what is left of it without its children."""

    def __init__(self, process: Process, node: RawNode) -> None:
        def total(name: str) -> int | None:
            slot = next((event.slot for event in process.events if event.name == name), None)
            return None if slot is None or node["events"][slot][1] else node["events"][slot][0]

        cpu_ns, followed = total("task-clock"), not node["unseen"] and not node["broken"]
        self.knows_cpu = cpu_ns is not None
        self.switches = total("context-switches")
        self.held = node["total_ns"] - node["yielded_ns"]
        self.suspended = self.held - node["active_ns"] if followed else 0
        self.off_cpu = 0 if cpu_ns is None else node["active_ns"] - cpu_ns
        self.preempted = node["events"][process.preempted_slot][0] if process.preempted_slot else 0
        self.stall = node["stall_ns"]
        self._whole = (self.held, self.suspended, self.off_cpu, self.preempted, self.stall)

    def take_out(self, child: _Times) -> None:
        held, suspended, off_cpu, preempted, stall = child._whole
        self.held -= held
        self.suspended -= suspended
        self.off_cpu -= off_cpu
        self.preempted -= preempted
        self.stall -= stall
