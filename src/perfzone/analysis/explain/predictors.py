"""Chooses the features that go with the slow calls: a tag, a process, a CPU or a counter.

A feature has to pass three tests. The slow calls must gather significantly in some of its values,
given all that was tried. It must be able to account for their extra time. And it must do so beyond
what better features already do; so a counter that only grows with the input's size is not credited.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from perfzone.analysis.explain.associations import as_causes, cause_name
from perfzone.analysis.explain.features import Feature
from perfzone.analysis.explain.fit import Fit, Sample
from perfzone.analysis.explain.model import LEAST_EFFECT, Cause, Kind
from perfzone.analysis.explain.partners import Partner, find_partners, may_be_partner
from perfzone.analysis.explain.resources import Contrast
from perfzone.analysis.explain.splits import Candidate
from perfzone.analysis.explain.usage import RESOURCES
from perfzone.analysis.stats.correlation import correlate
from perfzone.analysis.stats.ranked import Ranked
from perfzone.analysis.stats.regression import Floats
from perfzone.analysis.stats.significance import FAMILY_ALPHA, bonferroni

# Features with this share of the best one's effect are its near equals. Among those the kind
# decides, lowest number first, and then the fit.
_NEARLY_AS_GOOD = 0.8
_PREFERENCE = {"tag": 0, "process": 1, "cpu": 2, "counter": 3}

# These are for a tag that changes seldom, and for a process. They are so strong that they can be
# believed without independent calls.
_STEADY_FEWEST_CALLS = 10
_STEADY_CATEGORY_FACTORS = {"tag": 3, "process": 1.5}
_STEADY_NUMBER_FACTOR = 1.5
_STEADY_SPEARMAN = 0.8


@dataclass(frozen=True)
class Predictors:
    causes: tuple[Cause, ...]
    # These name the features that go with the slow calls only as far as a cause does. The key is
    # that cause's kind and name.
    redundant: dict[tuple[Kind, str], list[str]]
    amounts: dict[tuple[Kind, str], str]  # a sentence on the resource among those, if there is one


def find_predictors(features: Sequence[Feature], sample: Sample) -> Predictors:
    candidates = []
    for feature in features:
        candidate = Candidate(feature, sample.slow)
        if candidate.splits and (candidate.known & sample.slow).any():
            candidates.append(candidate)
    # Each candidate is tested on the slow calls, the nearly slow ones, and the slowest quarter.
    alpha = bonferroni(FAMILY_ALPHA, tests=3 * len(candidates))
    fits = list(_screen(candidates, sample, alpha))
    chosen, left_over = _select_forward(fits, candidates, sample, alpha)
    causes = [cause for fit in chosen for cause in as_causes(fit, chosen[fit], sample)]
    names, amounts = {}, {}
    for key, redundant in _redundant(left_over, list(chosen), sample).items():
        names[key] = list(dict.fromkeys(fit.feature.name for fit in redundant))
        for fit in redundant:
            if fit.feature.usage:
                amounts[key] = Contrast(fit, fit.feature.usage, sample).summary()
    return Predictors(tuple(causes), names, amounts)


# ---- Each feature alone ----


def _screen(candidates: Sequence[Candidate], sample: Sample, alpha: float) -> Iterator[Fit]:
    """The candidates that have enough effect, and whose link with slowness is not luck."""
    all_calls = np.ones(len(sample.slow), bool)
    # Ten slow calls are too few to show that a common value matters, but a quarter of all can.
    slowest_quarter = sample.durations_ns >= sample.quantile_ns(0.75, all_calls)
    for candidate in candidates:
        gathered, split = None, candidate.most_enriched_split(sample.slow)
        for slow in (sample.slow, sample.nearly_slow):
            p_value, best_split = candidate.fisher_test(all_calls, slow)
            if p_value < alpha:
                gathered, split = slow, best_split
                break
        fit = Fit(candidate, split, sample, gathered)
        if fit.effect() < LEAST_EFFECT or not _marks_slower_calls(fit, sample):
            continue
        if (
            gathered is not None
            or candidate.fisher_test(all_calls, slowest_quarter)[0] < alpha
            or _is_followed_steadily(fit, sample)
        ):
            yield fit


def _marks_slower_calls(fit: Fit, sample: Sample) -> bool:
    """Whether the value that would be named earned the credit, rather than one of the others."""
    credit = fit.credit[fit.split.marked[sample.slow]]
    return bool(len(credit) and credit.mean() >= max(LEAST_EFFECT, fit.effect() / 2))


def _is_followed_steadily(fit: Fit, sample: Sample) -> bool:
    """Whether the feature is a tag or a process that the durations follow throughout.

    One that changes seldom has too few runs to be significant, however much it matters.
    """
    feature, marked, durations_ns = fit.feature, fit.split.marked, sample.durations_ns
    if feature.kind not in _STEADY_CATEGORY_FACTORS:
        return False
    if np.count_nonzero(marked) < _STEADY_FEWEST_CALLS or marked.all():
        return False
    unmarked_median_ns = sample.median(durations_ns, ~marked)
    if feature.is_categorical:
        lower_quartile_ns = sample.quantile_ns(0.25, marked)
        return lower_quartile_ns >= _STEADY_CATEGORY_FACTORS[feature.kind] * unmarked_median_ns
    if sample.median(durations_ns, marked) < _STEADY_NUMBER_FACTOR * unmarked_median_ns:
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
    fits: list[Fit], candidates: Sequence[Candidate], sample: Sample, alpha: float
) -> tuple[dict[Fit, list[Partner]], list[Fit]]:
    """Greedy forward selection. Returns the chosen features with their partners, and the rest.

    Each step takes the feature that adds most, for as long as one adds enough and is significant
    among the calls that no chosen feature marks. Unlike in stepwise regression, no joint model is
    fitted: a slow call is explained as far as the best single feature and its partners explain it.
    """
    chosen: dict[Fit, list[Partner]] = {}
    explained = np.zeros(np.count_nonzero(sample.slow))
    unmarked = np.ones(len(sample.slow), bool)
    used: set[tuple[str, str]] = set()  # An integer tag may be here as a number and as a category.

    def adds_enough(fit: Fit) -> bool:
        if fit.effect(beyond=explained) >= LEAST_EFFECT:
            p_value, _ = fit.candidate.fisher_test(unmarked, sample.slow)
            return p_value < alpha
        return False

    eligible = fits
    while eligible:
        best = _best_addition(eligible, explained)
        unused = [each for each in candidates if each.feature.identity not in used]
        chosen[best] = partners = find_partners(best, unused, sample, alpha)
        shares = [partner.predicted_shares for partner in partners]
        explained = np.max([explained, best.credit, *shares], axis=0)
        unmarked &= ~best.split.marked
        used |= {best.feature.identity, *(partner.feature.identity for partner in partners)}
        fits = [fit for fit in fits if fit.feature.identity not in used]
        eligible = [fit for fit in fits if adds_enough(fit)]
    return chosen, fits


def _preference(fit: Fit) -> tuple[int, int]:
    """Among counters the resources come first, as the others are often their symptoms."""
    event = fit.feature.event
    depth = RESOURCES.index(event) if event in RESOURCES else len(RESOURCES)
    return _PREFERENCE[fit.feature.kind], depth


def _best_addition(fits: list[Fit], explained: Floats) -> Fit:
    most = max(fit.effect(beyond=explained) for fit in fits)
    near_equals = [fit for fit in fits if fit.effect(beyond=explained) >= _NEARLY_AS_GOOD * most]
    best = min(near_equals, key=lambda fit: (_preference(fit), fit.error))
    # Noise in a few slow calls can favour a feature that only goes with the true one. So between
    # those that explain much the same slow calls, the fit over all the calls decides.
    alike = [
        fit
        for fit in fits
        if _preference(fit) == _preference(best)
        and np.minimum(fit.credit, best.credit).sum() >= best.credit.sum() / 2
    ]
    return min(alike, key=lambda fit: fit.error)


def _redundant(
    left_over: list[Fit], chosen: list[Fit], sample: Sample
) -> dict[tuple[Kind, str], list[Fit]]:
    """The features to which a chosen one leaves nothing to add.

    A feature that only had too few calls to prove itself is not dismissed.
    """
    redundant: dict[Fit, list[Fit]] = {}
    for fit in left_over:
        alike = max(chosen, key=lambda other: np.minimum(other.credit, fit.credit).sum())
        adds_alone = fit.effect(beyond=alike.credit) >= LEAST_EFFECT
        if not adds_alone and not may_be_partner(alike, fit.candidate, sample):
            redundant.setdefault(alike, []).append(fit)
    return {
        (alike.feature.kind, cause_name(alike.feature, alike.split)): _worth_naming(alike, fits)
        for alike, fits in redundant.items()
    }


def _worth_naming(chosen: Fit, redundant: list[Fit]) -> list[Fit]:
    """Many counters move with an allocation or a read, so the deepest resource speaks for all."""
    resources = [fit for fit in (chosen, *redundant) if fit.feature.usage]
    if not resources:
        return redundant
    deepest = chosen if chosen.feature.usage else min(resources, key=_preference)
    return [fit for fit in redundant if fit is deepest or fit.feature.kind != "counter"]
