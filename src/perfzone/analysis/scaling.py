"""Scales up the count of a multiplexed event, and says that it was scaled.

The kernel multiplexes groups of events that do not all fit the PMU, so each group counts for only
part of the time. `running_ns` is that part, and `lost_ns` is the rest.
"""

from perfzone.recording.events import DUMMY_VALUE

DUMMY_REASON = f"it is a dummy, which counts nothing and reads {DUMMY_VALUE}"


def scaled(count: int, running_ns: int, lost_ns: int) -> int:
    """Extrapolate a count to the whole time, rounding to the nearest integer.

    Subtract readings first and scale afterwards, as the difference of two scaled totals can be
    negative.
    """
    return (count * (running_ns + lost_ns) + running_ns // 2) // running_ns


def describe_share(running_ns: int, lost_ns: int) -> str:
    if not running_ns:
        return "multiplexed, and never given a counter in this time"
    return f"multiplexed, and scaled up from {running_ns / (running_ns + lost_ns):.1%} of the time"
