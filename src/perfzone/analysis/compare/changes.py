"""How much one figure of one zone changed, and in which of the zones inside it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from perfzone.analysis.compare.cpu_waits import is_waiting_noise
from perfzone.analysis.compare.model import Change, Origin
from perfzone.analysis.compare.runs import (
    CALLS,
    TIME,
    TIMES,
    WITHOUT_CPU_WAITS,
    Path,
    Run,
    may_repeat,
    metric_of,
)
from perfzone.analysis.compare.samples import Samples
from perfzone.analysis.stats.intervals import CONFIDENCE
from perfzone.recording.names import ZoneKey, label_zones

_LEAST_SHARE_OF_ORIGIN = 0.5  # A path is named if it has this much of a zone's change.


@dataclass(frozen=True)
class Sides:
    """The runs of the two versions."""

    base: Sequence[Run]
    head: Sequence[Run]
    paired: bool  # The nth runs of the two were made one straight after the other.
    confidence: float = CONFIDENCE

    @property
    def runs(self) -> list[Run]:
        return [*self.base, *self.head]

    @functools.cached_property
    def labels(self) -> dict[ZoneKey, str]:
        """What each zone of any run is called, in the order in which they first appear."""
        return label_zones(zone for run in self.runs for zone in run.zones)

    @functools.cached_property
    def events(self) -> dict[str, str]:
        """The full name of each event of any run, by its label."""
        return {label: name for run in self.runs for label, name in run.profile.event_names.items()}

    @functools.cached_property
    def repeatable(self) -> tuple[str, ...]:
        """The metrics that are counts which may repeat."""
        return tuple(metric_of(label) for label, name in self.events.items() if may_repeat(name))

    def change(self, zone: ZoneKey, metric: str) -> Change:
        base = _figures(self.base, "base", zone, metric)
        head = _figures(self.head, "head", zone, metric)
        if reason := base.why_none or head.why_none or self.clash_of_sources(metric):
            return Change(base.median(), head.median(), reason=reason)
        measure = self._measure(zone, metric)
        change = self._samples(zone, measure).change(self.confidence, metric in self.repeatable)
        return replace(
            change, base=base.median(), head=head.median(), without_cpu_waits=measure != metric
        )

    def runs_needed(self, zone: ZoneKey, metric: str, limit: float) -> int | None:
        """About how many a side would decide a gate. None if they lack the figure."""
        has_figures = not any(isinstance(run.value(zone, metric), str) for run in self.runs)
        if not has_figures or self.clash_of_sources(metric):
            return None
        return self._samples(zone, self._measure(zone, metric)).runs_needed(limit)

    def _measure(self, zone: ZoneKey, metric: str) -> str:
        """What a metric's change is estimated from: itself, or its twin without waits."""
        if self.paired and metric in WITHOUT_CPU_WAITS:
            has_times = all(run.zones[zone].total_ns for run in self.runs)
            if has_times and is_waiting_noise(self.base, self.head, zone):
                return WITHOUT_CPU_WAITS[metric]
        return metric

    def _samples(self, zone: ZoneKey, metric: str) -> Samples:
        base = _figures(self.base, "base", zone, metric)
        head = _figures(self.head, "head", zone, metric)
        return Samples(base.values, head.values, self.paired)

    def clash_of_sources(self, metric: str) -> str | None:
        """Why an event cannot be compared, if the runs did not all count it in the same way."""
        if len({run.sources.get(metric) for run in self.runs}) == 1:
            return None
        ways = {way for run in self.runs for way in run.sources.get(metric, ())}
        return f"the runs counted {' and '.join(sorted(ways))}"

    def origin(self, zone: ZoneKey, metric: str) -> Origin | None:
        """The deepest path that has most of the zone's change. None if there is no telling."""
        if metric == CALLS:
            return None
        if metric in TIMES:
            metric = self._measure(zone, TIME)  # Only a total is the sum of what is inside it.
        inside_base = [run.inside(zone, metric) for run in self.base]
        inside_head = [run.inside(zone, metric) for run in self.head]
        paths = sorted(set[Path]().union(*inside_base, *inside_head))
        if not paths:
            return None
        whole = self._samples(zone, metric).shift().estimate
        if not whole:
            return None

        def share_of(path: Path) -> float:
            base = [sums.get(path, 0) for sums in inside_base]
            head = [sums.get(path, 0) for sums in inside_head]
            return Samples(base, head, self.paired).shift().estimate / whole

        def shares_of_children(parent: Path) -> dict[Path, float]:
            return {path: share_of(path) for path in paths if path[:-1] == parent}

        shares = shares_of_children(())
        own_share = 1 - sum(shares.values())
        found = Origin((), own_share) if own_share >= _LEAST_SHARE_OF_ORIGIN else None
        while shares:
            largest = max(shares, key=lambda path: shares[path])
            if shares[largest] < _LEAST_SHARE_OF_ORIGIN:
                break
            found = Origin(tuple(self.labels[inner] for inner in largest), shares[largest])
            shares = shares_of_children(largest)
        return found


class _Figures(NamedTuple):
    """One figure from every run of a side. If any run lacks it, there are no values at all."""

    values: list[float]
    why_none: str | None

    def median(self) -> float | None:
        return median(self.values) if self.values else None


def _figures(runs: Sequence[Run], side: str, zone: ZoneKey, metric: str) -> _Figures:
    found = [run.value(zone, metric) for run in runs]
    values = [value for value in found if not isinstance(value, str)]
    reasons = [value for value in found if isinstance(value, str)]
    if not reasons:
        return _Figures(values, None)
    where = f"{len(reasons)} of the {side}'s runs" if values else f"the {side}"
    return _Figures([], f"in {where} {reasons[0]}")
