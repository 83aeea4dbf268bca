"""What counting allocations costs, beside memray and tracemalloc.

    python benchmarks/memory.py [DIRECTORY]

Each way runs the whole of examples/stdlib.py, on DIRECTORY if one is given. A figure is the fastest
of its runs, which go in random order. It is the time of the program's process, start-up included,
and leaves out each tool's report. A second unrecorded run shows how much of a ratio is noise.
"""

import random
import sys
from pathlib import Path
from time import perf_counter_ns

from measuring import PERFZONE, ROOT, cost_of, judge, scratch

import perfzone as pz

ROUNDS = 7
PEER_ROUNDS = 2  # The peers take many times as long, and their ratios need no precision.
MOST = 1.05
BATCHES, BATCH_CALLS = 100, 10_000

PLAIN, MEMORY = "unrecorded", "perfzone run -e memory"
QUIETLY = ("sh", "-c", '"$@" 2>/dev/null', "sh")
TIMED = ("bash", "-c", 'TIMEFORMAT=%R; { time "$@" >/dev/null 2>&1; } 2>&1', "bash")
PYTHON = (*TIMED, sys.executable)


def own_ways(output: Path) -> dict[str, tuple[object, ...]]:
    run = (*QUIETLY, *PERFZONE, "run", "-o", output)
    return {
        PLAIN: PYTHON,
        "unrecorded again": PYTHON,
        "perfzone run": (*run, "--", *PYTHON),
        MEMORY: (*run, "-e", "memory", "--", *PYTHON),
        f"{MEMORY} --no-stacks": (*run, "-e", "memory", "--no-stacks", "--", *PYTHON),
    }


def peer_ways(output: Path) -> dict[str, tuple[object, ...]]:
    memray = (*PYTHON, "-m", "memray", "run", "--quiet", "-o", output)
    return {
        "memray, malloc only": memray,
        "memray, Python's allocators too": (*memray, "--trace-python-allocators"),
        "tracemalloc": (*PYTHON, "-X", "tracemalloc"),
    }


def time_example(arguments: list[str]) -> dict[str, float]:
    fastest: dict[str, float] = {}
    for number in range(ROUNDS):
        names = [*own_ways(Path()), *(peer_ways(Path()) if number < PEER_ROUNDS else ())]
        for name in random.sample(names, len(names)):
            with scratch() as directory:
                command = (own_ways(directory / "out") | peer_ways(directory / "out"))[name]
                seconds = float(cost_of(*command, ROOT / "examples/stdlib.py", *arguments).printed)
            fastest[name] = min(seconds, fastest.get(name, seconds))
    return fastest


def empty_zone_ns(events: str) -> float:
    """The best batch of empty zones, less the best batch of the same loop with none."""
    loop = [None] * BATCH_CALLS
    with_zones, without = [], []
    with scratch() as directory, pz.record(directory / "rec", events=events):
        for _ in range(BATCHES):
            start = perf_counter_ns()
            for _ in loop:
                with pz.zone("empty"):
                    pass
            middle = perf_counter_ns()
            for _ in loop:
                pass
            without.append(perf_counter_ns() - middle)
            with_zones.append(middle - start)
    return (min(with_zones) - min(without)) / BATCH_CALLS


def main() -> int:
    for events in "", "allocated-bytes,allocations", "memory":
        print(f"An empty zone with {events or 'no named events'}: {empty_zone_ns(events):.0f} ns")
    seconds = time_example(sys.argv[1:])
    print(f"\n{'examples/stdlib.py':36}{'seconds':>8}{'ratio':>8}")
    for name in own_ways(Path()) | peer_ways(Path()):
        print(f"{name:36}{seconds[name]:8.2f}{seconds[name] / seconds[PLAIN]:8.3f}")
    print()
    return judge((f"{MEMORY} / {PLAIN}", seconds[MEMORY] / seconds[PLAIN], MOST))


if __name__ == "__main__":
    sys.exit(main())
