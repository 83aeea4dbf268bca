"""Finds the patterns in a zone's durations, and reads what else happened during a burst."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from perfzone._base.service_names import DETAIL_TAGS
from perfzone._base.wall_times import Span
from perfzone.analysis.explain.bursts import Timeline, with_circumstances
from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.coincidences import Surroundings
from perfzone.analysis.explain.cold_starts import ColdStarts, describe_cold_starts, find_cold_starts
from perfzone.analysis.explain.culprits import during_burst
from perfzone.analysis.explain.model import Coincidence, Pattern
from perfzone.analysis.explain.patterns import find_patterns
from perfzone.analysis.explain.sifting import Unsifted
from perfzone.analysis.explain.tail import Split, Tested
from perfzone.analysis.model import Node
from perfzone.analysis.profile import build_profile
from perfzone.analysis.stats.subsamples import Indices
from perfzone.queries.excerpts import by_time
from perfzone.queries.insides import Background
from perfzone.recording.clocks import spans_on_one_clock, wall_origin_ns
from perfzone.recording.machine import Machine
from perfzone.recording.pauses import read_pauses
from perfzone.recording.summary import read_summary

_MILLISECOND_NS = 10**6


class Patterns:
    """Works out the patterns for any set of one zone's calls."""

    def __init__(
        self, background: Background, machines: Sequence[Machine], unsifted: Unsifted, zone: str
    ) -> None:
        rows = unsifted.rows
        source = rows.source
        self._source = source
        self._unsifted = unsifted
        self._background = background
        self._profile = background.profile
        self._machines = machines
        self._rows = rows
        self._zone = zone
        self._origin_ns = wall_origin_ns(rows.processes, source.from_ns)

    def find(
        self, calls: ZoneCalls, split: Split, tested: Tested
    ) -> tuple[tuple[Pattern, ...], Indices]:
        """Also returns the indices of the calls that were slow because their worker was cold."""
        sampled, weights = tested.indices, tested.weights
        warm_up, cold = None, sampled[:0]
        # A first call may be slow and yet not slow for its size.
        if not calls.throughput() and self._cold_starts:
            warm_up, cold = describe_cold_starts(self._cold_starts, calls, split)
        timeline = Timeline(
            self._rows.since_start_ns(calls.positions(sampled)),
            calls.durations[sampled].astype(float),
            calls.thread_keys(sampled),
            np.full(len(sampled), calls.count / len(sampled)) if weights is None else weights,
            self._origin_ns if self._zone in DETAIL_TAGS else None,
        )
        even = sampled if weights is None else calls.sample(len(sampled))
        sequence = calls.on_busiest_thread(even)
        durations = calls.durations[even]
        patterns, burst = find_patterns(sequence, timeline, durations, split.tail, warm_up)
        found = (
            self._place_burst(each, calls.positions(sampled[burst]))
            if each.kind == "burst"
            else each
            for each in patterns
        )
        return tuple(found), cold

    @functools.cached_property
    def _cold_starts(self) -> ColdStarts | None:
        """A part of a recording may lack each worker's first calls."""
        if self._source.excerpts is not None or self._source.chosen:
            return None
        return find_cold_starts(
            self._rows, self._zone, self._unsifted.earliest, self._source.from_ns
        )

    def _place_burst(self, pattern: Pattern, at: Indices) -> Pattern:
        """`at` has the positions of its high calls."""
        rows = self._rows
        starts_ns = rows.since_start_ns(at)
        ends_ns = starts_ns + rows.column("duration_ns", at)
        first_ns, last_ns = int(starts_ns.min()), int(starts_ns.max())
        during = Span(first_ns, max(int(ends_ns.max()), last_ns + 1))
        is_recent = rows.is_after_snapshot()
        is_whole = is_recent is None or is_recent[at].all()  # The size limit has left all of it.
        placed = replace(
            pattern,
            # A time in words is cut off at a millisecond, and must still come after the last call.
            span=Span(self._origin_ns + first_ns, self._origin_ns + last_ns + _MILLISECOND_NS),
            processes=tuple(rows.processes[each] for each in np.unique(rows.process_numbers(at))),
            meanwhile=tuple(self._coincidences(during, at)) if is_whole else (),
        )
        return with_circumstances(placed, rows.processes)

    def _coincidences(self, burst: Span, at: Indices) -> Iterator[Coincidence]:
        yield from during_burst(self._machines, self._rows, at)
        processes = self._rows.processes
        pauses = read_pauses(self._source, processes).counted_from(self._origin_ns)
        around = Surroundings(
            self._rows, self._zone, self._unsifted.at, self._unsifted.weights, burst, pauses
        )
        yield from around.workers(spans_on_one_clock(processes, self._source.window))
        if around.has_rates:
            yield from around.load()
        yield from around.sorts()
        beside = set(_zones_beside(self._zone, self._profile.zones))
        others = [
            zone
            for zone in self._profile.flat
            if (zone.name in beside or zone.automatic) and zone.name != self._zone
        ]
        if (
            self._source.excerpts is None
            and around.has_rates
            and any(map(around.could_matter, others))
            and self._background.may_read_burst()
        ):
            then = by_time(self._source, processes, f"{burst.from_ns}ns:{burst.to_ns}ns").source
            yield from around.zones(others, build_profile(read_summary(then, False)).flat)
        yield from around.errors()


def _zones_beside(zone: str, nodes: Sequence[Node]) -> Iterator[str]:
    """The outermost zones that are neither around that one nor inside it."""
    for node in nodes:
        if not _has_zone(node, zone):
            yield node.name
        elif node.name != zone:
            yield from _zones_beside(zone, node.children)


def _has_zone(node: Node, zone: str) -> bool:
    return node.name == zone or any(_has_zone(child, zone) for child in node.children)
