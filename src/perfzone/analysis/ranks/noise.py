"""Estimates by how much a rank's total in a zone could exceed the others' through chance alone.

Calls are compared with the same calls on the other ranks, so steps that are longer on every rank
add nothing. A rank that is truly late, always or just once, must not have that taken for noise. So
the estimate is the larger of two that it does not affect: the usual spread of the differences, and
the size of those in which the suspect is *ahead*, which also sees the others' rare stalls.
"""

import math
import statistics
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.paces import SampledCalls

_FALSE_ALARM_RATE = 0.01
# Durations are skewed, and an estimate from few calls is often too low. So a deviation is
# multiplied by _ALLOWANCE * (1 + _FEW_CALLS / calls), as found by simulating equal ranks.
_ALLOWANCE = 1.25
_FEW_CALLS = 3
_DEVIATIONS_PER_MAD = 1.4826  # of a normal distribution
_MAX_PEERS = 32  # More would not improve the estimate.

# A few calls say little about their own noise. So a call is taken to vary by at least this fraction
# of its duration, up to about the time for which a scheduler keeps a thread waiting.
_LEAST_VARIATION = 0.1
_TIME_SLICE_NS = 5_000_000


def variance_of_total(
    suspect: SampledCalls, peers: Sequence[SampledCalls], calls: int, is_wait: bool
) -> float:
    """The variance of a rank's total over so many calls, in ns². In a wait, longer means ahead."""
    own = suspect.unpack()
    if not len(own):
        return 0
    least_ns = min(_LEAST_VARIATION * _median_ns(own), _TIME_SLICE_NS)
    others = [peer.unpack() for peer in peers[:_MAX_PEERS] if peer.packed]
    ahead = statistics.fmean([_squares_ahead(own, each, calls, is_wait) for each in others] or [0])
    usual = calls * statistics.fmean([_usual_variance(own, each) for each in others] or [0])
    allowance = _ALLOWANCE * (1 + _FEW_CALLS / calls)
    return max(allowance**2 * max(ahead, usual), calls * least_ns**2)


def margin_ns(variance: float, ranks: int) -> float:
    """How far the last of so many equal ranks is seldom behind the mean of the others."""
    deviations = -statistics.NormalDist().inv_cdf(_FALSE_ALARM_RATE / ranks)
    return deviations * math.sqrt(variance * ranks / (ranks - 1))


def _usual_variance(own: NDArray[np.void], other: NDArray[np.void]) -> float:
    """The variance of one call, from the median absolute deviation of two ranks' differences."""
    own, other = (calls[calls["is_systematic"] != 0] for calls in (own, other))
    _, in_own, in_other = np.intersect1d(own["ordinal"], other["ordinal"], return_indices=True)
    differences_ns = own["duration_ns"][in_own] - other["duration_ns"][in_other]
    if not len(differences_ns):
        return 0
    deviation_ns = np.median(np.abs(differences_ns - np.median(differences_ns)))
    return float(_DEVIATIONS_PER_MAD * deviation_ns) ** 2 / 2


def _squares_ahead(
    own: NDArray[np.void], other: NDArray[np.void], calls: int, is_wait: bool
) -> float:
    """Estimates, over all the calls, the sum of the squares of the suspect's leads.

    A difference between two ranks has twice the variance of one, and half of that is on each side.
    """
    longer, shorter = (own, other) if is_wait else (other, own)
    # A call that only one rank has sampled is compared with the other's usual call.
    shorter_ns = dict(
        zip(shorter["ordinal"].tolist(), shorter["duration_ns"].tolist(), strict=True)
    )
    usual_ns = _median_ns(shorter)
    matching_ns = np.array([shorter_ns.get(each, usual_ns) for each in longer["ordinal"].tolist()])
    squares = (longer["duration_ns"] - matching_ns).clip(0).astype(float) ** 2

    # A systematic call stands for those around it, and an extreme one only for itself.
    is_systematic = longer["is_systematic"] != 0
    calls_each = max(calls - np.sum(~is_systematic), 1) / max(np.sum(is_systematic), 1)
    return float(calls_each * squares[is_systematic].sum() + squares[~is_systematic].sum())


def _median_ns(calls: NDArray[np.void]) -> float:
    systematic = calls[calls["is_systematic"] != 0]
    return float(np.median((systematic if len(systematic) else calls)["duration_ns"]))
