"""Finds and words the features that go with the slow calls: a tag, a counter or a CPU.

A feature has to pass three tests. The slow calls must gather significantly in some of its values,
given all that was tried. It must predict their extra time. And it must do so beyond what better
features already do; so a counter that only grows with the input's size is not credited.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from perfzone._base.text import approx_duration, shorten
from perfzone.analysis.explain.features import Feature
from perfzone.analysis.explain.model import LEAST_EFFECT, NAME_WIDTH, Cause
from perfzone.analysis.explain.splits import Candidate, FeatureSplit, Mask, format_value
from perfzone.analysis.stats.correlation import correlate
from perfzone.analysis.stats.ranked import Ranked
from perfzone.analysis.stats.regression import Floats, median_by_category, median_trace
from perfzone.analysis.stats.significance import FAMILY_ALPHA, bonferroni

# Features with this share of the best one's effect are its near equals. Among those the kind
# decides, lowest number first, and then the fit.
_NEARLY_AS_GOOD = 0.8
_PREFERENCE = {"tag": 0, "cpu": 1, "counter": 2}
_CATEGORY_PENALTY = 1.05  # on the error, so that a tag that fits both ways is taken as a number

_LEAST_ENRICHMENT = 3  # the ratio of a value's share of the slow calls to its share of all
_TINY_NS = 1e-9  # This keeps a duration of 0 from having no logarithm.

# These are for a tag that changes seldom. They are so strong that they can be believed without
# independent calls.
_STEADY_FEWEST_CALLS = 10
_STEADY_CATEGORY_FACTOR = 3
_STEADY_NUMBER_FACTOR = 1.5
_STEADY_SPEARMAN = 0.8


@dataclass(frozen=True)
class Sample:
    """The calls that the features describe, in the order in which they began."""

    durations_ns: Floats
    slow: Mask
    typical_ns: float


@dataclass(frozen=True)
class Predictors:
    causes: tuple[Cause, ...]
    # A key names a feature that goes with the slow calls, but only as far as its value does.
    redundant: dict[str, str]


def find_predictors(features: Sequence[Feature], sample: Sample) -> Predictors:
    candidates = []
    for feature in features:
        candidate = Candidate(feature, sample.slow)
        if candidate.splits and (candidate.known & sample.slow).any():
            candidates.append(candidate)
    # Each candidate is tested twice: on the slow calls, and on the slowest quarter.
    alpha = bonferroni(FAMILY_ALPHA, tests=2 * len(candidates))
    chosen, left_over = _select_forward(list(_screen(candidates, sample, alpha)), sample, alpha)
    return Predictors(
        causes=tuple(_as_cause(fit, sample) for fit in chosen),
        redundant={fit.feature.name: _most_alike(fit, chosen).feature.name for fit in left_over},
    )


class _Fit:
    """How well one feature predicts the durations."""

    def __init__(
        self, candidate: Candidate, split: FeatureSplit, sample: Sample, *, is_significant: bool
    ) -> None:
        self.candidate = candidate
        self.feature = feature = candidate.feature
        self.split = split
        known, slow = candidate.known, sample.slow
        self._is_known_if_slow = known[slow]
        self.marked_share_of_all = split.marked[known].mean()
        self.marked_share_of_slow = split.marked[known & slow].mean()

        predict = median_by_category if feature.is_categorical else median_trace
        predicted_ns = predict(feature.values, sample.durations_ns, sample.typical_ns)

        # This is the mean absolute error on a logarithmic scale, over all the calls.
        errors = np.abs(np.log((sample.durations_ns + _TINY_NS) / (predicted_ns + _TINY_NS)))
        self.error = float(errors[known].mean())
        if feature.is_categorical:
            self.error *= _CATEGORY_PENALTY

        extra_ns = sample.durations_ns[slow] - sample.typical_ns
        predicted_extra_ns = predicted_ns[slow] - sample.typical_ns
        predicted_shares = np.divide(
            predicted_extra_ns, extra_ns, np.zeros(len(extra_ns)), where=extra_ns > 0
        ).clip(0, 1)
        self.mean_predicted_share = predicted_shares[self._is_known_if_slow].mean()

        # For each slow call, this is the share of its extra time that the feature is credited with.
        self.credit: Floats = predicted_shares
        is_enriched = self.marked_share_of_slow >= _LEAST_ENRICHMENT * self.marked_share_of_all
        if is_significant and is_enriched:
            # A value that is slow only now and then predicts nothing, but still says where to
            # look. It gets up to half, and the more the rarer it is.
            least_credit = np.where(split.marked[slow], (1 - self.marked_share_of_all) / 2, 0)
            self.credit = np.maximum(predicted_shares, least_credit)

    def effect(self, beyond: Floats | float = 0) -> float:
        """Its mean credit over the slow calls, less what each has had explained already."""
        return float((self.credit - beyond).clip(0)[self._is_known_if_slow].mean())


# ---- Each feature alone ----


def _screen(candidates: Sequence[Candidate], sample: Sample, alpha: float) -> Iterator[_Fit]:
    """The candidates that have enough effect, and whose link with slowness is not luck."""
    all_calls = np.ones(len(sample.slow), bool)
    # Ten slow calls are too few to show that a common value matters, but a quarter of all can.
    slowest_quarter = sample.durations_ns >= np.quantile(sample.durations_ns, 0.75)
    for candidate in candidates:
        p_value, split = candidate.fisher_test(all_calls, sample.slow)
        is_significant = p_value < alpha
        if not is_significant:
            split = candidate.most_enriched_split(sample.slow)
        fit = _Fit(candidate, split, sample, is_significant=is_significant)
        if fit.effect() >= LEAST_EFFECT:
            if not is_significant:
                p_value, _ = candidate.fisher_test(all_calls, slowest_quarter)
            if p_value < alpha or _is_followed_steadily(fit, sample):
                yield fit


def _is_followed_steadily(fit: _Fit, sample: Sample) -> bool:
    """Whether the feature is a tag that the durations follow throughout.

    A tag that changes seldom has too few runs to be significant, however much it matters.
    """
    feature, marked, durations_ns = fit.feature, fit.split.marked, sample.durations_ns
    if feature.kind != "tag" or np.count_nonzero(marked) < _STEADY_FEWEST_CALLS or marked.all():
        return False
    unmarked_median_ns = np.median(durations_ns[~marked])
    if feature.is_categorical:
        lower_quartile_ns = np.quantile(durations_ns[marked], 0.25)
        return bool(lower_quartile_ns >= _STEADY_CATEGORY_FACTOR * unmarked_median_ns)
    if np.median(durations_ns[marked]) < _STEADY_NUMBER_FACTOR * unmarked_median_ns:
        return False
    is_set = ~np.isnan(feature.values)
    association = correlate(
        Ranked(durations_ns[is_set], buckets=1),
        Ranked(feature.values[is_set], buckets=1),
        with_table=False,
    )
    return abs(association.spearman or 0) >= _STEADY_SPEARMAN


# ---- The features together ----


def _select_forward(
    fits: list[_Fit], sample: Sample, alpha: float
) -> tuple[list[_Fit], list[_Fit]]:
    """Greedy forward selection. Returns the features that were chosen, and those left over.

    Each step takes the feature that adds most, for as long as one adds enough and is significant
    among the calls that no chosen feature marks. Unlike in stepwise regression, no joint model is
    fitted: a slow call is explained as far as the best single feature explains it.
    """
    chosen: list[_Fit] = []
    explained = np.zeros(np.count_nonzero(sample.slow))
    unmarked = np.ones(len(sample.slow), bool)

    def adds_enough(fit: _Fit) -> bool:
        if fit.effect(beyond=explained) >= LEAST_EFFECT:
            p_value, _ = fit.candidate.fisher_test(unmarked, sample.slow)
            return p_value < alpha
        return False

    eligible = fits
    while eligible:
        best = _best_addition(eligible, explained)
        chosen.append(best)
        explained = np.maximum(explained, best.credit)
        unmarked &= ~best.split.marked
        # An integer tag may be here twice, as a number and as a category. Both go.
        identity = (best.feature.kind, best.feature.name)
        fits = [fit for fit in fits if (fit.feature.kind, fit.feature.name) != identity]
        eligible = [fit for fit in fits if adds_enough(fit)]
    return chosen, fits


def _best_addition(fits: list[_Fit], explained: Floats) -> _Fit:
    most = max(fit.effect(beyond=explained) for fit in fits)
    near_equals = [fit for fit in fits if fit.effect(beyond=explained) >= _NEARLY_AS_GOOD * most]
    return min(near_equals, key=lambda fit: (_PREFERENCE[fit.feature.kind], fit.error))


def _most_alike(fit: _Fit, chosen: list[_Fit]) -> _Fit:
    """The chosen feature whose credit overlaps most with this one's."""
    return max(chosen, key=lambda other: np.minimum(other.credit, fit.credit).sum())


