"""Compares every zone, and decides whether the head may pass.

A zone fails if its whole interval is above the limit, and passes if none of it is. Anything else is
unknown, as is a figure that was not measured.
"""

from __future__ import annotations

import fnmatch
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from perfzone._base.text import some
from perfzone.analysis.compare.changes import Sides
from perfzone.analysis.compare.model import Change, Compared, Outcome, ZoneChange
from perfzone.analysis.compare.runs import CALLS, SIMULATED, TIME, TIMES, Run, key_of
from perfzone.analysis.near import hint
from perfzone.analysis.rules import CLOCKS
from perfzone.analysis.stats.intervals import POWER_FACTOR
from perfzone.analysis.warnings import is_about_counters

_LEAST_SHARE = 0.01  # of the time, for a zone to matter
_TOO_NOISY = "the interval includes the limit"


@dataclass(frozen=True)
class Gate:
    metric: str | None = None
    fail_above: float | None = None
    patterns: Sequence[str] = ()  # of the zones that matter


def compare(sides: Sides, gate: Gate) -> Compared:
    """Raises ValueError for a metric or a pattern that no run has."""
    events = {name: full for run in sides.runs for name, full in run.profile.event_names.items()}
    metrics = [*TIMES, CALLS, *events]
    gate = replace(gate, metric=gate.metric or (SIMULATED if SIMULATED in events else TIME))
    if gate.metric not in metrics:
        raise ValueError(
            f"no run has the metric {gate.metric!r}; {hint(str(gate.metric), metrics)}"
        )
    names = list(dict.fromkeys(name for run in sides.runs for name in run.zones))
    for pattern in gate.patterns:
        if not any(_matches(name, pattern) for name in names):
            raise ValueError(f"--gate {pattern!r} matches no zone; {hint(pattern, names)}")

    judge = _Judge(sides, gate.metric, gate)
    zones = sorted((judge.zone(name, metrics) for name in names), key=_costliest_first)
    outcomes = {zone.outcome for zone in zones} - {None} or {"unknown"}
    outcome: Outcome = "pass" if outcomes == {"pass"} else "unknown"
    detectable = [zone.detectable for zone in zones if judge.matters(zone.name)]
    return Compared(
        base_runs=len(sides.base),
        head_runs=len(sides.head),
        paired=sides.paired,
        confidence=sides.confidence,
        metric=gate.metric,
        clocks=(*TIMES, *(name for name, full in events.items() if full in CLOCKS)),
        fail_above=gate.fail_above,
        outcome=None if gate.fail_above is None else "fail" if "fail" in outcomes else outcome,
        detectable=max((each for each in detectable if each is not None), default=None),
        needs_more_runs="fail" not in outcomes
        and {zone.reason for zone in zones} - {None} == {_TOO_NOISY},
        zones=tuple(zones),
        warnings=(*_differences(sides), *_of_runs(sides)),
    )


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatch.fnmatchcase(name, pattern)


def _costliest_first(zone: ZoneChange) -> float:
    return -max(zone.changes[TIME].base or 0, zone.changes[TIME].head or 0)


class _Judge:
    def __init__(self, sides: Sides, metric: str, gate: Gate) -> None:
        self._sides, self._metric, self._gate = sides, metric, gate
        self._in_base, self._in_head = (
            {name for run in runs for name in run.zones} for runs in (sides.base, sides.head)
        )
        self._outermost = {key_of(node) for run in sides.head for node in run.profile.zones}

    def matters(self, name: str) -> bool:
        if self._gate.patterns:
            return any(_matches(name, pattern) for pattern in self._gate.patterns)
        nodes = [run.zones[name] for run in self._sides.runs if name in run.zones]
        if all(node.automatic for node in nodes):
            return False
        if name not in self._in_head:
            return True
        if name not in self._in_base and name not in self._outermost:
            return False  # its cost is part of the zone around it
        if self._metric.startswith("simulated-"):
            counters = (node.counters.get(self._metric) for node in nodes)
            return any(counter and counter.value is not None for counter in counters)
        return any(
            _share(runs, name) >= _LEAST_SHARE for runs in (self._sides.base, self._sides.head)
        )

    def zone(self, name: str, metrics: Sequence[str]) -> ZoneChange:
        changes = {metric: self._sides.change(name, metric) for metric in metrics}
        change, limit = changes[self._metric], self._gate.fail_above
        origin = self._sides.origin(name, self._metric) if change.significant else None
        outcome, reason = (
            _outcome(change, limit) if limit is not None and self.matters(name) else (None, None)
        )
        if reason and name not in self._in_head and (new := sorted(self._in_head - self._in_base)):
            reason += f"; was it renamed to {some(new, 3)}?"
        detectable = None
        if change.change is not None and change.low is not None and change.high is not None:
            half_width = (change.high - change.low) / 2 / max(1 + change.change, 0.5)
            detectable = (limit or 0) + POWER_FACTOR * half_width
        return ZoneChange(name, changes, origin, outcome, reason, detectable)


def _share(runs: Sequence[Run], name: str) -> float:
    """A zone with a call that never finished may have taken any time."""
    nodes = [run.zones[name] for run in runs if name in run.zones]
    return median([1 if node.unfinished else node.share or 0 for node in nodes] or [0])


def _outcome(change: Change, limit: float) -> tuple[Outcome, str | None]:
    if change.reason:
        return "unknown", change.reason
    if change.significant and (change.low is None or change.low > limit):
        return "fail", None  # with no bound, it rose from nothing
    if change.high is not None and change.high <= limit:
        return "pass", None
    return "unknown", _TOO_NOISY


def _differences(sides: Sides) -> Iterator[str]:
    for fact in sides.base[0].facts:
        base, head = (
            list(dict.fromkeys(run.facts[fact] or "none" for run in runs))
            for runs in (sides.base, sides.head)
        )
        if len({*base, *head}) > 1:
            yield f"the runs differ in their {fact}: {some(base)}, against {some(head)} in the head"


def _of_runs(sides: Sides) -> Iterator[str]:
    base, head = (
        {name for run in runs for name, node in run.zones.items() if node.errors}
        for runs in (sides.base, sides.head)
    )
    if raising := sorted(base ^ head):
        yield f"on one side only, exceptions ended calls of {some(raising)}"
    yield from [f"in {run.name}, {run.defect}" for run in sides.runs if run.defect][:3]
    yield from dict.fromkeys(
        warning
        for run in sides.runs
        for warning in run.profile.warnings
        if is_about_counters(warning) or warning.startswith("--")
    )
