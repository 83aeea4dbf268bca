"""What counting allocations costs, beside memray and tracemalloc.

    python benchmarks/memory.py [DIRECTORY]

Each way runs the whole of examples/stdlib.py, on DIRECTORY if one is given. A figure is the fastest
of its runs, which go in random order. It is the time of the program's process, start-up included,
and leaves out each tool's report. A second unrecorded run shows how much of a ratio is noise.

A machine whose speed drifts makes that noise as large as the cost. So each of our ways also shares
one CPU with an unrecorded run, where both meet the same speed, and their CPU times are compared.
That doubles the stack samples in each second of work, so it is judged against `perfzone run`.
"""

import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from time import perf_counter_ns

from measuring import PERFZONE, ROOT, cost_of, judge, scratch
from profiling import profile_command

import perfzone as pz

ROUNDS = 7
PEER_ROUNDS = 1  # The peers take many times as long, and their ratios need no precision.
PAIRS = 3
MOST = 1.05
BATCHES, BATCH_CALLS = 100, 10_000

PLAIN, RECORDED, MEMORY = "unrecorded", "perfzone run", "perfzone run -e memory"
QUIETLY = ("sh", "-c", '"$@" 2>/dev/null', "sh")
TIMED = ("bash", "-c", 'TIMEFORMAT="%R %U %S"; { time "$@" >/dev/null 2>&1; } 2>&1', "bash")
PYTHON = (*TIMED, sys.executable)
PYTHON_ON_ONE_CPU = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)), *PYTHON)

Command = tuple[object, ...]


def own_ways(output: Path, python: Command = PYTHON) -> dict[str, Command]:
    run = (*QUIETLY, *PERFZONE, "run", "-o", output)
    return {
        PLAIN: python,
        "unrecorded again": python,
        RECORDED: (*run, "--", *python),
        MEMORY: (*run, "-e", "memory", "--", *python),
        f"{MEMORY} --no-stacks": (*run, "-e", "memory", "--no-stacks", "--", *python),
    }


def peer_ways(output: Path) -> dict[str, Command]:
    memray = (*PYTHON, "-m", "memray", "run", "--quiet", "-o", output)
    return {
        "memray, malloc only": memray,
        "memray, Python's allocators too": (*memray, "--trace-python-allocators"),
        "tracemalloc": (*PYTHON, "-X", "tracemalloc"),
    }


def run_example(command: Command, arguments: list[str]) -> tuple[float, float]:
    """The seconds that the program took, by the clock and on a CPU."""
    printed = cost_of(*command, ROOT / "examples/stdlib.py", *arguments).printed
    elapsed, user, system = map(float, printed.split())
    return elapsed, user + system


def cpu_ratio(name: str, arguments: list[str]) -> float:
    """The median ratio of that way's CPU time to that of an unrecorded run on the same CPU."""
    ratios = []
    for _ in range(PAIRS):
        with scratch() as directory, ThreadPoolExecutor() as pool:
            ways = own_ways(directory / "out", PYTHON_ON_ONE_CPU)
            runs = [pool.submit(run_example, ways[way], arguments) for way in (name, PLAIN)]
            (_, cpu_seconds), (_, plain_cpu_seconds) = (run.result() for run in runs)
        ratios.append(cpu_seconds / plain_cpu_seconds)
    return median(ratios)


def time_example(arguments: list[str]) -> dict[str, float]:
    fastest: dict[str, float] = {}
    for number in range(ROUNDS):
        names = [*own_ways(Path()), *(peer_ways(Path()) if number < PEER_ROUNDS else ())]
        for name in random.sample(names, len(names)):
            with scratch() as directory:
                command = (own_ways(directory / "out") | peer_ways(directory / "out"))[name]
                seconds, _ = run_example(command, arguments)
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
    on_one_cpu = {name: cpu_ratio(name, sys.argv[1:]) for name in own_ways(Path()) if name != PLAIN}
    print(f"\n{'examples/stdlib.py':36}{'seconds':>8}{'ratio':>8}  CPU time on one CPU")
    for name in own_ways(Path()) | peer_ways(Path()):
        paired = f"{on_one_cpu[name]:8.3f}" if name in on_one_cpu else ""
        print(f"{name:36}{seconds[name]:8.2f}{seconds[name] / seconds[PLAIN]:8.3f}{paired}")
    print()
    status = judge(
        (f"{MEMORY} / {PLAIN}", seconds[MEMORY] / seconds[PLAIN], MOST),
        (f"{MEMORY} / {RECORDED}, on one CPU", on_one_cpu[MEMORY] / on_one_cpu[RECORDED], MOST),
    )
    if status:
        with scratch() as directory:
            command = own_ways(directory / "out")[MEMORY]
            profile_command(MEMORY, *command, ROOT / "examples/stdlib.py", *sys.argv[1:])
    return status


if __name__ == "__main__":
    sys.exit(main())
