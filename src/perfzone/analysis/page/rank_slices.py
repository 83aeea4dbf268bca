"""Divides each rank's busy time among runs of frames, so that the page can total any span."""

import math
from collections.abc import Mapping

import numpy as np

from perfzone.analysis.page.model import RankSlices
from perfzone.analysis.ranks.model import Imbalance

_MOST_VALUES = 20_000  # for all the ranks together


def slices_of(
    imbalance: Imbalance, starts_ns: Mapping[int, int], last_duration_ns: int
) -> RankSlices | None:
    """`starts_ns` has the start of every frame by its index, in order."""
    if not imbalance.busy_frames:
        return None
    most_slices = max(_MOST_VALUES // len(imbalance.busy_frames), 1)
    indices = list(starts_ns)
    firsts = indices[:: math.ceil(len(indices) / most_slices)]
    edges = [*firsts, indices[-1] + 1]
    edges_ns = [*(starts_ns[index] for index in firsts), starts_ns[indices[-1]] + last_duration_ns]

    def busy_ns(rank: int) -> list[int] | None:
        frames = imbalance.busy_frames.get(rank)
        if frames is None:
            return None
        busy_before_ns = np.append(0, np.cumsum(frames.busy_ns))
        at_edges_ns = busy_before_ns[np.searchsorted(frames.indices, edges)]
        in_slices_ns: list[int] = np.diff(at_edges_ns).tolist()
        return in_slices_ns

    return RankSlices(edges, edges_ns, [busy_ns(each.rank) for each in imbalance.ranks])
