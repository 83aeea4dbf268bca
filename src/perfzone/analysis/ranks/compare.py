"""Compares a job's ranks: zone by zone, as a whole, and frame by frame."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from perfzone._base.text import ranks_in_words
from perfzone.analysis.naming import find_zones
from perfzone.analysis.ranks.model import FrameSpread, Imbalance, Rank, Straggler, ZoneSpread
from perfzone.analysis.ranks.noise import margin_ns, variance_of_total
from perfzone.analysis.ranks.waiting import is_waiting
from perfzone.analysis.warnings import describe_missing_ranks, missing_ranks, recording_warnings
from perfzone.recording.clocks import shifts_to_one_clock, spans_on_one_clock
from perfzone.recording.paces import SampledCalls
from perfzone.recording.process import Process
from perfzone.recording.ranks import RankTimings

# Lateness matters if it is more than all of these.
_MIN_LATENESS = 0.05  # as a fraction of the ranks' mean time in zones
_MIN_SHARE_OF_RUN = 0.01  # of the time for which the rank was recorded
_MIN_LATENESS_NS = 1_000_000
# In one frame, a rank is the last only if it is behind the mean by more than both of these.
_MIN_IMBALANCE_OF_FRAME = 0.01
_MIN_LATENESS_IN_FRAME_NS = 10_000
# A zone is named as the cause if it accounts for this fraction of the straggler's lateness.
_MIN_SHARE_OF_LATENESS = 0.25


@dataclass
class _RankTotals:
    """A rank's totals by zone name, summed over its first process and any that it started."""

    process: Process  # the first
    calls: collections.Counter[str] = field(default_factory=collections.Counter)
    total_ns: collections.Counter[str] = field(default_factory=collections.Counter)
    self_ns: collections.Counter[str] = field(default_factory=collections.Counter)
    samples: dict[str, SampledCalls] = field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        return self.process.state != "ended" and not self.process.failure

    def self_ns_in(self, zones: Set[str]) -> int:
        return sum(ns for name, ns in self.self_ns.items() if name in zones)


