"""Tests of whether the slow calls gather in a marked set of calls, or at one place."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The family-wise alpha: the probability of blaming anything innocent, over all tests in a family.
FAMILY_ALPHA = 0.01

_NEGLIGIBLE_TERM = 1e-6  # as a share of the sum so far


def bonferroni(family_alpha: float, tests: int) -> float:
    """The Bonferroni correction: the alpha that each of so many tests may use."""
    return family_alpha / max(tests, 1)


def fisher_exact(hits: int, slow: int, marked: int, calls: int) -> float:
    """The p-value of Fisher's exact test, one-sided: the upper tail of the hypergeometric.

    Of `calls`, `slow` are slow, `marked` are marked, and `hits` are both. The result is the
    probability of at least that many hits if the marked calls had been picked at random.

    Two shortcuts depart from the textbook. If the hits are no more than expected, the true value is
    at least a half, and 1 is returned. Otherwise the sum stops once its terms are negligible.
    """
    if hits * calls <= slow * marked:
        return 1.0
    term = math.exp(
        _log_choose(marked, hits)
        + _log_choose(calls - marked, slow - hits)
        - _log_choose(calls, slow)
    )
    total = term
    # Above the expected number of hits, each term is smaller than the one before.
    while hits < min(slow, marked) and term > total * _NEGLIGIBLE_TERM:
        term *= (marked - hits) * (slow - hits) / ((hits + 1) * (calls - marked - slow + hits + 1))
        total += term
        hits += 1
    return min(total, 1.0)


def fisher_exact_by_runs(
    marked: NDArray[np.bool_], slow: NDArray[np.bool_], runs: NDArray[np.intp] | None = None
) -> float:
    """The p-value of `fisher_exact` for calls in time order, with runs collapsed.

    The textbook test assumes independent calls. But a busy moment slows many calls in a row, and
    would incriminate whatever they have in common. So all the slow calls in one run of consecutive
    marked calls count as a single hit. The numbers of marked calls and of all calls are not
    reduced, which errs towards a larger p-value.

    `runs` may give each call the number of its run, if the runs are to be other than those.
    """
    if runs is None:
        runs = number_runs(marked)
    hits = len(np.unique(runs[marked & slow]))
    misses = int(np.count_nonzero(slow & ~marked))
    return fisher_exact(hits, hits + misses, int(np.count_nonzero(marked)), len(marked))


def number_runs(marked: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Gives each marked call a number that it shares with the marked calls next to it."""
    return np.cumsum(marked & ~np.append(False, marked[:-1]))


def binomial_tail(hits: int, trials: int, chance: float) -> float:
    """The probability of at least that many hits, if each trial has that chance of one."""
    if hits <= 0 or chance >= 1:
        return 1.0
    if chance <= 0:
        return 0.0
    log_hit, log_miss = math.log(chance), math.log1p(-chance)
    terms = (
        _log_choose(trials, count) + count * log_hit + (trials - count) * log_miss
        for count in range(hits, trials + 1)
    )
    return min(sum(map(math.exp, terms)), 1.0)


def _log_choose(n: int, k: int) -> float:
    """The logarithm of the binomial coefficient."""
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


class MeanShare(NamedTuple):
    """The mean of so many independent observations, each of which lies between 0 and 1."""

    share: float
    observations: float


def g_test(first: MeanShare, second: MeanShare) -> float:
    """The p-value of the G-test, one-sided, that the first share is the greater.

    The textbook test is for observations that are 0 or 1. Others with the same mean vary less, so
    for those it errs towards a larger p-value.
    """
    if first.share <= second.share:
        return 1.0
    hits = first.share * first.observations + second.share * second.observations
    pooled = hits / (first.observations + second.observations)
    half_g = sum(each.observations * _divergence(each.share, pooled) for each in (first, second))
    return math.erfc(math.sqrt(max(half_g, 0))) / 2


def _divergence(share: float, expected: float) -> float:
    """The Kullback-Leibler divergence between two Bernoulli distributions."""
    outcomes = (share, expected), (1 - share, 1 - expected)
    return sum(seen * math.log(seen / due) for seen, due in outcomes if seen > 0 and due > 0)
