"""Defines a zone's tail: how many of its calls count as the slow ones."""

MIN_CALLS_FOR_TAIL = 20  # a zone with fewer calls has no tail
MIN_SLOW_CALLS = 10


def slow_count(calls: int) -> int:
    """One call in a hundred, raised to ten as far as that stays within a quarter of the calls."""
    one_percent = (calls + 99) // 100
    return max(one_percent, min(MIN_SLOW_CALLS, calls // 4))
