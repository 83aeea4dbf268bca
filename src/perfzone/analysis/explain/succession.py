"""Calls in the order in which they came, for the patterns that depend on that order."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.stats import weighted
from perfzone.analysis.stats.subsamples import Indices


class Succession(NamedTuple):
    """The calls of one thread, or a sample of them."""

    durations: NDArray[Any]
    places: Indices  # how many calls came before each
    weights: weighted.Weights
    has_true_places: bool = True  # Otherwise they are only estimated from the weights.

    @staticmethod
    def of(
        durations: NDArray[Any], weights: weighted.Weights, places: Indices | None
    ) -> Succession:
        """Without `places`, the calls must be in order."""
        if places is not None:
            return Succession(durations, places, weights).part(np.argsort(places))
        if weights is None:
            return Succession(durations, np.arange(len(durations)), None)
        return Succession(durations, np.cumsum(weights) - weights, weights, has_true_places=False)

    @property
    def calls(self) -> int:
        return len(self.durations) if self.weights is None else int(self.weights.sum())

    def part(self, at: NDArray[Any]) -> Succession:
        weights = weighted.among(self.weights, at)
        return Succession(self.durations[at], self.places[at], weights, self.has_true_places)

    def from_place(self, place: int) -> Succession:
        return self.part(self.places >= place)

    def sample(self, size: int) -> NDArray[Any]:
        """An even sample of the durations, in order."""
        return self.durations[weighted.sample(len(self.durations), self.weights, size)]

    def median(self) -> float:
        return weighted.median(self.durations, self.weights)
