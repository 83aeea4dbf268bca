"""Tools for telling whether a distribution has two modes."""

import numpy as np
from numpy.typing import NDArray


def otsu_split(ordered: NDArray[np.float64]) -> int:
    """Otsu's threshold for sorted values, given as the number of values below it.

    It is the cut with the greatest variance between the two classes. Otsu works on a histogram,
    whereas this tries a cut after every value. There is a best cut even with only one mode.
    """
    count = len(ordered)
    sizes = np.arange(1, count)
    sums = np.cumsum(ordered)
    lower_means = sums[sizes - 1] / sizes
    upper_means = (sums[-1] - sums[sizes - 1]) / (count - sizes)
    variance_between = sizes * (count - sizes) * (upper_means - lower_means) ** 2
    return int(sizes[np.argmax(variance_between)])


def counts_between(ordered: NDArray[np.float64], low: float, high: float, steps: int) -> list[int]:
    """A box-kernel density estimate of sorted values, as counts, from `low` to `high` inclusive.

    Each of the `steps + 1` evenly spaced points counts the values within one step of it.
    """
    step = (high - low) / steps
    counts = []
    for point in np.linspace(low, high, steps + 1):
        start, end = np.searchsorted(ordered, [point - step, point + step])
        counts.append(int(end - start))
    return counts
