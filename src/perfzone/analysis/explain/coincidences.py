"""Finds and words what else happened during a burst. None of it is blamed for the burst.

Each thing is set against as long a time in the rest of the recording.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from perfzone._base.service_names import DETAIL_TAGS
from perfzone._base.text import amount, approx_duration, counted, shorten
from perfzone._base.wall_times import Span
from perfzone.analysis.explain.model import NAME_WIDTH, Coincidence
from perfzone.analysis.failures import has_failed
from perfzone.analysis.model import Node
from perfzone.analysis.slicing import as_levels
from perfzone.analysis.stats import weighted
from perfzone.analysis.stats.significance import FAMILY_ALPHA, bonferroni, fisher_exact
from perfzone.analysis.stats.weighted import Weights
from perfzone.recording.labels import Identity, label_among
from perfzone.recording.pauses import Pauses
from perfzone.recording.rows import Positions, Rows

_FAR_MORE = 3  # times as much as otherwise
_LEAST_RISE_IN_LOAD = 1.5
_SIGMAS = 4  # Arrivals bunch, so their count must pass Poisson's noise by more than is usual.
_LEAST_SHARE_OF_BURST = 0.1  # of its length, for a zone's time to be worth naming
_LONGEST_CALL = 4  # times the burst's length. Such a call ran as much before or after the burst.
_LEAST_LEAD_NS = 500_000_000  # A worker takes a while from its start to its first call.
_MOST_OF_A_KIND = 2
_MOST_TRIED = 20  # of the routes, those with most calls then


class Surroundings:
    """The calls of a zone, whichever of them are being explained, around one burst.

    Times count from the start of the recording.
    """

    def __init__(
        self, rows: Rows, zone: str, at: Positions, weights: Weights, burst: Span, pauses: Pauses
    ) -> None:
        self._rows = rows
        self._zone = zone
        self._burst = burst
        self._length_ns = max(burst.length_ns - pauses.within(burst).length_ns, 1)
        self._all_at, self._weights = at, weights
        self._starts_ns = rows.since_start_ns(at)
        self._ends_ns = self._starts_ns + rows.column("duration_ns", at)
        is_then = (self._starts_ns >= burst.from_ns) & (self._starts_ns <= burst.to_ns)
        # Calls are counted and tested in an even sample, which does not favour the slow ones.
        even = weighted.sample(len(at), weights, len(at))
        self._at, self._is_then = at[even], is_then[even]
        self._calls_for_each = 1 if weights is None else weights.sum() / len(even)
        self._noun = "calls" if weights is None else "sampled calls"
        self._whole = Span(int(self._starts_ns.min()), int(self._ends_ns.max()))
        self._whole_ns = self._whole.to_ns - self._whole.from_ns
        # This turns a total for the rest of the time into one for as long as the burst.
        paused = pauses.within(self._whole)
        self._scale = self._length_ns / max(self._whole_ns - paused.length_ns - self._length_ns, 1)
        self.has_rates = not paused.is_partial

    def workers(self, lifetimes: Sequence[tuple[int, int]]) -> Iterator[Coincidence]:
        """The processes that started or ended then. `lifetimes` is for those of the rows."""
        lead_ns = min(max(self._length_ns, _LEAST_LEAD_NS), self._whole_ns // 10)
        near = Span(self._burst.from_ns - lead_ns, self._burst.to_ns)
        near_ns = lead_ns + self._length_ns
        processes = self._rows.processes
        workers = [
            (processes[number], *lifetimes[number])
            for number in np.unique(self._rows.process_numbers(self._all_at))
        ]
        starts = [(process, start_ns) for process, start_ns, _ in workers]
        ends = [(process, end_ns) for process, _, end_ns in workers if process.state != "running"]
        # All the workers start before the first call, and end with about the last.
        during = Span(self._whole.from_ns, self._whole.to_ns - lead_ns)
        for verb, times in (("started", starts), ("ended", ends)):
            changes = [(each, ns) for each, ns in times if during.from_ns < ns < during.to_ns]
            then = [each for each, ns in changes if near.from_ns <= ns <= near.to_ns]
            usual = (len(changes) - len(then)) * near_ns / max(self._whole_ns - near_ns, 1)
            if len(then) > _FAR_MORE * usual:
                yield Coincidence("worker", verb, f"{name_processes(then, processes)} {verb}")

    def load(self) -> Iterator[Coincidence]:
        began = int(np.count_nonzero(self._is_then))
        usual = (len(self._at) - began) * self._scale
        if usual and began > max(_LEAST_RISE_IN_LOAD * usual, usual + _SIGMAS * math.sqrt(usual)):
            per_second = 1e9 * self._calls_for_each
            rates = (amount(per_second * calls / self._length_ns) for calls in (began, usual))
            words = "{} calls began each second, where {} is usual".format(*rates)
            yield Coincidence("rate", self._zone, words)

        overlaps_ns = self._ends_ns.clip(*self._burst) - self._starts_ns.clip(*self._burst)
        then_ns = weighted.total(overlaps_ns, self._weights)
        all_ns = weighted.total(self._ends_ns - self._starts_ns, self._weights)
        then, usual = then_ns / self._length_ns, (all_ns - then_ns) * self._scale / self._length_ns
        if then > max(_LEAST_RISE_IN_LOAD * usual, usual + 1):
            words = f"{then:.1f} calls ran at once, where {usual:.1f} is usual"
            yield Coincidence("in-flight", self._zone, words)

    def sorts(self) -> Iterator[Coincidence]:
        """The routes, or the like, that had far more of the calls then."""
        key = DETAIL_TAGS.get(self._zone)
        if key not in self._rows.own_tags:
            return
        codes, values = as_levels(self._rows.own_tags[key].take(self._at))
        counts = np.bincount(codes[self._is_then])
        seen = int(np.count_nonzero(counts))
        alpha = bonferroni(FAMILY_ALPHA, seen)
        found = []
        for code in np.argsort(-counts, kind="stable")[: min(seen, _MOST_TRIED)]:
            if shares := self._if_far_more_common(codes == code, alpha):
                name = f"{key}={shorten(values[code], NAME_WIDTH)}"
                found.append(Coincidence("tag", f"{key}={values[code]}", f"{name} had {shares}"))
        yield from found[:_MOST_OF_A_KIND]

    def errors(self) -> Iterator[Coincidence]:
        if shares := self._if_far_more_common(has_failed(self._rows, self._at), FAMILY_ALPHA):
            yield Coincidence("errors", self._zone, f"there were errors in {shares}")

    def _if_far_more_common(self, marked: NDArray[np.bool_], alpha: float) -> str | None:
        """Words how many of the calls were marked then and otherwise, by Fisher's exact test."""
        then, otherwise = marked[self._is_then], marked[~self._is_then]
        if not len(then) or not len(otherwise) or then.mean() < _FAR_MORE * otherwise.mean():
            return None
        if fisher_exact(int(then.sum()), len(then), int(marked.sum()), len(marked)) >= alpha:
            return None
        return (
            f"{then.sum():,} of the {len(then):,} {self._noun}, but {otherwise.sum():,} of "
            f"the other {len(otherwise):,}"
        )

    def could_matter(self, zone: Node) -> bool:
        """Whether the zone has enough time in the whole recording to be named."""
        return (zone.total_ns or 0) >= _LEAST_SHARE_OF_BURST * self._length_ns

    def zones(self, whole: Sequence[Node], then: Sequence[Node]) -> Iterator[Coincidence]:
        """Those of `whole` that ran far more then. `then` has the calls that overlap the burst."""
        totals_ns = {(zone.name, zone.gpu): zone.total_ns or 0 for zone in whole}
        found = []
        for zone in sorted(then, key=lambda zone: -(zone.total_ns or 0)):
            if (zone.name, zone.gpu) not in totals_ns or not zone.total_ns:
                continue
            usual_ns = (totals_ns[zone.name, zone.gpu] - zone.total_ns) * self._scale
            is_brief = zone.total_ns <= _LONGEST_CALL * self._length_ns * zone.calls
            if is_brief and self.could_matter(zone) and zone.total_ns > _FAR_MORE * usual_ns:
                what = f"{counted(zone.calls, 'call')} of {shorten(zone.name, NAME_WIDTH)}"
                if zone.automatic:
                    what = counted(zone.calls, "garbage collection")
                usual = approx_duration(usual_ns) if usual_ns else "none"
                words = (
                    f"{what} took {approx_duration(zone.total_ns)}, where "
                    f"{usual} is usual in that much time"
                )
                found.append(Coincidence("gc" if zone.automatic else "zone", zone.name, words))
        yield from found[:_MOST_OF_A_KIND]


def name_processes(some: Sequence[Identity], processes: Sequence[Identity]) -> str:
    """One or two by name, and any more by their number."""
    if len(some) > _MOST_OF_A_KIND:
        return counted(len(some), "process")
    return " and ".join(label_among(each, processes) or "the process" for each in some)
