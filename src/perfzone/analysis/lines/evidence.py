"""Decides whether the slow calls' extra time at a place is more than chance would put there.

A machine's noise also makes calls slow. A pause falls on whichever line is running, and a busy core
stretches every line alike. Either way each line keeps, on average, its usual share of a call. So a
place stands out if its share has grown, or if its time has grown by more than noise could stretch
it: in nearly every slow call, or by a great deal in one.
"""

from __future__ import annotations

import numpy as np

from perfzone.analysis.lines.shares import Amounts, Mask, Shares
from perfzone.analysis.stats.significance import FAMILY_ALPHA, MeanShare, bonferroni, g_test
from perfzone.recording.stacks import State

FEWEST_SAMPLES = 5

# A busy machine can stretch work by up to this factor, but hardly stretches a wait.
_MOST_STRETCH_OF_WORK = 4
_MOST_STRETCH_OF_A_WAIT = 1.5
_UNEVEN_STRETCH = 2  # It often stretches one line this much more than the others.
_LEAST_GROWTH_NS = 1e6  # An interrupt or a late timer can add nearly this much to any line.
_NEARLY_ALL_CALLS = 0.8
_MOST_OF_A_CALL = 0.7
_FEWEST_CALLS_UNTESTED = 5

# A line that grows by more than this in a single call has not merely met a pause of the machine.
_LONGEST_PAUSE_NS = 30e6
FEWEST_SAMPLES_OF_ONE_CALL = 8


class Evidence:
    """The samples of the slow calls and the typical ones. The first of `slow` is the tail itself.

    Any others are wider groups of slow calls, which have more samples between them.
    """

    def __init__(
        self,
        states: list[State],
        slow: list[Shares],
        typical: Shares,
        typical_ns: float,
        places: int,
    ) -> None:
        """`places` is how many distinct places could have been blamed."""
        self._slow = [group for group in slow if group.calls]
        self._typical = typical
        self._typical_ns = typical_ns
        self._alpha = bonferroni(FAMILY_ALPHA, places * len(self._slow))
        self._is_preempted = np.array([state.waiting == "cpu" for state in states], bool)
        self._is_running = np.array([state.waiting is None for state in states], bool)

    def stands_out(self, states: Mask, usual_states: Mask) -> bool:
        """The slow calls' share in `states` is set against the typical calls' in `usual_states`.

        The two differ for preemption, which by chance falls on each line as often as that runs.
        """
        groups = [group for group in self._slow if group.samples_in(states) >= FEWEST_SAMPLES]
        return any(
            self._share_has_grown(group, states, usual_states)
            or self._time_has_grown(group, states)
            for group in groups
        )

    def _share_has_grown(self, slow: Shares, states: Mask, usual_states: Mask) -> bool:
        """A busy machine stretches lines unevenly, so a small growth needs more proof."""
        if not self._typical.calls:
            return False
        found, usual = slow.mean_share(states), self._typical.mean_share(usual_states)
        most_share = self._most_times_ns(slow, usual_states).sum() / slow.durations_ns.sum()
        found = found._replace(share=min(found.share, most_share))
        if found.share < _stretched(usual.share, self._most_stretch(slow, states)):
            usual = usual._replace(share=_stretched(usual.share, _UNEVEN_STRETCH))
        return g_test(found, usual) < self._alpha

    def _most_times_ns(self, slow: Shares, usual_states: Mask) -> Amounts:
        """A place's time in each slow call if it had all of the extra time, which is measured.

        Samples can show more, since calls that come in step with the sampler are seen at one line.
        """
        elsewhere_ns = (1 - self._most_usual_share(usual_states)) * self._typical_ns
        return (slow.durations_ns - elsewhere_ns).clip(0)

    def _is_wait(self, slow: Shares, states: Mask) -> bool:
        return slow.samples_in(states & self._is_running) < slow.samples_in(states) / 2

    def _most_stretch(self, slow: Shares, states: Mask) -> float:
        return _MOST_STRETCH_OF_A_WAIT if self._is_wait(slow, states) else _MOST_STRETCH_OF_WORK

    def _time_has_grown(self, slow: Shares, states: Mask) -> bool:
        """This finds a line whose share has no room to grow, or that is slow in very few calls."""
        if (states & self._is_preempted).any():
            return False
        samples = slow.samples_in(states)
        usual_share = self._most_usual_share(states)
        usual_ns = usual_share * self._typical_ns

        times_ns = slow.of_each_call(states) * slow.durations_ns
        times_ns = np.minimum(times_ns, self._most_times_ns(slow, states))
        stretch = self._most_stretch(slow, states)
        growths_ns = np.where(times_ns >= stretch * usual_ns, times_ns - usual_ns, 0) / slow.scale
        if growths_ns.max() >= _LONGEST_PAUSE_NS and samples >= FEWEST_SAMPLES_OF_ONE_CALL:
            return True

        share_grown = float(np.mean(growths_ns >= _LEAST_GROWTH_NS))
        if share_grown < _NEARLY_ALL_CALLS:
            return False
        if self._is_wait(slow, states):
            return True
        if usual_share >= _MOST_OF_A_CALL:  # Pauses would fall here too, so no test could tell.
            return slow.calls >= _FEWEST_CALLS_UNTESTED
        grown = MeanShare(share_grown, slow.observations.sum())
        return g_test(grown, MeanShare(usual_share, self._typical.samples)) < FAMILY_ALPHA

    def _most_usual_share(self, states: Mask) -> float:
        """One more sample allows for a place at which the typical calls were not seen, by chance.

        Calls that are too short to have any sample may have spent all their time there.
        """
        if not self._typical.samples:
            return 1
        return min(float(self._typical.of_each_call(states).mean()) + 1 / self._typical.samples, 1)


def _stretched(share: float, factor: float) -> float:
    """The share that a part of a call has once it alone takes so many times as long."""
    return factor * share / (factor * share + 1 - share)
