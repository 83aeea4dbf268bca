"""The rule by which calls are sampled, as native/replay/sampling.h gives and explains it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Rule(NamedTuple):
    """A call is in the sample if its draw is at most its chance."""

    rate: float  # the chance of the quickest call
    threshold_ns: float  # a call this long is always in

    def chances(self, durations_ns: NDArray[Any]) -> NDArray[np.float64]:
        chances: NDArray[np.float64] = np.clip(durations_ns / self.threshold_ns, self.rate, 1.0)
        return chances


def draws(call_ids: NDArray[Any], starts_ns: NDArray[Any]) -> NDArray[np.float64]:
    """For each call, a number in (0, 1]. The ids and times are as its own file has them."""
    bits = call_ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + starts_ns.astype(np.uint64)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    top_bits: NDArray[np.float64] = (bits >> np.uint64(11)).astype(np.float64)
    return (top_bits + 1) * 2.0**-53
