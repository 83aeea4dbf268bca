"""Compares every zone, and decides whether the head may pass.

A zone fails if its whole interval is above the limit, and passes if its upper bound is not.
Anything else is unknown, as is a figure that was not measured.

That bound is one-sided. The head passes only if every zone does, so more zones make a false pass no
likelier. Any one zone can fail it, so a failure takes the stricter, two-sided interval.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median

from perfzone._base.event_units import Unit, unit_of
from perfzone._base.text import list_some
from perfzone.analysis.compare.caveats import find_caveats
from perfzone.analysis.compare.changes import Sides
from perfzone.analysis.compare.model import Change, Compared, Outcome, ZoneChange
from perfzone.analysis.compare.runs import (
    CALLS,
    OWN_METRICS,
    SIMULATED,
    TIME,
    TIMES,
    Run,
    is_simulated,
    metric_of,
)
from perfzone.analysis.event_names import find_event, suggest_event
from perfzone.analysis.model import walk
from perfzone.analysis.naming import find_zones
from perfzone.analysis.stats.intervals import minimum_detectable_effect
from perfzone.recording.names import ZoneKey, key_of

LEAST_SHARE = 0.01  # By default, a zone matters if it has this share of the time or count.
# Small zones that are undecided hold up no gate if, at worst, they add this part of its limit.
_NEGLIGIBLE_PART = 0.2
_TOO_NOISY = "the interval includes the limit"


@dataclass(frozen=True)
class Gate:
    """The options that say what counts as a regression."""

    metric: str | None = None
    fail_above: float | None = None  # None to compare without passing or failing
    patterns: Sequence[str] = ()  # of the zones that matter


def compare(sides: Sides, gate: Gate) -> Compared:
    """Raises ValueError for a metric or a pattern that no run has."""
    metrics = _metrics_of(sides)
    metric = find_metric(sides, gate.metric or (SIMULATED if SIMULATED in metrics else TIME))

    judge = _Judge(sides, metric, gate)
    by_zone = {zone: judge.zone(zone, metrics) for zone in sides.labels}
    for zone in judge.negligible(by_zone):
        by_zone[zone] = replace(
            by_zone[zone], outcome=None, reason=None, runs_needed=None, is_negligible=True
        )
    zones = sorted(by_zone.values(), key=_costliest_first)
    outcome = None if gate.fail_above is None else overall_outcome(zone.outcome for zone in zones)
    that_matter = [
        found for zone, found in by_zone.items() if judge.matters(zone) and not found.is_negligible
    ]
    detectable = [zone.detectable for zone in that_matter if zone.detectable is not None]
    repeats = {zone.changes[metric].repeats for zone in that_matter} - {None}
    reasons = {zone.reason for zone in zones if zone.reason is not None}
    return Compared(
        base_runs=len(sides.base),
        head_runs=len(sides.head),
        paired=sides.paired,
        confidence=sides.confidence,
        metric=metric,
        units=units_of(sides),
        repeatable=sides.repeatable,
        fail_above=gate.fail_above,
        outcome=outcome,
        detectable=max(detectable, default=None),
        needs_more_runs=outcome != "fail" and reasons == {_TOO_NOISY},
        runs_needed=_runs_needed(zones) if outcome == "unknown" else None,
        repeats=all(repeats) if repeats else None,
        zones=tuple(zones),
        warnings=tuple(find_caveats(sides)),
    )


def _runs_needed(zones: Sequence[ZoneChange]) -> int | None:
    """None if some zone's outcome would stay unknown however many runs there were."""
    needs = [zone.runs_needed for zone in zones if zone.outcome == "unknown"]
    return None if None in needs else max(filter(None, needs), default=None)


def _metrics_of(sides: Sides) -> list[str]:
    return [*OWN_METRICS, *map(metric_of, sides.events)]


def find_metric(sides: Sides, name: str) -> str:
    """Raises ValueError if no run has it."""
    metrics = _metrics_of(sides)
    if name in metrics:
        return name
    event = find_event(name, sides.events)
    if event is None:
        raise ValueError(f"no run has the metric {name!r}; {suggest_event(name, metrics)}")
    return metric_of(event)


def units_of(sides: Sides) -> dict[str, Unit]:
    """The unit of each metric."""
    of_events = {metric_of(label): unit_of(name) for label, name in sides.events.items()}
    return {**dict.fromkeys(TIMES, Unit.TIME), CALLS: Unit.COUNT, **of_events}


def _zones_of(runs: Sequence[Run]) -> set[ZoneKey]:
    return {zone for run in runs for zone in run.zones}


def _costliest_first(zone: ZoneChange) -> float:
    return -max(zone.changes[TIME].base or 0, zone.changes[TIME].head or 0)


def overall_outcome(of_each: Iterable[Outcome | None]) -> Outcome:
    """The head passes only if some zone is gated, and all those that are pass."""
    outcomes = set(of_each) - {None}
    if "fail" in outcomes:
        return "fail"
    return "pass" if outcomes == {"pass"} else "unknown"


