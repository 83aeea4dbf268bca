"""How much one figure of one zone changed, and in which of the zones inside it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from perfzone.analysis.compare.model import Change, Origin
from perfzone.analysis.compare.runs import CALLS, TIME, TIMES, Run
from perfzone.analysis.stats.intervals import CONFIDENCE, FEWEST_PAIRS, FEWEST_RUNS, Shift, shift

_MOST_OF_IT = 0.5  # of a change, for a child to be named


@dataclass(frozen=True)
class Sides:
    base: Sequence[Run]
    head: Sequence[Run]
    paired: bool  # the nth run of each was made at the same time
    confidence: float = CONFIDENCE

    @property
    def runs(self) -> list[Run]:
        return [*self.base, *self.head]

    def change(self, zone: str, metric: str) -> Change:
        (base, lacking), (head, lacking_too) = (
            _values(runs, side, zone, metric)
            for side, runs in (("base", self.base), ("head", self.head))
        )
        medians = median(base) if base else None, median(head) if head else None
        sources = {run.sources.get(metric) for run in self.runs}
        if lacking or lacking_too:
            return Change(*medians, reason=lacking or lacking_too)
        if len(sources) > 1:
            ways = sorted({way for each in sources for way in each or ()})
            return Change(*medians, reason=f"the runs counted {' and '.join(ways)}")

        is_simulated = any(way.endswith(" by simulated") for way in sources.pop() or ())
        find = _range_of_shifts if is_simulated else self._shift
        # Noise mostly multiplies, but a count of 0 has no logarithm.
        by_ratio, scale = min(*base, *head) > 0, median(base)
        found = find(*([math.log(v) if by_ratio else v for v in side] for side in (base, head)))

        def share(step: float) -> float | None:
            return math.expm1(step) if by_ratio else step / scale if scale else None if step else 0

        if not found.bounds:
            fewest = FEWEST_PAIRS if self.paired else FEWEST_RUNS
            return Change(*medians, share(found.middle), reason=f"it needs {fewest} runs a side")
        low, high = found.bounds
        return Change(*medians, share(found.middle), share(low), share(high), low > 0 or high < 0)

    def _shift(self, base: Sequence[float], head: Sequence[float]) -> Shift:
        return shift(base, head, self.paired, self.confidence)

    def origin(self, zone: str, metric: str) -> Origin | None:
        """The deepest path that has most of the change. None if there is no telling."""
        metric = TIME if metric in TIMES else metric
        insides = [[run.inside(zone, metric) for run in side] for side in (self.base, self.head)]
        paths = {path for side in insides for sums in side for path in sums}
        totals = [_values(runs, "", zone, metric)[0] for runs in (self.base, self.head)]
        if metric == CALLS or not paths or not (whole := self._shift(*totals).middle):
            return None

        def share_of(path: tuple[str, ...]) -> float:
            sides = ([sums.get(path, 0) for sums in side] for side in insides)
            return self._shift(*sides).middle / whole

        found = None
        while True:
            above = found.path if found else ()
            shares = {path: share_of(path) for path in sorted(paths) if path[:-1] == above}
            best = max(shares, key=shares.__getitem__, default=None)
            if best is None or shares[best] < _MOST_OF_IT:
                own = 1 - sum(shares.values())
                return found or (Origin((), own) if own >= _MOST_OF_IT else None)
            found = Origin(best, shares[best])


def _values(
    runs: Sequence[Run], side: str, zone: str, metric: str
) -> tuple[list[float], str | None]:
    """The figure of every run, or else why some run lacks it."""
    found = [run.value(zone, metric) for run in runs]
    values = [value for value in found if not isinstance(value, str)]
    if len(values) == len(runs):
        return values, None
    why = next(value for value in found if isinstance(value, str))
    where = f"{len(runs) - len(values)} of the {side}'s runs" if values else f"the {side}"
    return [], f"in {where} {why}"


def _range_of_shifts(base: Sequence[float], head: Sequence[float]) -> Shift:
    """For counts that repeat, where any difference between runs is all the doubt there is."""
    return Shift(median(head) - median(base), (min(head) - max(base), max(head) - min(base)))
