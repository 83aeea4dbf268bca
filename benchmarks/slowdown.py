"""How much longer each example takes when it is recorded: the whole process, start-up included.

Runs go in random order. A second unrecorded run shows how much of a ratio is noise.
"""

import os
import random
import statistics
import sys
from pathlib import Path

from measuring import BUILD, ROOT, cost_of, scratch

import perfzone as pz

ROUNDS = 3
MPIEXEC = (Path(sys.executable).with_name("mpiexec"), "-n", 2)
# Each with its launcher, and its arguments.
EXAMPLES = {
    "stdlib": ((), ()),
    "service": ((), ()),
    "bfs": ((), ()),
    "stencil": (MPIEXEC, ()),
    "game": ((), (200,)),
    "heat": ((), ()),
    "train": ((), ()),
}


def one_round(name: str) -> tuple[float, float, float, int]:
    """The unrecorded seconds, the two ratios to that, and the calls."""
    launcher, arguments = EXAMPLES[name]
    command = (*launcher, sys.executable, ROOT / f"examples/{name}.py", *arguments)
    seconds = {}
    with scratch() as directory:
        # The game makes a recording of its own, which this pattern leaves with no zones.
        off = {"PERFZONE_ONLY": "nothing"}
        ways = {"off": off, "off again": off, "on": {"PERFZONE_OUTPUT": directory / "rec"}}
        for way in random.sample(list(ways), len(ways)):
            lines = directory / "lines"
            seconds[way] = cost_of(*command, HOOKS_FILENAME=lines, **ways[way]).seconds
        calls = pz.load(directory / "rec").report().as_dict()["calls"]
    plain = seconds["off"]
    return plain, seconds["on"] / plain, seconds["off again"] / plain, calls


def main() -> None:
    os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")
    os.environ.setdefault("XDG_RUNTIME_DIR", str(BUILD))  # or Vulkan complains
    print(f"{'medians':10}{'calls':>9}{'seconds':>9}{'recorded':>10}{'control':>9}")
    for name in EXAMPLES:
        rounds = [one_round(name) for _ in range(ROUNDS)]
        seconds, ratio, control, calls = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name:10}{calls:9,}{seconds:9.2f}{ratio:10.3f}{control:9.3f}", flush=True)


if __name__ == "__main__":
    main()
