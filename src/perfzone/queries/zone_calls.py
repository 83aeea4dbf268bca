"""Reads the calls of some zones for `explain` and the page, in bounded memory.

In a small recording each becomes a row. Otherwise one census counts the calls of all the zones and
picks a sample of each, and only the picks become rows.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.choice import with_period
from perfzone.analysis.criteria import Chooser, Criterion
from perfzone.analysis.event_names import find_event
from perfzone.analysis.explain.calls import SLOWEST_SHOWN
from perfzone.analysis.explain.reading import Question, ZoneReading
from perfzone.analysis.grouping import Slicing
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.nesting import zones_around
from perfzone.recording.census import Census, Plan, take_census
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.names import ZoneKey, key_of
from perfzone.recording.picked import PickedRows
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.summary import Summary

MOST_ROWS = 300_000  # A recording with more calls is large.

# These are of uniform samples: for one zone, and for several together.
SAMPLED_CALLS = 50_000
_SAMPLES_OF_ALL_ZONES = 2
_LEAST_SHARE_OF_SAMPLE = 0.1

_MOST_SLOWEST = 1500  # as many as a chart draws
_CALLS_FOR_EACH_SLOWEST = 8
_CALLS_FOR_EACH_FIRST = 4
_FEWEST_FIRST_CALLS = 20  # of each process


def is_large(profile: Profile) -> bool:
    """Whether there are limits on what is read of a recording, to keep that quick and small."""
    return profile.retained_calls + sum(node.unfinished for node in profile.flat) > MOST_ROWS


class ZoneReader:
    """`summary` and `profile` are those of the whole recording."""

    def __init__(
        self,
        source: Source,
        summary: Summary,
        profile: Profile,
        zones: Sequence[Node],
        slicing: Slicing,
        buckets: int = 16,
        by_thread: bool = False,
    ) -> None:
        self._source = source
        self._summary = summary
        self._processes = [process for process, _ in summary.processes]
        self._profile = profile
        self._zones = zones
        self._slicing = replace(slicing, choice=with_period(slicing.choice, source))
        self._buckets = buckets
        self._by_thread = by_thread
        self._is_sampled = is_large(profile)
        self._shared: dict[bool, _Picked] = {}  # for the CPU's zones, and for the GPU's

    def read(self, zone: Node, progress: Progress = ignore_progress) -> ZoneReading:
        """Raises ValueError if the zone's calls lack a tag or a value that is asked for."""
        enclosing = self._around(zone)
        picked = self._shared.get(zone.gpu)
        if picked is None:
            criteria = self._criteria(zone)
            if not self._is_sampled:
                rows = Rows(self._source, {zone.name, *enclosing}, progress, zone.gpu)
                question = Question(zone.name, enclosing, self._slicing, criteria, self._buckets)
                return question.of_all_rows(rows)
            if self._can_share():
                alike = [each for each in self._zones if each.gpu == zone.gpu]
                picked = self._shared[zone.gpu] = self._pick(alike, criteria, progress)
            else:
                picked = self._pick([zone], criteria, progress)
        question = Question(zone.name, enclosing, self._slicing, picked.criteria, self._buckets)
        return question.of_census(picked.rows, picked.censuses[key_of(zone)], picked.locate)

    def _around(self, zone: Node) -> set[str]:
        return zones_around(zone.name, self._profile, gpu=zone.gpu)

    def _can_share(self) -> bool:
        """A condition on a duration or a count chooses other calls for each zone."""
        measures = {"duration", *self._profile.events}
        for condition in self._slicing.choice.where:
            key = condition.comparison(measures).key
            if key in measures or find_event(key, self._profile.event_names):
                return False
        return True

    def _criteria(self, zone: Node) -> list[Criterion]:
        choice = self._slicing.choice
        found = [Criterion(choice.period.ids, "at other times")] if choice.period else []
        if choice.where:
            is_for_all = self._is_sampled and self._can_share() and len(self._zones) > 1
            among = None if is_for_all else {zone.name, *self._around(zone)}
            chooser = Chooser(self._source, self._summary, zone=zone.name, among=among)
            found += chooser.criteria(choice.where)
        return found

    def _pick(
        self, zones: Sequence[Node], criteria: Sequence[Criterion], progress: Progress
    ) -> _Picked:
        plan = self._plan(zones, criteria)
        censuses = take_census(self._source, self._processes, plan, lambda done: progress(done / 2))
        if any(map(_must_be_sifted_by_rows, censuses)):
            plan = replace(plan, without_websockets=False, per_tag=None, per_event=None)
            again = take_census(self._source, self._processes, plan, ignore_progress)
            censuses = [
                second if _must_be_sifted_by_rows(first) else first
                for first, second in zip(censuses, again, strict=True)
            ]
        picks = np.concatenate([each.picks for census in censuses for each in census.strata()])
        by_file = _by_file(picks)
        enclosing = set().union(*map(self._around, zones))
        rows = PickedRows(
            self._source,
            self._processes,
            {self._processes[file].file: picks["id"][at] for file, at in by_file.items()},
            lambda done: progress((1 + done) / 2),
            with_ancestors=bool(enclosing),
            old_zones={*enclosing, *(zone.name for zone in zones)},
            gpu=zones[0].gpu,
        )
        by_zone = dict(zip(plan.zones, censuses, strict=True))
        return _Picked(rows, [each.file for each in self._processes], by_zone, criteria)

    def _plan(self, zones: Sequence[Node], criteria: Sequence[Criterion]) -> Plan:
        calls = self._sample_size()
        per = self._slicing.per
        is_tag = any(per in process.strings.values() for process in self._processes)
        per_event = None if per is None or is_tag else find_event(per, self._profile.event_names)
        first_calls = calls // _CALLS_FOR_EACH_FIRST // len(self._processes)
        return Plan(
            zones=[key_of(zone) for zone in zones],
            calls=calls,
            slowest=min(max(calls // _CALLS_FOR_EACH_SLOWEST, SLOWEST_SHOWN), _MOST_SLOWEST),
            first_calls=max(first_calls, _FEWEST_FIRST_CALLS),
            criteria=[criterion.ids for criterion in criteria],
            by=self._slicing.by,
            by_thread=self._by_thread,
            per_tag=per if is_tag else None,
            per_event=per_event,
        )

    def _sample_size(self) -> int:
        """The zones share a number of calls, and what a small one leaves goes to the others.

        Each call may bring a row for every zone around it, so a deep zone's sample is smaller.
        """
        left = _SAMPLES_OF_ALL_ZONES * SAMPLED_CALLS
        counts = sorted(zone.calls for zone in self._zones)
        while len(counts) > 1 and counts[0] * len(counts) <= left:
            left -= counts.pop(0)
        depth = max(len(self._around(zone)) for zone in self._zones)
        affordable = MOST_ROWS // (1 + depth) // len(counts)
        size = min(left // len(counts), affordable, SAMPLED_CALLS)
        return max(size, round(_LEAST_SHARE_OF_SAMPLE * SAMPLED_CALLS))


class _Picked(NamedTuple):
    """The censuses of some zones, and the rows of all their picks."""

    rows: PickedRows
    files: Sequence[Path]  # as the picks number them
    censuses: Mapping[ZoneKey, Census]
    criteria: Sequence[Criterion]

    def locate(self, picks: NDArray[np.void]) -> Positions:
        positions = np.empty(len(picks), np.intp)
        for file, at in _by_file(picks).items():
            positions[at] = self.rows.positions_of(self.files[file], picks["id"][at])
        return positions


def _by_file(picks: NDArray[np.void]) -> dict[int, Positions]:
    order = np.argsort(picks["file"], kind="stable")
    files, starts = np.unique(picks["file"][order], return_index=True)
    return dict(zip(files.tolist(), np.split(order, starts[1:]), strict=False))


def _must_be_sifted_by_rows(census: Census) -> bool:
    """Whether only the rows can tell which calls have items, or all the calls are websockets."""
    omitted = census.omitted
    has_lost_all = not census.chosen.totals.calls and omitted.websockets + omitted.without_items > 0
    return has_lost_all or not census.has_sure_items
