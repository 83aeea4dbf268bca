"""Scales up the count of a multiplexed event, and says that it was scaled.

The kernel multiplexes groups of events that do not all fit the PMU, so each group counts for only
part of the time. `running_ns` is that part, and `lost_ns` is the rest. On a hybrid CPU, the time
on a kind of core that lacks the event is lost too.
"""

from perfzone.recording.events import DUMMY_VALUE

DUMMY_REASON = f"it is a dummy, which counts nothing and reads {DUMMY_VALUE}"
SOME_CORES_ADVICE = "`perfzone events NAME` says which cores, and `taskset` keeps a program on them"


def scaled(count: int, running_ns: int, lost_ns: int) -> int:
    """Extrapolate a count to the whole time, rounding to the nearest integer.

    Subtract readings first and scale afterwards, as the difference of two scaled totals can be
    negative.
    """
    return (count * (running_ns + lost_ns) + running_ns // 2) // running_ns


def describe_share(running_ns: int, lost_ns: int, *, on_some_cores: bool) -> str:
    """Why a count that lost time is an estimate, or is missing if it lost all of it."""
    cause = "only some kinds of core count it" if on_some_cores else "multiplexed"
    if running_ns:
        share = running_ns / (running_ns + lost_ns)
        scaling = "it is scaled up" if on_some_cores else "scaled up"
        return f"{cause}, and {scaling} from {share:.1%} of the time"
    if on_some_cores:
        return f"{cause}, and it had no counter in this time"
    return f"{cause}, and never given a counter in this time"