# ---- Wording ----


def _as_cause(fit: _Fit, sample: Sample) -> Cause:
    feature = fit.feature
    name = shorten(feature.name, NAME_WIDTH)
    shares = (
        f"{fit.marked_share_of_slow:.0%} of the slow calls, against "
        f"{_percent(fit.marked_share_of_all)} of all"
    )
    if feature.is_categorical:
        median_ns = float(np.median(sample.durations_ns[fit.split.marked]))
        sentences = [
            f"It goes with {name}={shorten(fit.split.words, NAME_WIDTH)}: {shares}.",
            f"Its median is {approx_duration(median_ns)}.",
        ]
    else:
        sentences = [
            f"It goes with {name} {fit.split.words}: {shares}.",
            *_contrast_medians(feature, sample.slow),
        ]
    if fit.mean_predicted_share >= LEAST_EFFECT:
        sentences.append(f"It predicts {fit.mean_predicted_share:.0%} of their extra time.")
    else:
        sentences.append("Most such calls are not slow.")
    return Cause(feature.kind, feature.name, " ".join(sentences), fit.effect(), extra_ns=None)


def _contrast_medians(feature: Feature, slow: Mask) -> Iterator[str]:
    """A numeric feature's median in the slow calls and in the others, if both have one."""
    is_set = ~np.isnan(feature.values)
    of_slow = feature.values[is_set & slow]
    of_others = feature.values[is_set & ~slow]
    if len(of_slow) and len(of_others):
        yield (
            f"Their median is {format_value(np.median(of_slow))}, against "
            f"{format_value(np.median(of_others))}."
        )


def _percent(share: float) -> str:
    """Below 10%, it keeps two significant digits."""
    return f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"
