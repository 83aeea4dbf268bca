"""Confidence intervals for a figure of calls that are not independent.

Calls that come close together, or from one process, share their luck. So the variance is taken from
how whole *clusters* of calls differ, as in survey sampling. There may be several ways to cluster
the calls, and the one that gives the largest variance is believed.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.stats.intervals import Shift
from perfzone.analysis.stats.regression import Floats

# The calls are cut into so many blocks of time, which gives the degrees of freedom.
BLOCKS = 10

Clusters = NDArray[np.intp]  # for each call, the number of its cluster


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def student_t(confidence: float, degrees: int) -> float:
    """The two-sided critical value, by an approximation that is within 2% from 4 degrees on."""
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    return math.sqrt(degrees * math.expm1(z * z * (degrees - 1.5) / (degrees - 1) ** 2))


def quantile(values: Floats, share: float) -> float:
    """By the nearest rank, as in a report."""
    return float(np.quantile(values, share, method="inverted_cdf"))


def quantile_interval(
    values: Floats, share: float, clusterings: Sequence[Clusters], confidence: float
) -> Estimate:
    """Woodruff's interval: that for the share of calls below the quantile, read back as values.

    The share's interval is made on the logit scale, so it keeps within 0 and 1.
    """
    value = quantile(values, share)
    spread = share * (1 - share)
    variance = max(_variance_of_mean(values <= value, clusterings), spread / len(values))
    # At worst each block is one observation. Two processes that differ are not yet a worse case.
    variance = min(variance, spread / (BLOCKS - 1))
    factor = math.exp(student_t(confidence, BLOCKS - 1) * math.sqrt(variance) / spread)
    low, high = (odds / (1 - share + odds) for odds in (share / factor, share * factor))
    return Estimate(value, quantile(values, low), quantile(values, high))


def mean_interval(
    values: Floats, clusterings: Sequence[Clusters], confidence: float, spread: float | None = None
) -> Estimate:
    """For a positive mean. The interval is symmetric in its logarithm.

    `spread` is the variance of single values, if that is known better than from these.
    """
    if spread is None:
        spread = float(values.var())
    mean = float(values.mean())
    variance = max(_variance_of_mean(values, clusterings), spread / len(values))
    factor = math.exp(student_t(confidence, BLOCKS - 1) * math.sqrt(variance) / mean)
    return Estimate(mean, mean / factor, mean * factor)


def _variance_of_mean(values: Floats | NDArray[np.bool_], clusterings: Sequence[Clusters]) -> float:
    """The largest of the cluster-robust estimates."""
    residuals = values - values.mean()
    variances = [0.0]
    for clusters in clusterings:
        count = np.count_nonzero(np.bincount(clusters))
        if count > 1:
            totals = np.bincount(clusters, residuals)
            variances.append(float(totals @ totals * count / (count - 1)) / len(values) ** 2)
    return max(variances)


def log_ratio(base: Estimate, head: Estimate) -> Shift:
    """Joins two independent intervals by the method of variance estimates recovery (MOVER)."""
    (base_value, base_low, base_high), (value, low, high) = np.log([base, head]).tolist()
    shift = value - base_value
    below = math.hypot(value - low, base_high - base_value)
    above = math.hypot(high - value, base_value - base_low)
    return Shift(shift, (shift - below, shift + above))


def paired_log_ratio(
    base: Floats, head: Floats, clusterings: Sequence[Clusters], confidence: float
) -> Shift:
    """The ratio of two positive means of values that come in pairs, by the delta method."""
    residuals = head / head.mean() - base / base.mean()
    variance = max(_variance_of_mean(residuals, clusterings), float(residuals.var()) / len(base))
    margin = student_t(confidence, BLOCKS - 1) * math.sqrt(variance)
    shift = math.log(head.mean() / base.mean())
    return Shift(shift, (shift - margin, shift + margin))


def difference_of_means(base: Sequence[float], head: Sequence[float], confidence: float) -> Shift:
    """Student's interval, for independent runs that are too few for a rank test."""
    degrees = len(base) + len(head) - 2
    variance = (np.var(base) * len(base) + np.var(head) * len(head)) / degrees
    margin = student_t(confidence, degrees) * math.sqrt(variance * (1 / len(base) + 1 / len(head)))
    shift = float(np.mean(head) - np.mean(base))
    return Shift(shift, (shift - margin, shift + margin))
