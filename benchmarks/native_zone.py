"""What PZ_ZONE costs beside two reads of the CPU's clock, on one thread and on two at once."""

import os
import subprocess
import sys
from pathlib import Path

from measuring import LINK, cost_of, judge, scratch

import perfzone as pz

ROUNDS = 8


def measure(program: Path, cpus: list[int]) -> tuple[float, float]:
    """The floor and a zone, in nanoseconds, on the thread where they cost most."""
    with scratch() as recording:
        printed = cost_of(program, *cpus, PERFZONE_OUTPUT=recording).printed
        floors, zones, calls = zip(*map(str.split, printed.splitlines()), strict=True)
        (zone,) = pz.load(recording).report().as_dict()["flat"]
    statuses = {counter["status"] for counter in zone["counters"].values()}
    if zone["calls"] != sum(map(int, calls)) or statuses != {"exact"}:
        sys.exit("the zones were not all recorded with their counters")
    return max(map(float, floors)), max(map(float, zones))


def main() -> int:
    cpus = sorted(os.sched_getaffinity(0))[:2]
    with scratch() as directory:
        program, source = directory / "zones", Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O2", "-pthread", source, *LINK, "-o", program], check=True)
        rounds = [(*measure(program, cpus[:1]), *measure(program, cpus)) for _ in range(ROUNDS)]
    floor, alone, floors, together = map(min, zip(*rounds, strict=True))
    print(f"One thread:  two clock reads {floor:.1f} ns, PZ_ZONE {alone:.1f} ns")
    print(f"Two threads: two clock reads {floors:.1f} ns, PZ_ZONE {together:.1f} ns")
    return judge(
        ("PZ_ZONE / two clock reads", alone / floor, 1.5),
        ("two threads / one", together / alone, 1.15),
    )


if __name__ == "__main__":
    sys.exit(main())
