"""How many of a zone's calls are its tail."""

FEWEST_CALLS = 20  # for there to be one


def slow_count(calls: int) -> int:
    """One in a hundred, but ten if that is still only a quarter."""
    return max(-(-calls // 100), min(10, calls // 4))