class RankComparison:
    """Compares ranks in two steps, as their frames can be read only once the waits are known.

    The constructor sorts the zones into `waits` and `work`. `result` then makes the comparison.
    """

    def __init__(self, recorded: Sequence[RankTimings], waits: Sequence[str] | None) -> None:
        """`waits` names the zones in which ranks wait. Without it, they are inferred."""
        self._processes = [each.process for each in recorded]
        self._has_ranks = any(process.rank is not None for process in self._processes)
        self._all_ranks = self._totals_by_rank(recorded)

        # A rank whose recording ends early would skew the figures, so it is left out if possible.
        complete = {rank: totals for rank, totals in self._all_ranks.items() if totals.is_complete}
        self._compared = complete if len(complete) > 1 else self._all_ranks

        self._zone_names = list(
            dict.fromkeys(name for totals in self._compared.values() for name in totals.calls)
        )
        self.keys = {name: zone.key for each in recorded for name, zone in each.zones.items()}
        self._cpu_zones = {name for name in self._zone_names if not self.keys[name].gpu}

        if waits:
            named = find_zones("--wait", waits, [self.keys[name] for name in self._zone_names])
            self.waits = {name for name in self._zone_names if self.keys[name] in named}
        else:
            self.waits = {name for name in self._cpu_zones if self._is_waiting(name)}
        if self.waits:
            self.work = self._cpu_zones - self.waits
        else:
            # An unmarked wait may hide in the self time of any zone that has others inside it.
            self.work = self._cpu_zones - _zones_with_children(recorded)

    def result(
        self, with_frames: Sequence[RankTimings], window: tuple[int, int], warnings: Sequence[str]
    ) -> Imbalance:
        """`with_frames` has each frame's time in the waits or, if there are none, in the work."""
        zones = [self._zone_spread(name) for name in self._zone_names]
        return Imbalance(
            ranks=tuple(self._describe_rank(rank) for rank in self._all_ranks),
            missing=tuple(missing_ranks(self._processes)),
            straggler=self._straggler(window),
            zones=tuple(sorted(zones, key=lambda zone: -zone.mean_ns)),
            frames=tuple(self._frame_spreads(with_frames)),
            notes=tuple(self._notes()),
            warnings=(*warnings, *self._warnings(window)),
        )

    def _totals_by_rank(self, recorded: Sequence[RankTimings]) -> dict[int, _RankTotals]:
        """In order of rank. If no process has a rank, those with zones are numbered from 0."""
        by_rank: dict[int, _RankTotals] = {}
        shifts_ns = shifts_to_one_clock(self._processes, 0)
        for each, shift_ns in zip(recorded, shifts_ns, strict=True):
            rank = each.process.rank
            if rank is None:
                if self._has_ranks or not each.zones:
                    continue
                rank = len(by_rank)
            totals = by_rank.setdefault(rank, _RankTotals(each.process))
            for name, zone in each.zones.items():
                totals.calls[name] += zone.calls
                totals.total_ns[name] += zone.total_ns
                totals.self_ns[name] += zone.self_ns
                totals.samples.setdefault(name, SampledCalls(zone.samples, shift_ns))
        return dict(sorted(by_rank.items()))

    def _is_waiting(self, name: str) -> bool:
        ranks = self._compared.values()
        return is_waiting([totals.samples[name] for totals in ranks if name in totals.samples])

    def _describe_rank(self, rank: int) -> Rank:
        totals = self._all_ranks[rank]
        busy_ns = totals.self_ns_in(self.work) if rank in self._compared else None
        return Rank(rank, totals.process.host, totals.process.pid, totals.is_complete, busy_ns)

    def _zone_spread(self, name: str) -> ZoneSpread:
        is_wait = name in self.waits
        times_ns = {
            rank: totals.total_ns[name]
            for rank, totals in self._compared.items()
            if totals.calls[name]
        }
        mean_ns = sum(times_ns.values()) / len(times_ns)
        max_ns = max(times_ns.values())
        imbalance = straggler = None
        if len(times_ns) > 1:
            if mean_ns:
                imbalance = max_ns / mean_ns - 1
            loads_ns = {rank: -ns if is_wait else ns for rank, ns in times_ns.items()}
            last = max(loads_ns, key=loads_ns.__getitem__)
            late_ns = _excess_over_others(loads_ns, last)
            least_ns = max(_MIN_LATENESS * mean_ns, _MIN_LATENESS_NS)
            if late_ns > least_ns and late_ns > self._noise_ns(last, loads_ns.keys(), {name}):
                straggler = last
        return ZoneSpread(
            name=name,
            waiting=is_wait,
            ranks=len(times_ns),
            absent=tuple(rank for rank in self._compared if rank not in times_ns),
            calls=sum(totals.calls[name] for totals in self._compared.values()),
            min_ns=min(times_ns.values()),
            mean_ns=mean_ns,
            max_ns=max_ns,
            imbalance=imbalance,
            straggler=straggler,
        )

    def _loads_ns(self) -> dict[int, int]:
        """How busy each rank is. Only the differences between ranks have a meaning.

        If there are waits, the busiest rank is the one that waits least. That also covers the work
        that is outside all zones.
        """
        if not self.waits:
            return {rank: totals.self_ns_in(self.work) for rank, totals in self._compared.items()}
        return {
            rank: -totals.self_ns_in(self.waits)
            for rank, totals in self._compared.items()
            if self.waits & totals.calls.keys()
        }

    def _noise_ns(self, rank: int, among: Set[int], zones: Set[str]) -> float:
        """How far behind the others chance alone could put a rank, over those zones."""
        suspect = self._compared[rank]
        others = [self._compared[each] for each in among if each != rank]
        variance = 0.0
        for name in zones & suspect.samples.keys():
            peers = [totals.samples[name] for totals in others if name in totals.samples]
            is_wait = name in self.waits
            variance += variance_of_total(
                suspect.samples[name], peers, suspect.calls[name], is_wait
            )
        return margin_ns(variance, len(among))

    def _straggler(self, window: tuple[int, int]) -> Straggler | None:
        """The busiest rank, if it is behind the others by enough to matter, and beyond noise."""
        loads_ns = self._loads_ns()
        if len(loads_ns) < 2:
            return None
        rank = max(loads_ns, key=loads_ns.__getitem__)
        late_ns = _excess_over_others(loads_ns, rank)
        in_zones_ns = [totals.self_ns_in(self._cpu_zones) for totals in self._compared.values()]
        ((start_ns, end_ns),) = spans_on_one_clock([self._compared[rank].process], window)
        least_ns = max(
            _MIN_LATENESS * float(np.mean(in_zones_ns)),
            _MIN_SHARE_OF_RUN * (end_ns - start_ns),
            _MIN_LATENESS_NS,
            self._noise_ns(rank, loads_ns.keys(), self.waits),
            self._noise_ns(rank, loads_ns.keys(), self.work),
        )
        if late_ns <= least_ns:
            return None

        excess_ns: dict[str, float] = {}
        for name in sorted(self.work):
            self_ns = {each: self._compared[each].self_ns[name] for each in loads_ns}
            excess_ns[name] = _excess_over_others(self_ns, rank)
        zone = max(excess_ns, key=excess_ns.__getitem__, default=None)
        if zone is not None and excess_ns[zone] < _MIN_SHARE_OF_LATENESS * late_ns:
            zone = None
        return Straggler(rank, self._compared[rank].process.host, late_ns, zone)

    def _frame_spreads(self, with_frames: Sequence[RankTimings]) -> Iterator[FrameSpread]:
        """Matches the ranks' frames by index, and yields those that at least two ranks have."""
        rank_of_file = {totals.process.file: rank for rank, totals in self._compared.items()}
        frames_by_rank = {
            rank_of_file[each.process.file]: each.frames
            for each in with_frames
            if each.process.file in rank_of_file
        }
        if not frames_by_rank:
            return
        indices = np.unique(np.concatenate([frames[:, 0] for frames in frames_by_rank.values()]))

        rank_counts = np.full(len(indices), 0)
        sums_ns = np.full(len(indices), 0)
        maxima_ns = np.full(len(indices), -1)
        busiest_ranks = np.full(len(indices), 0)
        for rank, frames in frames_by_rank.items():
            own_indices, durations_ns, in_zones_ns = frames.T
            busy_ns = self._busy_ns(durations_ns, in_zones_ns)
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

    def _notes(self) -> Iterator[str]:
        if not self._has_ranks and self._all_ranks:
            yield "No launcher gave ranks, so the processes are numbered in the order they started."
        if self.waits and len({process.host for process in self._processes}) > 1:
            yield "Waits are found by the hosts' wall clocks; --wait ZONE names them instead."

    def _warnings(self, window: tuple[int, int]) -> Iterator[str]:
        yield from describe_missing_ranks(self._processes)
        incomplete = [rank for rank, totals in self._all_ranks.items() if not totals.is_complete]
        if incomplete:
            warning = f"the recording of {ranks_in_words(incomplete)} ends early"
            if len(self._compared) < len(self._all_ranks):
                warning += ", and is in none of the figures"
            yield warning
        yield from recording_warnings(self._processes, window)


def _zones_with_children(recorded: Sequence[RankTimings]) -> set[str]:
    names: set[str] = set()
    for each in recorded:
        names.update(name for name, zone in each.zones.items() if not zone.is_leaf)
    return names


def _excess_over_others(values: Mapping[int, int], rank: int) -> float:
    """How far one rank's value exceeds the mean of the other ranks' values."""
    mean_of_others = (sum(values.values()) - values[rank]) / (len(values) - 1)
    return values[rank] - mean_of_others
