"""Measures how much of the gap between slow and typical calls lies in one account of their time."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.explain.accounts import Amounts, Path
from perfzone.analysis.explain.model import Kind

TIMES_AS_OFTEN = 1.3  # A smaller rise in a child's number of calls is not mentioned.
SLOWS_A_CALL = 0.1  # A suspect slows a call if it has this share of the call's extra time.
_LEAST_SHARE_FOUND = 2 / 3  # of the slow calls' extra time


class Words(NamedTuple):
    """The pieces of which the sentences on a part of the time are made."""

    deed: str  # It follows "Slow calls".
    place: str  # It follows "So much of the extra time is".
    more: str = ""  # whole sentences, which follow that
    zones: tuple[str, ...] = ()  # that any of them names


@dataclass(frozen=True)
class Suspect:
    """A way of spending time that may be why the slow calls were slow."""

    kind: Kind
    name: str
    amounts_ns: Amounts
    describe: Callable[[], Words]  # It is called only for a cause.
    path: Path = ()  # of a child


class Gap:
    """A sample of slow calls, set against a sample of typical ones.

    Every array has an entry for each sampled call: the slow ones first, and then the typical ones.
    """

    def __init__(
        self,
        durations_ns: Amounts,
        scales: Amounts,
        slow_weights: Amounts,
        found: NDArray[np.bool_],
    ) -> None:
        """`scales` turn a call's times into those being explained, which may be for each item.

        `slow_weights` says how many calls each slow one stands for. Calls that were not `found` in
        the second reading are left out.
        """
        is_slow = np.arange(len(durations_ns)) < len(slow_weights)
        self.durations_ns = durations_ns
        self.slow = is_slow & found
        self.typical = ~is_slow & found
        self._scales = scales
        self._all_weights = slow_weights
        self._weights = slow_weights[self.slow[is_slow]]

    def exists(self) -> bool:
        """Whether calls of both kinds were found, and the slow ones are the slower.

        Those that were not found may have been slow for another reason, so they must matter little.
        """
        if not (self.slow.any() and self.typical.any() and self.extra(self.durations_ns) > 0):
            return False
        scaled_ns = self.durations_ns * self._scales
        extras_ns = scaled_ns[: len(self._all_weights)] - scaled_ns[self.typical].mean()
        found_ns = self.extra(self.durations_ns) * self._weights.sum()
        return bool(found_ns >= _LEAST_SHARE_FOUND * (extras_ns @ self._all_weights))

    def zeros(self) -> Amounts:
        return np.zeros(len(self.durations_ns))

    def means(self, amounts: Amounts) -> tuple[float, float]:
        """The mean amount in a slow call and in a typical one."""
        return self._mean_of_slow(amounts[self.slow]), float(amounts[self.typical].mean())

    def scaled_means(self, amounts: Amounts) -> tuple[float, float]:
        """As `means`, but for each item if that is what is being explained."""
        return self.means(amounts * self._scales)

    def extra(self, amounts: Amounts) -> float:
        """How much more of this the mean slow call has than the mean typical one."""
        slow, typical = self.scaled_means(amounts)
        return slow - typical

    def excess(self, amounts: Amounts) -> Amounts:
        """How much more each slow call has than the mean typical one, if any. The rest have 0."""
        excess: Amounts = (amounts - amounts[self.typical].mean()).clip(0) * self.slow
        return excess

    def effect(self, amounts: Amounts) -> float:
        """The mean share of a slow call's own extra time that is in this account.

        One freak call can decide `extra`, but not this.
        """
        return self._mean_of_slow(self._shares_of_extra(amounts))

    def share_of_calls_slowed(
        self, amounts: Amounts, least_share: float, least_ns: float = 0
    ) -> float:
        """The share of the slow calls with at least so much of their extra time in this."""
        has_share = self._shares_of_extra(amounts) >= least_share
        return self._mean_of_slow(has_share & (self._extra_of_each_slow(amounts) >= least_ns))

    def slowed_by(self, amounts: Amounts) -> NDArray[np.intp]:
        """The indices of the slow calls that this account slowed, or else slowed most."""
        shares = self._shares_of_extra(amounts)
        return np.flatnonzero(self.slow)[shares >= min(SLOWS_A_CALL, shares.max() / 4)]

    def share_slowed_by(self, amounts: Amounts) -> float:
        """The share of the slow calls that those are."""
        return self._mean_of_slow(np.isin(np.flatnonzero(self.slow), self.slowed_by(amounts)))

    def usual_counts(self, counts: Amounts, amounts: Amounts) -> tuple[float, float]:
        """The median count in the slow calls that this account slowed, and in the typical ones."""
        slow, typical = counts[self.slowed_by(amounts)], counts[self.typical]
        return float(statistics.median_high(slow)), float(statistics.median_high(typical))

    def _mean_of_slow(self, values: Amounts | NDArray[np.bool_]) -> float:
        return float(np.average(values, weights=self._weights))

    def _shares_of_extra(self, amounts: Amounts) -> Amounts:
        part = self._extra_of_each_slow(amounts)
        whole = self._extra_of_each_slow(self.durations_ns)
        shares: Amounts = np.divide(part, whole, np.zeros(len(part)), where=whole > 0)
        return shares.clip(0, 1)

    def _extra_of_each_slow(self, amounts: Amounts) -> Amounts:
        scaled = amounts * self._scales
        extras: Amounts = scaled[self.slow] - scaled[self.typical].mean()
        return extras
