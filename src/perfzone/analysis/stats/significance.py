"""How easily an association could have come about by chance."""

import math

import numpy as np
from numpy.typing import NDArray

# The chance of blaming anything that is innocent. It is shared out among all that are tried.
RISK = 0.01


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def chance_of_at_least(hits: int, slow: int, marked: int, calls: int) -> float:
    """That so many of the slow calls are among the marked, if those were picked at random."""
    if hits * calls <= slow * marked:
        return 1.0
    term = math.exp(
        _log_choose(marked, hits)
        + _log_choose(calls - marked, slow - hits)
        - _log_choose(calls, slow)
    )
    total = term
    while hits < min(slow, marked) and term > total * 1e-6:  # the terms fall from here on
        term *= (marked - hits) * (slow - hits) / ((hits + 1) * (calls - marked - slow + hits + 1))
        total, hits = total + term, hits + 1
    return min(total, 1.0)


def chance_in_runs(marked: NDArray[np.bool_], slow: NDArray[np.bool_]) -> float:
    """As above, for calls in their order.

    A busy moment slows many calls in a row, and would incriminate whatever they have in common. So
    a run of marked calls is one piece of evidence, however many of them are slow.
    """
    starts = marked & ~np.append(False, marked[:-1])
    hits = len(np.unique(np.cumsum(starts)[marked & slow]))
    misses = int(np.count_nonzero(slow & ~marked))
    return chance_of_at_least(hits, hits + misses, int(np.count_nonzero(marked)), len(marked))
