"""The longest that one empty zone holds its program up, as seen from outside the recorder.

With recording off, the same loop shows how much of that is the machine's.
"""

import contextlib
from collections import defaultdict
from time import perf_counter_ns

import numpy as np
from measuring import scratch

import perfzone as pz

CALLS, ROUNDS = 2_000_000, 5
CASES = {
    "recording off": (None, False),
    "recording": ("1G", False),
    "at the size limit": ("8M", False),
    "with frames": ("1G", True),
}


def laps_ns() -> np.ndarray:
    times = np.ones(CALLS + 1, np.int64)  # so that its pages are there
    view = memoryview(times)
    for at in range(len(view)):
        with pz.zone("x"):
            pass
        view[at] = perf_counter_ns()
    return np.diff(times)


def main() -> None:
    laps = defaultdict(list)
    for label, (max_size, with_frames) in list(CASES.items()) * ROUNDS:
        with contextlib.ExitStack() as stack:
            if max_size:
                stack.enter_context(pz.record(stack.enter_context(scratch()), max_size=max_size))
            if with_frames:
                pz.frame()
            laps[label].append(laps_ns())
    print(f"{f'µs, of {CALLS * ROUNDS:,} calls':26}{'p50':>9}{'p99.9':>9}{'p99.99':>9}{'max':>9}")
    for label, rounds in laps.items():
        figures = np.percentile(np.concatenate(rounds), (50, 99.9, 99.99, 100)) / 1000
        print(f"{label:26}" + "".join(f"{figure:9.2f}" for figure in figures))


if __name__ == "__main__":
    main()
