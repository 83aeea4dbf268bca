"""Finds what marks the slow calls: a tag, a counter or a CPU.

A candidate has to pass two tests. The slow calls must gather in some of its values by more than
chance allows, given all that was tried. And it must predict their extra time, beyond what a better
candidate already does; so a counter that only grows with the input's size is not credited.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone._base.text import about, shorten
from perfzone.analysis.explain.breakdown import LEAST_EFFECT
from perfzone.analysis.explain.model import Cause, Kind
from perfzone.analysis.explain.series import Ranked, correlate
from perfzone.analysis.stats.significance import RISK, chance_in_runs

_Floats = NDArray[np.float64]
_Mask = NDArray[np.bool_]

_SMALLEST_BIN, _LEVELS_TRIED = 3, 12
_RIVAL = 0.8  # of the best effect, at which the kind and the fit decide instead
_STEADY_CORRELATION, _STEADY_FACTOR = 0.8, 3  # which need no independent calls to be believed
_PREFERENCE = {"tag": 0, "cpu": 1, "counter": 2}


@dataclass(frozen=True)
class Feature:
    kind: Kind
    name: str
    values: NDArray[Any]  # numbers, with NaN for none; or with `levels`, their places in that
    levels: Sequence[str] | None = None


@dataclass(frozen=True)
class Sample:
    """Calls in the order in which they began."""

    durations: _Floats
    slow: _Mask
    typical_ns: float


@dataclass(frozen=True)
class Markers:
    causes: tuple[Cause, ...]
    redundant: tuple[tuple[str, str], ...]  # goes with the slow calls, but only as the second does


class _Candidate:
    def __init__(self, feature: Feature, sample: Sample) -> None:
        self.feature, self.sample = feature, sample
        values = feature.values
        # A tag that is not set says something of the call. A counter that was not read does not.
        self.known = ~np.isnan(values) if feature.kind == "counter" else np.ones(len(values), bool)
        self.tests = list(self._levels() if feature.levels else self._thresholds())

    def _levels(self) -> Iterator[tuple[_Mask, str]]:
        codes, levels = self.feature.values, self.feature.levels or ()
        slow, every = (
            np.bincount(each, minlength=len(levels)) for each in (codes[self.sample.slow], codes)
        )
        lift = slow / slow.sum() - every / every.sum()
        for code in np.argsort(-lift, kind="stable")[:_LEVELS_TRIED]:
            if lift[code] > 0 and every[code] >= _SMALLEST_BIN:
                yield codes == code, levels[code]

    def _thresholds(self) -> Iterator[tuple[_Mask, str]]:
        values = self.feature.values
        ordered = np.sort(values[~np.isnan(values)])
        size = max(int((self.sample.slow & self.known).sum()) // 2, _SMALLEST_BIN)
        limits = set()
        while size <= len(ordered) // 2:
            for limit, side in itertools.product((ordered[-size - 1], ordered[size]), (1, -1)):
                limits.add((float(limit), side))
            size *= 2
        for limit, side in sorted(limits):
            marked = values > limit if side > 0 else values < limit
            if 0 < np.count_nonzero(marked) <= 0.7 * len(ordered):
                yield marked, f"{'over' if side > 0 else 'under'} {_number(limit)}"
        if self.feature.kind == "tag" and len(ordered) < len(values):
            yield from ((~np.isnan(values), "set"), (np.isnan(values), "not set"))

    @property
    def tries(self) -> int:
        return len(self.feature.levels) if self.feature.levels else len(self.tests)

    def chance(self, among: _Mask, slow: _Mask) -> tuple[float, int]:
        """That any of its tests does so well by luck, and which test does best."""
        among = among & self.known
        least, test = min(
            (chance_in_runs(marked[among], slow[among]), at)
            for at, (marked, _) in enumerate(self.tests)
        )
        return least * self.tries, test

    def is_steady(self) -> bool:
        """For a tag that changes seldom: whether the durations follow it throughout."""
        durations, marked = self.sample.durations, self.marked
        if self.feature.kind != "tag" or np.count_nonzero(marked) < 10 or marked.all():
            return False
        if self.feature.levels:
            return bool(
                np.quantile(durations[marked], 0.25)
                >= _STEADY_FACTOR * np.median(durations[~marked])
            )
        has = ~np.isnan(self.feature.values)
        ranked = Ranked(durations[has], 1), Ranked(self.feature.values[has], 1)
        spread = np.median(durations[marked]) >= 1.5 * np.median(durations[~marked])
        return (
            bool(spread)
            and abs(correlate(("", ""), *ranked, False).spearman or 0) >= _STEADY_CORRELATION
        )

    def fit(self, test: int, *, gathers: bool) -> None:
        """Works out `shares`, of each slow call's extra time, and the `error` over all calls."""
        sample, (self.marked, self.words) = self.sample, self.tests[test]
        self.predicted = self._by_level() if self.feature.levels else self._by_bin()
        extra = sample.durations[sample.slow] - sample.typical_ns
        gain = self.predicted[sample.slow] - sample.typical_ns
        self.predicts = np.divide(gain, extra, np.zeros(len(extra)), where=extra > 0).clip(0, 1)
        # A value that is slow only now and then predicts nothing, but still says where to look.
        usual, slow = self.marked[self.known].mean(), self.marked[self.known & sample.slow].mean()
        narrows = self.marked[sample.slow] * (1 - usual) / 2 * (gathers and slow >= 3 * usual)
        self.shares = np.maximum(self.predicts, narrows)
        misses = np.abs(np.log((sample.durations + 1e-9) / (self.predicted + 1e-9)))
        self.error = float(misses[self.known].mean()) * (1.05 if self.feature.levels else 1)

    def _by_level(self) -> _Floats:
        codes, durations = self.feature.values, self.sample.durations
        counts = np.bincount(codes)
        middles = durations[np.lexsort((durations, codes))][np.cumsum(counts) - counts // 2 - 1]
        predicted: _Floats = np.where(counts >= _SMALLEST_BIN, middles, self.sample.typical_ns)[
            codes
        ]
        return predicted

    def _by_bin(self) -> _Floats:
        """Median against median, in bins that narrow towards both ends and split no tie."""
        values, durations = self.feature.values, self.sample.durations
        has = ~np.isnan(values)
        order = np.flatnonzero(has)[np.argsort(values[has])]
        ordered, count = values[order], len(order)
        sizes = (5 * 1.5 ** np.arange(50)).astype(np.intp)
        limits = ordered[np.append(sizes[sizes < count], count - 1 - sizes[sizes < count])]
        cuts = [0]
        for cut in np.unique(
            [np.searchsorted(ordered, limits, side) for side in ("left", "right")]
        ).tolist():
            if cut - cuts[-1] >= _SMALLEST_BIN <= count - cut:
                cuts.append(cut)
        bins = [order[start:end] for start, end in itertools.pairwise([*cuts, count])]
        xs, ys = ([np.median(each[within]) for within in bins] for each in (values, durations))
        unset = (
            np.median(durations[~has])
            if len(has) - count >= _SMALLEST_BIN
            else self.sample.typical_ns
        )
        return np.where(has, np.interp(values, xs, ys), unset)

    def effect(self, beyond: _Floats) -> float:
        return float((self.shares - beyond).clip(0)[self.known[self.sample.slow]].mean())

    def cause(self) -> Cause:
        feature, sample, known = self.feature, self.sample, self.known
        name = shorten(feature.name, 60)
        slow, usual = self.marked[known & sample.slow].mean(), self.marked[known].mean()
        gathering = f"{slow:.0%} of the slow calls, against {_percent(usual)} of all"
        if feature.levels:
            median = about(float(np.median(sample.durations[self.marked])))
            words = f"{name}={shorten(self.words, 60)}: {gathering}. Its median is {median}."
        else:
            words = f"{name} {self.words}: {gathering}."
            has = ~np.isnan(feature.values)
            if has[sample.slow].any() and has[~sample.slow].any():
                high, low = (
                    np.median(feature.values[has & each]) for each in (sample.slow, ~sample.slow)
                )
                words += f" Their median is {_number(high)}, against {_number(low)}."
        predicts = self.predicts[known[sample.slow]].mean()
        words += (
            f" It predicts {predicts:.0%} of their extra time."
            if predicts >= LEAST_EFFECT
            else " Most such calls are not slow."
        )
        return Cause(
            feature.kind, feature.name, f"It goes with {words}", self.effect(np.zeros(1)), None
        )


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.3g}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"


