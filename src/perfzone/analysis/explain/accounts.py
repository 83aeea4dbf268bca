"""Where each of a sample of calls spent its time.

That comes from a tree of totals for each call, or else from the stretches of its critical path. A
task that the call waited for is no level of its own: what it did counts as done by its spawner.
"""

from __future__ import annotations

import collections
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone._base.text import shorten
from perfzone.analysis.explain.model import NAME_WIDTH
from perfzone.analysis.explain.times import (
    Shares,
    Times,
    divide_seen,
    divide_unseen,
    event_total,
    has_seen_steps,
    times_of,
)
from perfzone.recording import critical_path
from perfzone.recording.critical_path import AWAITS, QUEUED, RUNS, Stretch
from perfzone.recording.families import Family, Member
from perfzone.recording.focus import Focus
from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import RawNode

_LONGEST_PATH_SHOWN = 4


class Detail(NamedTuple):
    """In a path it follows a zone, and stands for those of its calls that have this detail."""

    text: str


class Span(NamedTuple):
    call: int
    from_ns: int
    to_ns: int


Path = tuple[str | Detail, ...]  # nested zones inside the one being explained, which is ()
Amounts = NDArray[np.float64]  # one for each call


def detail_of(path: Path) -> str | None:
    return path[-1].text if path and isinstance(path[-1], Detail) else None


def zones_of(path: Path) -> list[str]:
    return [name for name in path if isinstance(name, str)]


def describe_zones(zones: Sequence[str]) -> str:
    shown = zones if len(zones) <= _LONGEST_PATH_SHOWN else (zones[0], "…", *zones[-2:])
    return " > ".join(shorten(name, NAME_WIDTH) for name in shown)


@dataclass(frozen=True)
class ConcurrentZone:
    """A zone that ran during a call: on another thread or a GPU queue, or in another task."""

    name: str
    is_task: bool
    is_gpu: bool
    is_automatic: bool


class Meanwhile:
    """What one concurrent zone did during each call."""

    def __init__(self, calls: int) -> None:
        self.ns = np.zeros(calls)
        self.ns_by_thread: dict[str, Amounts] = collections.defaultdict(lambda: np.zeros(calls))


