"""Divides the time of a group of calls among the states that their samples saw.

A call's duration is measured, and only its division is estimated. A call with no sample says
nothing of where its time went, so the sampled calls stand for it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.stats.significance import MeanShare
from perfzone.recording.sampled_spans import SampledSpans

Amounts = NDArray[np.float64]
Mask = NDArray[np.bool_]

# A call is worth no more than this many independent observations, however many samples it has.
_MOST_OBSERVATIONS_OF_A_CALL = 4


class Shares:
    """The sampled calls of one group, each with its share of time in each state.

    An argument `states` has a flag for each of the states of the SampledSpans.
    """

    def __init__(
        self, sampled: SampledSpans, durations_ns: Amounts, in_group: Mask, usable: Mask
    ) -> None:
        """Only the samples of the `usable` states are taken."""
        is_taken = (in_group & sampled.is_watched)[sampled.span] & usable[sampled.state]
        is_taken &= sampled.weight_ns > 0
        self._state_count = len(sampled.states)

        # The pieces of one call in one state are added up into one entry.
        keys = sampled.span[is_taken].astype(np.int64) * self._state_count + sampled.state[is_taken]
        distinct_keys, entry = np.unique(keys, return_inverse=True)
        weights_ns = np.bincount(entry, sampled.weight_ns[is_taken], len(distinct_keys))
        self._counts = np.bincount(entry, sampled.count[is_taken], len(distinct_keys))
        entry_spans, self._state = np.divmod(distinct_keys, max(self._state_count, 1))
        spans, self._call = np.unique(entry_spans, return_inverse=True)

        self.calls = len(spans)
        self.durations_ns: Amounts = durations_ns[spans]
        # This turns a measured time into the unit of the durations, which may be for each item.
        self.scale = self.durations_ns.sum() / max(sampled.durations_ns[spans].sum(), 1)
        self.samples = int(self._counts.sum())
        self._shares = weights_ns / self._by_call(weights_ns)[self._call]
        # A pause of the whole machine puts all of a call's samples in one state, and is one
        # observation. The inverse Simpson index counts the states that the call was really seen in.
        states_seen = 1 / self._by_call(self._shares**2)
        self.observations: Amounts = np.minimum(states_seen, _MOST_OBSERVATIONS_OF_A_CALL)

    def _by_call(self, values: NDArray[Any]) -> Amounts:
        return np.bincount(self._call, values, self.calls).astype(float)

    def of_each_call(self, states: Mask) -> Amounts:
        """The share of each sampled call that was spent in those states."""
        return self._by_call(self._shares * states[self._state])

    def mean_share(self, states: Mask) -> MeanShare:
        share = np.average(self.of_each_call(states), weights=self.observations)
        return MeanShare(float(share), float(self.observations.sum()))

    def samples_in(self, states: Mask) -> int:
        return int(self._counts[states[self._state]].sum())

    def by_state(self, scales: Amounts) -> Amounts:
        """For each state, the mean over the calls of its share times that call's scale."""
        totals = np.bincount(self._state, self._shares * scales[self._call], self._state_count)
        return totals / max(self.calls, 1)

    def time_by_state(self, mean_ns: float) -> Amounts:
        """The time in each state of a call of that length. This is a ratio estimate."""
        times_ns = self.by_state(self.durations_ns)
        return times_ns * (mean_ns / times_ns.sum()) if times_ns.any() else times_ns
