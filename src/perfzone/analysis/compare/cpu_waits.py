"""Decides when a zone's waiting for a CPU may be left out of the change of its time.

On a busy machine that waiting is most of the noise. But a program can also keep the CPU from
itself, and that is a true regression. Other programs treat both runs of a pair alike, as their
order is random. So the waiting stays in wherever the two sides differ in it, or in its own causes.
"""

from collections.abc import Sequence
from statistics import median

from perfzone.analysis.compare.runs import Run
from perfzone.analysis.stats.intervals import median_difference
from perfzone.recording.names import ZoneKey

_NEGLIGIBLE = 0.01  # of the zone's time


def is_waiting_noise(base: Sequence[Run], head: Sequence[Run], zone: ZoneKey) -> bool:
    """The runs are paired, and each has a time for the zone."""
    if any(run.profile.thread_count != 1 for run in (*base, *head)):
        return False
    shares = [[run.waiting_share(zone) for run in runs] for runs in (base, head)]
    if max(map(max, shares)) < _NEGLIGIBLE:
        return False
    interval = median_difference(shares[0], shares[1]).interval
    if not interval or not interval[0] <= 0 <= interval[1]:
        return False
    time_ns = median(run.zones[zone].total_ns or 0 for run in base)
    return not _may_have_more_rivals(base, head, _NEGLIGIBLE * time_ns)


def _may_have_more_rivals(base: Sequence[Run], head: Sequence[Run], negligible_ns: float) -> bool:
    """Whether the head's threads and children that have no zones used more CPU time."""
    sides = [
        [run.other_cpu_ns for run in runs if run.other_cpu_ns is not None] for runs in (base, head)
    ]
    if any(len(side) < len(base) for side in sides):
        return True
    interval = median_difference(sides[0], sides[1]).interval
    return not interval or interval[0] > negligible_ns
