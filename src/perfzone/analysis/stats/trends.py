"""Change over time in a sequence of numbers: a change point, a dense run, and a trend."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def cusum_change_point(is_high: NDArray[np.bool_], weights: NDArray[Any] | None = None) -> int:
    """The CUSUM estimate of where a sequence stops being high: the length of its high start.

    The cumulative sum goes up by one for a high value and down by one for any other, and the
    estimate is where it first peaks. The result is 0 if the sum is never positive, or if it peaks
    only at the end, so that no change was seen. Unlike Page's CUSUM chart, the sum is never reset
    and has no control limit: this locates a change, and does not test its significance.
    With `weights`, each step is of that size.
    """
    if not len(is_high):
        return 0
    sums = np.cumsum(np.where(is_high, 1, -1) * (1 if weights is None else weights))
    length = int(sums.argmax()) + 1
    if sums[length - 1] <= 0 or length == len(sums):
        return 0
    return length


def densest_run(is_high: NDArray[np.bool_], least_density: float) -> tuple[int, int]:
    """The start and end of the run whose high values most exceed `least_density` of its length.

    This is the maximum subarray problem, solved with cumulative sums. The run is empty if no value
    is high.
    """
    sums = np.append(0, np.cumsum(is_high - least_density))
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    return int(sums[: end + 1].argmin()), end


def kendall_tau(values: NDArray[Any]) -> float:
    """Kendall's tau of the values against their order: 1 if they always rise, -1 if they fall.

    This is tau-a, in which a tied pair counts as 0. It takes quadratic time and memory.
    """
    signs = np.sign(values[None, :] - values[:, None])
    return float(signs[np.triu_indices(len(values), 1)].mean())
