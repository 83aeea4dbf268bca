"""How much one figure of one zone changed, and in which of the zones inside it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from perfzone.analysis.compare.model import Change, Origin
from perfzone.analysis.compare.runs import CALLS, TIME, TIMES, Path, Run
from perfzone.analysis.stats.intervals import (
    CONFIDENCE,
    FEWEST_PAIRS,
    FEWEST_RUNS,
    Shift,
    difference_with_range,
    hodges_lehmann,
    median_difference,
)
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

    def change(self, zone: ZoneKey, metric: str) -> Change:
        base = _figures(self.base, "base", zone, metric)
        head = _figures(self.head, "head", zone, metric)
        medians = (base.median(), head.median())
        if why_none := base.why_none or head.why_none:
            return Change(*medians, reason=why_none)

        if clash := self.clash_of_sources(metric):
            return Change(*medians, reason=clash)

        is_simulated = any(way.endswith(" by simulated") for way in self._ways_of_counting(metric))
        estimator = difference_with_range if is_simulated else self._shift
        scale = _Scale.suiting(base.values, head.values)
        shift = estimator(scale.transform(base.values), scale.transform(head.values))
        change = scale.as_share(shift.estimate)
        if not shift.interval:
            fewest = FEWEST_PAIRS if self.paired else FEWEST_RUNS
            return Change(*medians, change, reason=f"it needs {fewest} runs a side")
        low, high = shift.interval
        return Change(
            *medians,
            change,
            low=scale.as_share(low),
            high=scale.as_share(high),
            significant=low > 0 or high < 0,
        )

    def clash_of_sources(self, metric: str) -> str | None:
        """Why an event cannot be compared, if the runs did not all count it in the same way."""
        if len({run.sources.get(metric) for run in self.runs}) == 1:
            return None
        return f"the runs counted {' and '.join(sorted(self._ways_of_counting(metric)))}"

    def _ways_of_counting(self, metric: str) -> set[str]:
        return {way for run in self.runs for way in run.sources.get(metric, ())}

    def origin(self, zone: ZoneKey, metric: str) -> Origin | None:
        """The deepest path that has most of the zone's change. None if there is no telling."""
        if metric == CALLS:
            return None
        if metric in TIMES:
            metric = TIME  # Only a total is the sum of what is inside it.
        inside_base = [run.inside(zone, metric) for run in self.base]
        inside_head = [run.inside(zone, metric) for run in self.head]
        paths = sorted(set[Path]().union(*inside_base, *inside_head))
        if not paths:
            return None
        whole = self._shift(
            _figures(self.base, "base", zone, metric).values,
            _figures(self.head, "head", zone, metric).values,
        ).estimate
        if not whole:
            return None

        def share_of(path: Path) -> float:
            base = [sums.get(path, 0) for sums in inside_base]
            head = [sums.get(path, 0) for sums in inside_head]
            return self._shift(base, head).estimate / whole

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

    def _shift(self, base: Sequence[float], head: Sequence[float]) -> Shift:
        estimator = median_difference if self.paired else hodges_lehmann
        return estimator(base, head, self.confidence)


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


class _Scale(NamedTuple):
    """The scale on which a shift is estimated."""

    is_logarithmic: bool
    base_median: float

    @staticmethod
    def suiting(base: Sequence[float], head: Sequence[float]) -> _Scale:
        """Noise mostly multiplies, so logarithms are used unless some figure is 0."""
        return _Scale(min(*base, *head) > 0, median(base))

    def transform(self, values: Sequence[float]) -> Sequence[float]:
        return [math.log(value) for value in values] if self.is_logarithmic else values

    def as_share(self, shift: float) -> float | None:
        """The shift as a share of the base. A change from 0 is no share of it, and gives None."""
        if self.is_logarithmic:
            return math.expm1(shift)
        if self.base_median:
            return shift / self.base_median
        return None if shift else 0