class _Judge:
    """Compares one zone at a time, and holds it to the gate."""

    def __init__(self, sides: Sides, metric: str, gate: Gate) -> None:
        self._sides = sides
        self._metric = metric
        self._gate = gate
        self._named = set(find_zones("--gate", gate.patterns, sides.labels))
        self._in_base = _zones_of(sides.base)
        self._in_head = _zones_of(sides.head)
        self._outermost_in_head: set[ZoneKey] = set()
        for run in sides.head:
            for level, node in walk(run.profile.zones):
                if level == 0 or node.spawned:
                    self._outermost_in_head.add(key_of(node))

    def matters(self, zone: ZoneKey) -> bool:
        """Whether the zone is gated, if there is a limit."""
        if self._gate.patterns:
            return zone in self._named
        if zone.automatic:
            return False
        if zone not in self._in_head:
            return True  # It may only have been renamed, and have got slower under that name.
        if zone not in self._in_base and zone not in self._outermost_in_head:
            return False  # It is new, but its cost is part of the zone around it.
        if is_simulated(self._metric):
            nodes = (run.zones[zone] for run in self._sides.runs if zone in run.zones)
            counters = (node.counters.get(self._metric) for node in nodes)
            return any(counter and counter.value is not None for counter in counters)
        if self._metric in self._sides.repeatable:
            return self._has_share_of_count(zone)
        sides = (self._sides.base, self._sides.head)
        return any(_share_of_time(runs, zone) >= LEAST_SHARE for runs in sides)

    def _has_share_of_count(self, zone: ZoneKey) -> bool:
        """In any run. A count that is missing may have been the largest."""
        for run, largest in zip(self._sides.runs, self._largest_counts, strict=True):
            count = run.value(zone, self._metric)
            if zone in run.zones and (isinstance(count, str) or count >= LEAST_SHARE * largest):
                return not zone.gpu
        return False

    @functools.cached_property
    def _largest_counts(self) -> list[float]:
        """That of any zone, for each run."""
        largest = []
        for run in self._sides.runs:
            counts = (run.value(zone, self._metric) for zone in run.zones)
            largest.append(max((each for each in counts if not isinstance(each, str)), default=0))
        return largest

    def negligible(self, by_zone: dict[ZoneKey, ZoneChange]) -> list[ZoneKey]:
        """The undecided zones that seem within the limit, and could add little to the whole."""
        limit = self._gate.fail_above
        if limit is None or self._gate.patterns or self._metric != TIME:
            return []
        worst_rises = {}  # as shares of the whole time
        for zone, found in by_zone.items():
            change = found.changes[TIME]
            if found.reason == _TOO_NOISY and change.at_most and (change.change or 0) <= limit:
                worst_rises[zone] = change.at_most * _share_of_time(self._sides.base, zone)
        smallest_first = sorted(worst_rises, key=lambda zone: worst_rises[zone])
        totals = itertools.accumulate(worst_rises[zone] for zone in smallest_first)
        return smallest_first[: sum(total <= _NEGLIGIBLE_PART * limit for total in totals)]

    def zone(self, zone: ZoneKey, metrics: Sequence[str]) -> ZoneChange:
        changes = {metric: self._sides.change(zone, metric) for metric in metrics}
        change = changes[self._metric]
        origin = self._sides.origin(zone, self._metric) if change.significant else None

        labels = self._sides.labels
        limit = self._gate.fail_above
        outcome, reason, runs_needed = None, None, None
        if limit is not None and self.matters(zone):
            outcome, reason = outcome_of(change, limit)
            if outcome == "unknown":
                runs_needed = self._sides.runs_needed(zone, self._metric, limit)
        if reason and zone not in self._in_head:
            new_zones = sorted(labels[new] for new in self._in_head - self._in_base)
            if new_zones:
                reason += f"; was it renamed to {list_some(new_zones, 3)}?"
        detectable = _detectable(change, limit or 0)
        return ZoneChange(labels[zone], changes, origin, outcome, reason, detectable, runs_needed)


def _share_of_time(runs: Sequence[Run], zone: ZoneKey) -> float:
    """The median over the runs. A call that never finished may have taken all of the time."""
    shares = []
    for run in runs:
        if node := run.zones.get(zone):
            shares.append(1 if node.unfinished else (node.share or 0))
    return median(shares) if shares else 0


def outcome_of(change: Change, limit: float) -> tuple[Outcome, str | None]:
    """Also returns the reason, if the outcome is unknown."""
    if change.reason:
        return "unknown", change.reason
    # A significant change with no lower bound is a rise from 0.
    if change.significant and (change.low is None or change.low > limit):
        return "fail", None
    if change.at_most is not None and change.at_most <= limit:
        return "pass", None
    return "unknown", _TOO_NOISY


def _detectable(change: Change, limit: float) -> float | None:
    """The least true change that runs as noisy as these would show to be above the limit."""
    if change.change is None or change.low is None or change.high is None:
        return None
    # The interval's width grows with the ratio of head to base, so that is divided out. The floor
    # keeps a large fall from inflating the result.
    half_width = (change.high - change.low) / 2 / max(1 + change.change, 0.5)
    return limit + minimum_detectable_effect(half_width)
