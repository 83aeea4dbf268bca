"""Compares every zone, and decides whether the head may pass.

A zone fails if its whole interval is above the limit, and passes if none of it is. Anything else is
unknown, as is a figure that was not measured.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from perfzone._base.event_units import Unit, unit_of
from perfzone._base.text import list_some
from perfzone.analysis.compare.caveats import find_caveats
from perfzone.analysis.compare.changes import Sides
from perfzone.analysis.compare.model import Change, Compared, Outcome, ZoneChange
from perfzone.analysis.compare.runs import OWN_METRICS, SIMULATED, TIME, TIMES, Run, metric_of
from perfzone.analysis.event_names import find_event
from perfzone.analysis.model import walk
from perfzone.analysis.naming import find_zones
from perfzone.analysis.near_matches import suggest_names
from perfzone.analysis.stats.intervals import minimum_detectable_effect
from perfzone.recording.names import ZoneKey, key_of

LEAST_SHARE = 0.01  # By default, a zone matters if it has this share of the time.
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
    zones = sorted(by_zone.values(), key=_costliest_first)
    outcome = None if gate.fail_above is None else overall_outcome(zone.outcome for zone in zones)
    detectable = [
        found.detectable
        for zone, found in by_zone.items()
        if found.detectable is not None and judge.matters(zone)
    ]
    reasons = {zone.reason for zone in zones if zone.reason is not None}
    return Compared(
        base_runs=len(sides.base),
        head_runs=len(sides.head),
        paired=sides.paired,
        confidence=sides.confidence,
        metric=metric,
        clocks=clocks_of(sides),
        fail_above=gate.fail_above,
        outcome=outcome,
        detectable=max(detectable, default=None),
        needs_more_runs=outcome != "fail" and reasons == {_TOO_NOISY},
        zones=tuple(zones),
        warnings=tuple(find_caveats(sides)),
    )


def _events_of(sides: Sides) -> dict[str, str]:
    """The full name of each."""
    return {label: name for run in sides.runs for label, name in run.profile.event_names.items()}


def _metrics_of(sides: Sides) -> list[str]:
    return [*OWN_METRICS, *map(metric_of, _events_of(sides))]


def find_metric(sides: Sides, name: str) -> str:
    """Raises ValueError if no run has it."""
    metrics = _metrics_of(sides)
    if name in metrics:
        return name
    event = find_event(name, _events_of(sides))
    if event is None:
        raise ValueError(f"no run has the metric {name!r}; {suggest_names(name, metrics)}")
    return metric_of(event)


def clocks_of(sides: Sides) -> tuple[str, ...]:
    """The metrics that are in nanoseconds."""
    events = _events_of(sides).items()
    return *TIMES, *(
        metric_of(name) for name, full_name in events if unit_of(full_name) is Unit.TIME
    )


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
        if self._metric.startswith("simulated-"):
            nodes = (run.zones[zone] for run in self._sides.runs if zone in run.zones)
            counters = (node.counters.get(self._metric) for node in nodes)
            return any(counter and counter.value is not None for counter in counters)
        sides = (self._sides.base, self._sides.head)
        return any(_share_of_time(runs, zone) >= LEAST_SHARE for runs in sides)

    def zone(self, zone: ZoneKey, metrics: Sequence[str]) -> ZoneChange:
        changes = {metric: self._sides.change(zone, metric) for metric in metrics}
        change = changes[self._metric]
        origin = self._sides.origin(zone, self._metric) if change.significant else None

        labels = self._sides.labels
        limit = self._gate.fail_above
        outcome, reason = None, None
        if limit is not None and self.matters(zone):
            outcome, reason = outcome_of(change, limit)
        if reason and zone not in self._in_head:
            new_zones = sorted(labels[new] for new in self._in_head - self._in_base)
            if new_zones:
                reason += f"; was it renamed to {list_some(new_zones, 3)}?"
        return ZoneChange(
            labels[zone], changes, origin, outcome, reason, _detectable(change, limit or 0)
        )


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
    if change.high is not None and change.high <= limit:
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
