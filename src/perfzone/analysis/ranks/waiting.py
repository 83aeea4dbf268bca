"""Tells the zones in which ranks wait for each other from those in which they work.

CPU time cannot tell, as MPI spins while it waits. But in a wait, whoever comes last stays least,
and the others stay longer by just as much as they came earlier:

    rank 0   |== work ==|........ wait ........|
    rank 1   |=========== work ============|...|
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.paces import SampledCalls

# A zone is a wait if early arrival accounts for both of these fractions.
_MIN_SHARE_OF_DURATION = 0.2  # of the calls' total duration
_MIN_SHARE_OF_DIFFERENCES = 0.5  # of the differences in duration between ranks


def is_waiting(samples: Sequence[SampledCalls]) -> bool:
    """Whether a zone is one in which ranks wait, judged from each rank's sample of its calls."""
    if len(samples) < 2:
        return False
    calls = np.concatenate([_unpack(sample) for sample in samples])
    if not len(calls):
        return False
    ordinals, starts_ns, _, _ = calls.T
    by_ordinal_then_start = np.lexsort((starts_ns, ordinals))
    ordinals, starts_ns, durations_ns, rank_ends_ns = calls[by_ordinal_then_start].T

    # Compare each call with the matching call of the rank that arrived last.
    _, group_sizes = np.unique(ordinals, return_counts=True)
    last_arrival = np.repeat(np.cumsum(group_sizes) - 1, group_sizes)
    earlier_ns = starts_ns[last_arrival] - starts_ns
    longer_ns = durations_ns - durations_ns[last_arrival]

    # A rank that had finished before the last one arrived cannot have waited for it.
    was_running = rank_ends_ns >= starts_ns[last_arrival]
    # Nor can a call that was over before the next rank arrived, as when ranks merely drift apart.
    saw_another_arrive = starts_ns + durations_ns >= np.roll(starts_ns, -1)
    waited_ns = np.minimum(earlier_ns, longer_ns).clip(0)[was_running & saw_another_arrive].sum()
    return bool(
        waited_ns > _MIN_SHARE_OF_DURATION * durations_ns.sum()
        and waited_ns >= _MIN_SHARE_OF_DIFFERENCES * np.abs(longer_ns).sum()
    )


def _unpack(sample: SampledCalls) -> NDArray[np.int64]:
    """For each systematic call: ordinal, start, duration, and when the last of them ended."""
    calls = sample.unpack()
    calls = calls[calls["is_systematic"] != 0]
    ordinals, starts_ns, durations_ns = calls["ordinal"], calls["start_ns"], calls["duration_ns"]
    rank_end_ns = (starts_ns + durations_ns).max(initial=0)
    return np.column_stack([ordinals, starts_ns, durations_ns, np.full(len(ordinals), rank_end_ns)])
