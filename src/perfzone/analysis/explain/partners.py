"""Finds the tags that act together with another, as when only large exports are slow.

Among the calls that one feature marks, a partner tells those that are slower than that feature
predicts from the rest. A feature that merely goes with the first one does not.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from perfzone.analysis.explain.features import Feature
from perfzone.analysis.explain.fit import TINY_NS, Fit, Sample
from perfzone.analysis.explain.splits import Candidate, FeatureSplit, Mask
from perfzone.analysis.stats.regression import SMALLEST_GROUP, Floats

_KINDS = ("tag", "process")  # A counter or a CPU is a cost of its own, rather than a condition.
_LEAST_FACTOR = 1.3  # between the calls that a partner marks and the rest of the first feature's
_LEAST_SHARE_OF_SLOW = 0.4  # of those that the first feature marks
_LOOSE_SHARE = 1 / 8  # of all calls


@dataclass(frozen=True)
class Partner:
    feature: Feature
    split: FeatureSplit
    first_split: FeatureSplit  # the first feature's, within which it was found
    together: Mask  # the calls that both mark, as do any earlier partners
    predicted_shares: Floats  # of each slow call's extra time, by them all
    p_value: float


def find_partners(
    first: Fit, candidates: Sequence[Candidate], sample: Sample, alpha: float
) -> list[Partner]:
    """Each partner narrows the calls further, for as long as one does so significantly."""
    partners: list[Partner] = []
    for split in _splits_to_search(first):
        within, used = split.marked, {first.feature.identity}
        while True:
            unused = [each for each in candidates if each.feature.identity not in used]
            possible = _possible_partners(first, split, within, unused, sample)
            best = min(possible, key=lambda partner: partner.p_value, default=None)
            if best is None or best.p_value >= alpha:
                break
            partners.append(best)
            within = best.together
            used.add(best.feature.identity)
        if partners:
            break
    return partners


def may_be_partner(first: Fit, candidate: Candidate, sample: Sample) -> bool:
    """Whether it makes enough difference among the first feature's calls, by luck or not."""
    return any(
        any(_possible_partners(first, split, split.marked, [candidate], sample))
        for split in _splits_to_search(first)
    )


def _splits_to_search(first: Fit) -> Iterator[FeatureSplit]:
    """A threshold may mark too few calls to tell anything among them, so a looser one follows."""
    if first.feature.kind not in _KINDS:
        return
    yield first.split
    marked = first.split.marked
    looser = [
        split
        for split in first.candidate.splits
        if marked.mean() < _LOOSE_SHARE <= split.marked.mean() and split.marked[marked].all()
    ]
    if looser:
        yield min(looser, key=lambda split: split.marked.mean())


def _possible_partners(
    first: Fit,
    first_split: FeatureSplit,
    within: Mask,
    candidates: Sequence[Candidate],
    sample: Sample,
) -> Iterator[Partner]:
    """Each is tested on the calls that are furthest above what the first feature predicts."""
    slow_within = sample.slow & within
    if not slow_within.any():
        return
    residuals = sample.unpreempted_ns / (first.predicted_ns + TINY_NS)
    high_calls = np.count_nonzero((sample.slow | sample.nearly_slow) & within)
    is_high = within & (residuals >= np.sort(residuals[within])[-high_calls])

    for candidate in candidates:
        if candidate.feature.kind not in _KINDS:
            continue
        results = [candidate.fisher_test(within, is_high)]
        if candidate.feature.is_categorical:
            results += candidate.fisher_test_of_several_levels(within, is_high)
        p_value, split = min(results, key=lambda result: result[0])
        together, apart = within & split.marked, within & ~split.marked
        if min(np.count_nonzero(together), np.count_nonzero(apart)) < SMALLEST_GROUP:
            continue
        least_mean = _LEAST_FACTOR * sample.mean(residuals, apart)
        is_slower = sample.mean(residuals, together) >= least_mean
        if is_slower and split.marked[slow_within].mean() >= _LEAST_SHARE_OF_SLOW:
            predicted_ns = first.predicted_ns * sample.median(residuals, together)
            shares = sample.shares_of_extra((predicted_ns - sample.typical_ns) * together)
            p_value *= len(results)
            yield Partner(candidate.feature, split, first_split, together, shares, p_value)
