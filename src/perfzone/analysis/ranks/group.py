"""Compares members that do the same work: zone by zone, as a whole, and frame by frame."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Iterator, Mapping, Sequence, Set

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.pytorch_zones import is_collective
from perfzone.analysis.ranks.members import Member
from perfzone.analysis.ranks.model import BusyFrames, FrameSpread, Straggler, ZoneSpread
from perfzone.analysis.ranks.noise import margin_ns, variance_of_total
from perfzone.recording.clocks import spans_on_one_clock
from perfzone.recording.ranks import RankTimings

# Lateness matters if it is more than all of these.
_MIN_LATENESS = 0.05  # as a fraction of the members' mean time in zones
_MIN_SHARE_OF_RUN = 0.01  # of the time for which the member was recorded
_MIN_LATENESS_NS = 1_000_000
# In one frame, a rank is the last only if it is behind the mean by more than both of these.
_MIN_IMBALANCE_OF_FRAME = 0.01
_MIN_LATENESS_IN_FRAME_NS = 10_000
# A zone is named as the cause if it accounts for this fraction of the straggler's lateness.
_MIN_SHARE_OF_LATENESS = 0.25


class Group:
    """The constructor sorts the group's zones on the CPU into `waits` and `work`."""

    def __init__(self, members: Sequence[Member], cpu_zones: Set[str], waits: Set[str]) -> None:
        self.members = members
        members_by_zone = collections.Counter(name for each in members for name in each.calls)
        self._zone_names = list(members_by_zone)
        self._cpu_zones = members_by_zone.keys() & cpu_zones
        self.waits = members_by_zone.keys() & waits
        self.work = {name for name in self._cpu_zones - self.waits if not is_collective(name)}
        if self.waits:
            return
        # An unmarked wait may hide in the self time of any zone that has others inside it.
        self.work -= {name for member in members for name in member.with_children}
        # It may also be in a zone that only a parent or a main thread has.
        if len(members) > 1 and not members[0].is_rank:
            self.work = {name for name in self.work if members_by_zone[name] > 1}

    def zone_spreads(self) -> list[ZoneSpread]:
        return sorted(map(self._zone_spread, self._zone_names), key=lambda zone: -zone.mean_ns)

    def _zone_spread(self, name: str) -> ZoneSpread:
        is_wait = name in self.waits or is_collective(name)
        times_ns = {member: member.total_ns[name] for member in self.members if member.calls[name]}
        mean_ns = sum(times_ns.values()) / len(times_ns)
        max_ns = max(times_ns.values())
        imbalance = straggler = None
        if len(times_ns) > 1:
            if mean_ns:
                imbalance = max_ns / mean_ns - 1
            loads_ns = {member: -ns if is_wait else ns for member, ns in times_ns.items()}
            last = max(loads_ns, key=loads_ns.__getitem__)
            late_ns = _certain_excess(loads_ns, last)
            least_ns = max(_MIN_LATENESS * mean_ns, _MIN_LATENESS_NS)
            if late_ns > least_ns and late_ns > self._noise_ns(last, list(loads_ns), {name}):
                straggler = last.number
        return ZoneSpread(
            name=name,
            waiting=is_wait,
            ranks=len(times_ns),
            absent=tuple(member.number for member in self.members if member not in times_ns),
            calls=sum(member.calls[name] for member in self.members),
            min_ns=min(times_ns.values()),
            mean_ns=mean_ns,
            max_ns=max_ns,
            imbalance=imbalance,
            straggler=straggler,
        )

    def waiting_ns(self, member: Member) -> int | None:
        return member.self_ns_in(self.waits) if self.waits & member.calls.keys() else None

    def _loads_ns(self) -> dict[Member, int]:
        """How busy each member is. Only the differences between them have a meaning.

        If there are waits, the busiest is the one that waits least. That also covers the work that
        is outside all zones.
        """
        if not self.waits:
            return {member: member.self_ns_in(self.work) for member in self.members}
        waits_ns = {member: self.waiting_ns(member) for member in self.members}
        return {member: -ns for member, ns in waits_ns.items() if ns is not None}

    def _noise_ns(self, suspect: Member, among: Sequence[Member], zones: Set[str]) -> float:
        """How far behind the others chance alone could put a member, over those zones."""
        others = [member for member in among if member is not suspect]
        variance = 0.0
        for name in zones & suspect.samples.keys():
            peers = [member.samples[name] for member in others if name in member.samples]
            is_wait = name in self.waits
            variance += variance_of_total(
                suspect.samples[name], peers, suspect.calls[name], is_wait
            )
        return margin_ns(variance, len(among))

    def straggler(self, window: tuple[int, int]) -> Straggler | None:
        """The busiest member, if it is behind the others by enough to matter, and beyond noise."""
        loads_ns = self._loads_ns()
        if len(loads_ns) < 2:
            return None
        last = max(loads_ns, key=loads_ns.__getitem__)
        in_zones_ns = [member.self_ns_in(self._cpu_zones) for member in self.members]
        ((start_ns, end_ns),) = spans_on_one_clock([last.process], window)
        least_ns = max(
            _MIN_LATENESS * float(np.mean(in_zones_ns)),
            _MIN_SHARE_OF_RUN * (end_ns - start_ns),
            _MIN_LATENESS_NS,
            self._noise_ns(last, list(loads_ns), self.waits),
            self._noise_ns(last, list(loads_ns), self.work),
        )
        if _certain_excess(loads_ns, last) <= least_ns:
            return None

        late_ns = _excess_over_others(loads_ns, last)
        excess_ns: dict[str, float] = {}
        for name in sorted(self.work):
            self_ns = {member: member.self_ns[name] for member in loads_ns}
            excess_ns[name] = _excess_over_others(self_ns, last)
        zone = max(excess_ns, key=excess_ns.__getitem__, default=None)
        if zone is not None and excess_ns[zone] < _MIN_SHARE_OF_LATENESS * late_ns:
            zone = None
        return Straggler(last.number, last.process.host, late_ns, zone)

    def busy_frames(self, with_frames: Sequence[RankTimings]) -> dict[int, BusyFrames]:
        """Each member's busy time in each frame, by the member's number."""
        rank_of_file = {member.process.file: member.number for member in self.members}
        by_rank = {}
        for each in with_frames:
            if each.process.file in rank_of_file:
                indices, durations_ns, in_zones_ns = each.frames.T
                busy_ns = self._busy_ns(durations_ns, in_zones_ns)
                by_rank[rank_of_file[each.process.file]] = BusyFrames(indices, busy_ns)
        return by_rank

    @staticmethod
    def frame_spreads(frames_by_rank: Mapping[int, BusyFrames]) -> Iterator[FrameSpread]:
        """Matches the members' frames by index, and yields those that at least two have."""
        if not frames_by_rank:
            return
        indices = np.unique(np.concatenate([frames.indices for frames in frames_by_rank.values()]))

        rank_counts = np.full(len(indices), 0)
        sums_ns = np.full(len(indices), 0)
        maxima_ns = np.full(len(indices), -1)
        busiest_ranks = np.full(len(indices), 0)
        for rank, (own_indices, busy_ns) in frames_by_rank.items():
            at = np.searchsorted(indices, own_indices)
            rank_counts[at] += 1
            sums_ns[at] += busy_ns
            busiest_ranks[at] = np.where(busy_ns > maxima_ns[at], rank, busiest_ranks[at])
            maxima_ns[at] = np.maximum(maxima_ns[at], busy_ns)

        columns = [
            column.tolist() for column in (indices, rank_counts, sums_ns, maxima_ns, busiest_ranks)
        ]
        for index, count, sum_ns, max_ns, busiest in zip(*columns, strict=True):
            if count > 1:
                imbalance = max_ns * count / sum_ns - 1 if sum_ns else None
                mean_ns = sum_ns / count
                least_ns = max(_MIN_IMBALANCE_OF_FRAME * mean_ns, _MIN_LATENESS_IN_FRAME_NS)
                straggler = busiest if max_ns - mean_ns > least_ns else None
                yield FrameSpread(index, count, mean_ns, max_ns, imbalance, straggler)

    def _busy_ns(
        self, durations_ns: NDArray[np.int64], in_zones_ns: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """Each frame's time outside the waits or, if there are none, its time in the work."""
        return (durations_ns - in_zones_ns).clip(0) if self.waits else in_zones_ns


def _excess_over_others(values: Mapping[Member, int], member: Member) -> float:
    """How far one member's value exceeds the mean of the others' values."""
    mean_of_others = (sum(values.values()) - values[member]) / (len(values) - 1)
    return values[member] - mean_of_others


def _certain_excess(values: Mapping[Member, int], member: Member) -> float:
    """The same, but no more than its excess over their median, which one outlier cannot move."""
    median_ns = statistics.median_high(ns for other, ns in values.items() if other is not member)
    return min(_excess_over_others(values, member), values[member] - median_ns)