def find_markers(features: Sequence[Feature], sample: Sample) -> Markers:
    candidates = [_Candidate(feature, sample) for feature in features]
    candidates = [each for each in candidates if each.tests and (each.known & sample.slow).any()]
    everyone, found = np.ones(len(sample.slow), bool), []
    # Ten slow calls cannot convict a value that is common, but the slower quarter of them can.
    slower = sample.durations >= np.quantile(sample.durations, 0.75)
    risk = RISK / max(2 * len(candidates), 1)
    for each in candidates:
        chance, test = each.chance(everyone, sample.slow)
        if chance >= risk:
            test = int(
                np.argmax([marked[sample.slow].mean() - marked.mean() for marked, _ in each.tests])
            )
        each.fit(test, gathers=chance < risk)
        if each.effect(np.zeros(1)) >= LEAST_EFFECT and (
            chance < risk or each.chance(everyone, slower)[0] < risk or each.is_steady()
        ):
            found.append(each)

    explained, unexplained = np.zeros(np.count_nonzero(sample.slow)), everyone
    chosen: list[_Candidate] = []
    while eligible := [
        each for each in found if _adds_to(chosen, each, explained, unexplained, risk)
    ]:
        best = max(each.effect(explained) for each in eligible)
        rivals = (each for each in eligible if each.effect(explained) >= _RIVAL * best)
        chosen.append(
            choice := min(rivals, key=lambda each: (_PREFERENCE[each.feature.kind], each.error))
        )
        explained, unexplained = np.maximum(explained, choice.shares), unexplained & ~choice.marked
        found = [
            each
            for each in found
            if each.feature.name != choice.feature.name or each.feature.kind != choice.feature.kind
        ]

    redundant = {
        each.feature.name: max(
            chosen, key=lambda other: np.minimum(other.shares, each.shares).sum()
        ).feature.name
        for each in found
    }
    return Markers(tuple(each.cause() for each in chosen), tuple(redundant.items()))


def _adds_to(
    chosen: list[_Candidate], each: _Candidate, explained: _Floats, unexplained: _Mask, risk: float
) -> bool:
    return not chosen or (
        each.effect(explained) >= LEAST_EFFECT
        and each.chance(unexplained, each.sample.slow)[0] < risk
    )
