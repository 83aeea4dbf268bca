"""What the drivers share: mostly ordinary inputs, a few that hit the fault, and one zone."""

import json
import random
import sys
import time
from collections.abc import Callable

import perfzone as pz

CALLS, RATE = 2000, 0.025
chance = random.Random(int(sys.argv[1]))


def words(fewest: int, most: int) -> str:
    count = chance.randint(fewest, most)
    return " ".join(
        "".join(chance.choices("etaoinshr", k=chance.randint(2, 8))) for _ in range(count)
    )


def drive(call: Callable, ordinary: Callable[[], object], faulty: Callable[[], object]) -> None:
    """Prints how long each call took, by the driver's own clock."""
    inputs = [faulty() if chance.random() < RATE else ordinary() for _ in range(CALLS)]
    durations_ns = []
    for each in inputs:
        start_ns = time.perf_counter_ns()
        with pz.zone("call"):
            call(each)
        durations_ns.append(time.perf_counter_ns() - start_ns)
    print(json.dumps(durations_ns))