class Accounts:
    """Each account has an amount for each call.

    These add up to a call's duration: `work_ns`, `wait_ns` and `unknown_ns` over all paths,
    `gc_ns`, `queued_ns`, `preempted_ns` and `overhead_ns`. The others are evidence about those.
    """

    def __init__(
        self, calls: int, focuses: Iterable[Focus], paths: Sequence[critical_path.Path | None] = ()
    ) -> None:
        def zeros() -> Amounts:
            return np.zeros(calls)

        self.found = np.zeros(calls, bool)  # A live recording may have lost a call since.

        self.work_ns: dict[Path, Amounts] = collections.defaultdict(zeros)
        self.wait_ns: dict[Path, Amounts] = collections.defaultdict(zeros)
        self.unknown_ns: dict[Path, Amounts] = collections.defaultdict(zeros)
        self.gc_ns = zeros()
        self.queued_ns = zeros()  # waiting for a pool to have a free thread
        self.preempted_ns = zeros()
        self.overhead_ns = zeros()  # the recorder's own slow work

        self.suspended_ns = zeros()  # the part of the waits that was at an await or a yield
        self.idle_ns = zeros()  # the part that may have been so, or blocked
        self.calls: dict[Path, Amounts] = collections.defaultdict(zeros)
        # For followed calls: the part of `wait_ns` that may be the event loop's, and their awaits.
        self.lag_ns: dict[Path, Amounts] = collections.defaultdict(zeros)
        self.awaits = zeros()
        # These two are kept for the paths that end in a Detail.
        self.durations_ns: dict[Path, Amounts] = collections.defaultdict(zeros)
        self.spans: dict[Path, list[Span]] = collections.defaultdict(list)
        self.collections = zeros()
        self.switches = zeros()
        self.knows_cpu_time = True
        self.knows_switches = True
        self.meanwhile: dict[ConcurrentZone, Meanwhile] = collections.defaultdict(
            lambda: Meanwhile(calls)
        )
        # By call and path, an array with the fields of a LongStretch.
        self.long_stretches: dict[tuple[int, Path], tuple[Process, NDArray[np.void]]] = {}

        self._followed = {
            call: path for call, path in enumerate(paths) if path and _says_more(path)
        }
        for focus in focuses:
            self._add_trees(focus)
            self._add_overlaps(focus)
            if len(focus.long_stretches):
                self._add_long_stretches(focus)
        for call, path in self._followed.items():
            self._add_path(call, path)
            self._forget_own_overlaps(call, path)

    def put_down_to_sampler(self, displaced_ns: Amounts) -> None:
        """The time for which the stack sampler had a call's CPU is perfzone's, not preemption."""
        ours_ns = np.minimum(self.preempted_ns, displaced_ns)
        self.preempted_ns -= ours_ns
        self.overhead_ns += ours_ns

    @property
    def followed_ids(self) -> set[tuple[int, int]]:
        """Each followed call with the id of each of its members, whose time it has already."""
        paths = self._followed.items()
        return {(call, member.id) for call, path in paths for member in path.family.members}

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
                if call not in self._followed:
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

    def _add_path(self, call: int, found: critical_path.Path) -> None:
        family = found.family
        paths = _paths_of(family)
        for member, path in paths.items():
            if not member.is_task and member.start_ns < family.end_ns:
                self._count(call, member, path, min(member.end_ns or family.end_ns, family.end_ns))
        stalls_ns = {member: _own_stall_ns(member) for member in paths if member.stall_ns}
        collectors = set()
        for stretch in found.stretches:
            member, length_ns = stretch.member, stretch.to_ns - stretch.from_ns
            if stretch.kind == QUEUED:
                self.queued_ns[call] += length_ns
            elif member in paths:
                shares = _divide_stretch(stretch, stalls_ns.get(member, 0))
                if shares.overhead_ns:
                    stalls_ns[member] -= shares.overhead_ns
                self._add_self_time(_Place(call, paths[member]), shares, 0)
                if stretch.kind == AWAITS:
                    self.lag_ns[paths[member]][call] += stretch.lag_ns
                    self.awaits[call] += 1
            else:
                self.gc_ns[call] += length_ns - stretch.preempted_ns
                self.preempted_ns[call] += stretch.preempted_ns
                collectors.add(member)
        self.collections[call] += sum(member.is_automatic for member in collectors)
        self.knows_switches &= not any(stretch.waiter for stretch in found.stretches)

    def _count(self, call: int, member: Member, path: Path, end_ns: int) -> None:
        self.calls[path][call] += 1
        if path and member.detail is not None:
            self.calls[path[:-1]][call] += 1
            self.durations_ns[path][call] += end_ns - member.start_ns
            self.spans[path].append(Span(call, member.start_ns, end_ns))

    def _forget_own_overlaps(self, call: int, found: critical_path.Path) -> None:
        """What a call's own tasks did is not something else that ran meanwhile."""
        family, own_tid = found.family, found.stretches[0].leg.tid
        for whole in found.spawned:
            is_same_thread = whole.leg.tid == own_tid
            member = whole.member
            zone = ConcurrentZone(
                member.name, is_same_thread, is_gpu=False, is_automatic=member.is_automatic
            )
            if whole.from_ns >= family.end_ns or zone not in self.meanwhile:
                continue
            stretch, meanwhile = whole.cut(whole.from_ns, family.end_ns), self.meanwhile[zone]
            ns = stretch.to_ns - stretch.from_ns - (stretch.preempted_ns if is_same_thread else 0)
            thread = family.process.thread_name(stretch.leg.thread)
            for amounts in meanwhile.ns, meanwhile.ns_by_thread[thread]:
                amounts[call] = max(amounts[call] - ns, 0)

    def _add_overlaps(self, focus: Focus) -> None:
        for overlap in focus.overlaps:
            call, zone = overlap.tree, focus.process.zone(overlap.zone)
            concurrent = ConcurrentZone(zone.name, overlap.is_same_thread, zone.gpu, zone.automatic)
            meanwhile = self.meanwhile[concurrent]
            meanwhile.ns[call] += overlap.ns
            meanwhile.ns_by_thread[focus.process.thread_name(overlap.thread)][call] += overlap.ns

    def _add_long_stretches(self, focus: Focus) -> None:
        places: dict[int, _Place] = {}
        for index, node in enumerate(focus.nodes):
            parent = node["parent"]
            if parent >= 0 and focus.nodes[parent]["parent"] < 0:
                places[index] = _Place(focus.nodes[parent]["thread"], ())
            elif parent in places and not (zone := focus.process.zone(node["zone"])).automatic:
                places[index] = _Place(places[parent].call, (*places[parent].path, zone.name))
        stretches = focus.long_stretches[np.argsort(focus.long_stretches["node"], kind="stable")]
        nodes, starts = np.unique(stretches["node"], return_index=True)
        for index, of_node in zip(nodes.tolist(), np.split(stretches, starts[1:]), strict=False):
            if index in places:
                self.long_stretches[places[index]] = focus.process, of_node


class _Place(NamedTuple):
    """Where a node is: in which call, and at which path inside that."""

    call: int
    path: Path


def _says_more(path: critical_path.Path) -> bool:
    """Whether it has what a tree of totals lacks. Only the tree can divide unseen steps."""
    family = path.family
    has_details = any(member.detail is not None for member in family.members[1:])
    return bool(path.stretches and family.root.has_seen_steps and (path.spawned or has_details))


def _paths_of(family: Family) -> dict[Member, Path]:
    """For all the members but garbage collections, and what is inside those."""
    paths: dict[Member, Path] = {family.root: ()}
    members = [family.root]
    for member in members:  # The list grows as it is read.
        for child in member.children:
            if child.is_task:
                paths[child] = paths[member]
            elif child.is_automatic:
                continue
            elif child.detail is None:
                paths[child] = (*paths[member], child.name)
            else:
                paths[child] = (*paths[member], child.name, Detail(child.detail))
            members.append(child)
    return paths


def _own_stall_ns(member: Member) -> float:
    inside_ns = sum(child.stall_ns for child in member.children if not child.is_outermost)
    return max(member.stall_ns - inside_ns, 0)


def _divide_stretch(stretch: Stretch, stall_ns: float) -> Shares:
    """`stall_ns` is what is left of its call's stalls, whose times are not known."""
    rest_ns = stretch.to_ns - stretch.from_ns - stretch.blocked_ns - stretch.preempted_ns
    if stretch.kind == AWAITS:
        return Shares(suspended_ns=rest_ns, preempted_ns=stretch.preempted_ns)
    if stretch.kind != RUNS:
        return Shares(unknown_ns=rest_ns)
    overhead_ns = min(stall_ns, rest_ns)
    return Shares(
        work_ns=rest_ns - overhead_ns,
        blocked_ns=stretch.blocked_ns,
        preempted_ns=stretch.preempted_ns,
        overhead_ns=overhead_ns,
    )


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
