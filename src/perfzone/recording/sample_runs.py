"""Finds the runs of samples that overlap some spans of time, and cuts them to fit."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.void]  # each a struct pz_sample_record, which is a run of like samples
_Indices = NDArray[np.intp]


class Pieces(NamedTuple):
    """Runs of samples, each of which lies within one span."""

    span: _Indices
    samples: Samples

    def select(self, which: NDArray[Any]) -> Pieces:
        return Pieces(self.span[which], self.samples[which])


def find_pieces(
    samples: Samples,
    sample_keys: NDArray[Any],
    keys: NDArray[Any],
    from_ns: NDArray[np.int64],
    to_ns: NDArray[np.int64],
) -> Pieces:
    """For each span, the samples that have its key and were taken from its start to before its end.

    The samples are in order of time, and runs with the same key do not overlap. The pieces come in
    order of span, and then of time.
    """
    starts_ns = samples["from_ns"].astype(np.int64)
    all_keys = np.concatenate([sample_keys.astype(np.int64), keys.astype(np.int64)])
    groups = np.unique(all_keys, return_inverse=True)[1] * (len(samples) + 1)
    sample_groups, span_groups = groups[: len(samples)], groups[len(samples) :]

    # A run's place combines its key with its rank in time, so one search looks for both.
    places = np.sort(sample_groups + np.arange(len(samples)))
    first = np.searchsorted(places, span_groups + np.searchsorted(starts_ns, from_ns))
    last = np.searchsorted(places, span_groups + np.searchsorted(starts_ns, to_ns))
    # The run before the first may reach into the span.
    first = np.maximum(first - 1, np.searchsorted(places, span_groups))

    span, found = expand_ranges(first, last)
    runs = samples[places[found] % (len(samples) + 1)]
    _clip(runs, from_ns[span], to_ns[span])
    return Pieces(span, runs).select(runs["count"] > 0)


def expand_ranges(starts: _Indices, ends: _Indices) -> tuple[_Indices, _Indices]:
    """Lists every index in each range. Returns which range each is in, and the index itself."""
    lengths = (ends - starts).clip(0)
    ranges = np.repeat(np.arange(len(starts)), lengths)
    offsets = np.arange(len(ranges)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return ranges, starts[ranges] + offsets


def _clip(runs: Samples, from_ns: NDArray[np.int64], to_ns: NDArray[np.int64]) -> None:
    """Cuts each run to its span, in place. A run's samples are taken to be evenly spaced."""
    starts_ns = runs["from_ns"].astype(np.int64)
    counts = runs["count"].astype(np.int64)
    intervals_ns = np.maximum(runs["span_ns"] / np.maximum(counts - 1, 1), 1)
    first = np.ceil((from_ns - starts_ns) / intervals_ns).clip(0, counts)
    end = np.ceil((to_ns - starts_ns) / intervals_ns).clip(first, counts)
    kept = end - first
    shares = kept / np.maximum(counts, 1)
    runs["from_ns"] = starts_ns + (first * intervals_ns).astype(np.int64)
    runs["span_ns"] = np.minimum(np.rint((kept - 1).clip(0) * intervals_ns), runs["span_ns"])
    runs["count"] = kept
    runs["weight_ns"] = np.rint(runs["weight_ns"] * shares)
    runs["displaced_ns"] = np.rint(runs["displaced_ns"] * shares)
