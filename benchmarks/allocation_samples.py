"""What the samples of allocations cost, in CPU time.

Each figure sets a recording, which samples with stacks, against `pz.Counters`, which only counts.
It is the least of several batches. The samples have a budget in words of the file, so the cost of
a word gives the most that they can take of any program's time.
"""

import sys
import time

import numpy as np
from measuring import judge, scratch

import perfzone as pz

LARGE_BYTES = 200_000
FIXED_WORDS = 4  # of a sample, besides its frames
WORDS_A_SECOND = 8000
STORM = 100_000
ROUNDS = 5
MOST_SHARE = 0.01
MOST_STORM_RATIO = 1.5


def allocate_ns(count: int, depth: int) -> float:
    """The time of one array that is never touched, which is the cheapest large allocation."""
    if depth:
        return allocate_ns(count, depth - 1)
    start_ns = time.thread_time_ns()
    for _ in range(count):
        np.empty(LARGE_BYTES, np.uint8)
    return (time.thread_time_ns() - start_ns) / count


def counted_and_sampled_ns(count: int, depth: int, rest_seconds: float) -> tuple[float, float]:
    counted, sampled = [], []
    for _ in range(ROUNDS):
        with pz.Counters("allocated-bytes"):
            counted.append(allocate_ns(count, depth))
        with scratch() as directory, pz.record(directory / "rec", events="memory", stacks=1):
            allocate_ns(1, depth)
            time.sleep(rest_seconds)
            sampled.append(allocate_ns(count, depth))
    return min(counted), min(sampled)


def main() -> int:
    shares = []
    for depth in (10, 30, 90):
        # With this rest, the budget has room for every array of a batch.
        counted_ns, sampled_ns = counted_and_sampled_ns(50, depth, rest_seconds=0.4)
        print(f"a sample with {depth} frames: {sampled_ns - counted_ns:,.0f} ns")
        shares.append((sampled_ns - counted_ns) / (FIXED_WORDS + depth / 2) * WORDS_A_SECOND / 1e9)
    counted_ns, sampled_ns = counted_and_sampled_ns(STORM, 30, rest_seconds=0)
    print(f"an array in a tight loop: {counted_ns:,.0f} ns counted, {sampled_ns:,.0f} ns sampled")
    return judge(
        ("the whole budget, as a share of one CPU", max(shares), MOST_SHARE),
        ("the tight loop, sampled against counted", sampled_ns / counted_ns, MOST_STORM_RATIO),
    )


if __name__ == "__main__":
    sys.exit(main())
