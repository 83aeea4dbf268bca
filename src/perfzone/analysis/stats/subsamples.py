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
    """
    if count <= 2 * size:
        return np.arange(count)
    edges = np.arange(size + 1) * count // size
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])
