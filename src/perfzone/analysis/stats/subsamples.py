"""Repeatable ways to pick a few of very many items, keeping their order."""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]


def systematic_sample(items: Indices, size: int) -> Indices:
    """A centred systematic sample: the middle item of each of `size` equal slices.

    With no more items than that, it is all of them.
    """
    if len(items) <= size:
        return items
    return items[((np.arange(size) + 0.5) * len(items) / size).astype(np.intp)]


def stratified_sample(count: int, size: int) -> Indices:
    """A stratified sample of range(count): one random index from each of `size` equal strata.

    Unlike a systematic sample, it cannot fall into step with a period in the data. The seed is
    fixed, so the result is always the same. Up to twice `size`, every index is taken.

    Unlike the textbook's, these strata have a whole number of items each, so the last
    `count % size` indices are in none and are never drawn.
    """
    if count <= 2 * size:
        return np.arange(count)
    stratum_size = count // size
    stratum_starts = np.arange(0, stratum_size * size, stratum_size)
    return stratum_starts + np.random.default_rng(0).integers(0, stratum_size, size)
