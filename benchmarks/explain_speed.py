"""How long `explain` takes on ten million calls, beside sorting their series with NumPy."""

import json
import math
import random
import re
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
from measuring import cost_of, judge, scratch

import perfzone as pz

SIZES, REPEATS, TARGET = (10**6, 10**7), 3, 2
SERIES = ("duration_ns", "task-clock", "page-faults", "context-switches", "tag.size")


def record(directory: Path, calls: int) -> None:
    chance = random.Random(0)
    sizes = [round(chance.lognormvariate(3, 0.8)) for _ in range(10_007)]
    with pz.record(directory), pz.zone("main"):
        for call in range(calls):
            size = sizes[call % len(sizes)]
            with pz.zone("step", size=size):
                sum(range(size))


def seconds(function) -> float:
    start = perf_counter()
    function()
    return perf_counter() - start


def measure(directory: str) -> None:
    """In a process of its own, so that the peak of its memory is that of explaining."""
    recording = pz.load(directory)
    explaining = [seconds(lambda: repr(recording.explain("step")))]
    peak_mib = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    table = recording.calls("step").select(SERIES)
    series, sorting = [column.to_numpy() for column in table.columns], []
    for _ in range(REPEATS):
        sorting.append(seconds(lambda: [np.argsort(values).size for values in series]))
        explaining.append(seconds(lambda: repr(recording.explain("step"))))
    print(json.dumps([min(explaining), min(sorting), peak_mib]))


def main() -> int:
    results = []
    for calls in SIZES:
        with scratch() as directory:
            record(directory, calls)
            output = cost_of(sys.executable, __file__, directory).printed
        explaining, sorting, peak_mib = json.loads(output)
        print(
            f"{calls:>10,} calls: {explaining:.2f} s and {peak_mib:,.0f} MiB; argsort "
            f"{sorting:.2f} s"
        )
        results.append((explaining, sorting, peak_mib))

    (small_s, _, small_mib), (large_s, sorting, large_mib) = results
    n_log_n = SIZES[1] * math.log(SIZES[1]) / (SIZES[0] * math.log(SIZES[0]))
    return judge(
        ("time / argsort", large_s / sorting, TARGET),
        ("growth of time", large_s / small_s, n_log_n),
        ("growth of memory", large_mib / small_mib, n_log_n),
    )


if __name__ == "__main__":
    sys.exit(measure(sys.argv[1]) if sys.argv[1:] else main())
