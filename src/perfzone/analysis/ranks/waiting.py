"""Tells the zones in which ranks wait for each other from those in which they work.

CPU time cannot tell, as MPI spins while it waits. But in a wait, whoever comes last stays least,
and the others stay longer by just as much as they came earlier:

    rank 0   |== work ==|........ wait ........|
    rank 1   |=========== work ============|...|
"""

from collections.abc import Sequence

import numpy as np

_EXPLAINED, _LEAST_SHARE = 0.5, 0.2  # of the differences in duration, and of the durations


def is_waiting(samples: Sequence[tuple[bytes, int]]) -> bool:
    """Takes each rank's sampled calls, with what puts its times on the common clock."""
    rows = [
        np.frombuffer(each, np.int64).reshape(-1, 3) + np.array([0, shift, 0])
        for each, shift in samples
    ]
    ends = [np.full(len(each), (each[:, 1] + each[:, 2]).max(initial=0)) for each in rows]
    calls = np.column_stack([np.concatenate(rows), np.concatenate(ends)])
    calls = calls[np.lexsort((calls[:, 1], calls[:, 0]))]
    if len(rows) < 2 or not len(calls):
        return False
    _, counts = np.unique(calls[:, 0], return_counts=True)
    last = calls[np.repeat(np.cumsum(counts) - 1, counts)]  # to arrive at the same call
    earlier_ns, longer_ns = last[:, 1] - calls[:, 1], calls[:, 2] - last[:, 2]
    was_there = calls[:, 3] >= last[:, 1]  # a rank that had finished cannot have waited
    waited_ns = np.minimum(earlier_ns, longer_ns).clip(0)[was_there].sum()
    return bool(
        waited_ns > _LEAST_SHARE * calls[:, 2].sum()
        and waited_ns >= _EXPLAINED * np.abs(longer_ns).sum()
    )
