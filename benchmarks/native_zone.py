"""What PZ_ZONE costs beside two reads of the CPU's clock, on one thread and on two at once.

It also times the kernel's part, which is to append a zone's 16 bytes to a file, a block at a time.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from measuring import LINK, cost_of, judge, scratch

import perfzone as pz

ROUNDS = 8


class Costs(NamedTuple):
    """Nanoseconds a zone."""

    clock_reads: float
    appending: float
    zone: float


def measure(program: Path, cpus: list[int]) -> Costs:
    """The costs on the thread where each is highest."""
    with scratch() as directory:
        recording = directory / "recording"
        printed = cost_of(program, directory / "file", *cpus, PERFZONE_OUTPUT=recording).printed
        *costs, calls = zip(*map(str.split, printed.splitlines()), strict=True)
        (zone,) = pz.load(recording).report().as_dict()["flat"]
    statuses = {counter["status"] for counter in zone["counters"].values()}
    if zone["calls"] != sum(map(int, calls)) or statuses != {"exact"}:
        sys.exit("the zones were not all recorded with their counters")
    return Costs(*(max(map(float, of_threads)) for of_threads in costs))


def best_of(rounds: list[Costs]) -> Costs:
    return Costs(*map(min, zip(*rounds, strict=True)))


def main() -> int:
    cpus = sorted(os.sched_getaffinity(0))[:2]
    on_one, on_two = [], []
    with scratch() as directory:
        program, source = directory / "zones", Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O2", "-pthread", source, *LINK, "-o", program], check=True)
        for _ in range(ROUNDS):
            on_one.append(measure(program, cpus[:1]))
            on_two.append(measure(program, cpus))
    alone, together = best_of(on_one), best_of(on_two)
    for label, costs in ("One thread", alone), ("Two threads", together):
        rest = costs.zone - costs.clock_reads - costs.appending
        print(
            f"{label}: PZ_ZONE {costs.zone:.1f} ns, of which two clock reads are "
            f"{costs.clock_reads:.1f}, appending {costs.appending:.1f} and the rest {rest:.1f}"
        )
    return judge(
        ("PZ_ZONE / two clock reads", alone.zone / alone.clock_reads, 1.25),
        ("two threads / one", together.zone / alone.zone, 1.05),
    )


if __name__ == "__main__":
    sys.exit(main())
