"""The time and memory of `explain`, the page and `show` on large recordings of several shapes.

Times are those of whole commands, as multiples of `perfzone run` on as many empty zones. The
argument may give another number of calls. scale.py has how they grow with it.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from measuring import PERFZONE, Cost, cost_of, judge, scratch
from profiling import profile_command

CALLS, REPEATS = 10_000_000, 2
MOST_RATIO, MOST_MIB = 3, 300

PROGRAM = """
import asyncio, os, sys
import perfzone as pz

def empty(calls):
    for _ in range(calls):
        with pz.zone("x"):
            pass

def tagged(calls):
    routes = [f"/{number}" for number in range(20)]
    with pz.zone("main"):
        for call in range(calls):
            with pz.zone("x", size=call * 7919 % 1000 + 1, route=routes[call % 20]):
                pass

def nested(calls):
    names = [f"stage {number}" for number in range(19)]
    for call in range(calls // 20):
        with pz.zone("x", route="abc"[call % 3]):
            for name in names:
                with pz.zone(name):
                    pass

def tasks(calls):
    async def fetch():
        with pz.zone("query", statement="SELECT 1"):
            await asyncio.sleep(0)
        for _ in range(23):
            with pz.zone("row"):
                pass

    async def client():
        for call in range(calls // 400):
            with pz.zone("x", route=f"/{call % 20}"), pz.zone("view"):
                await asyncio.gather(fetch(), fetch())

    async def serve():
        await asyncio.gather(*(client() for _ in range(8)))

    asyncio.run(serve())

def processes(calls):
    for _ in range(200):
        if not os.fork():
            sys.exit(empty(calls // 200))
        os.wait()

globals()[sys.argv[1]](int(sys.argv[2]))
"""


class Shape(NamedTuple):
    share: float  # of the calls that are of the zone x
    options: tuple[str, ...] = ()  # each for a further run of `explain`


SHAPES = {
    "tagged": Shape(1, ("--by=route", "--per=size", "--where=size>500")),
    "nested": Shape(1 / 20, ("--by=route",)),
    "tasks": Shape(1 / 50, ("--by=route",)),
    "processes": Shape(1, ("--by-thread",)),
}


def record(directory: Path, shape: str, calls: int) -> float:
    """The recording is `rec` in that directory. Returns the seconds."""
    (directory / "program.py").write_text(PROGRAM)
    options = "-o", directory / "rec", "--max-size", "64G"
    return cost_of(*PERFZONE, "run", *options, directory / "program.py", shape, calls).seconds


def commands_for(directory: Path, shape: Shape) -> dict[str, tuple[object, ...]]:
    recording = directory / "rec"
    explain = *PERFZONE, "explain", recording, "x"
    return {
        "explain": (*explain, "--format", "json"),
        **{f"explain {option}": (*explain, option) for option in shape.options},
        "the page": (*PERFZONE, "report", recording, "-o", directory / "page.html"),
        "show": (*PERFZONE, "show", recording, "--slowest", "x", "--format", "json"),
    }


def check_answers(costs: dict[str, Cost], shape: Shape, calls: int) -> None:
    explained, shown = (json.loads(costs[name].printed) for name in ("explain", "show"))
    found = explained["calls"], shown["matches"], shown["call"]["duration_ns"]
    expected = *[round(shape.share * calls)] * 2, explained["slowest"][0]["duration_ns"]
    if found != expected:
        sys.exit(f"the calls, the matches and the slowest are {found}, and not {expected}")


def measure(name: str, calls: int, empty_seconds: float) -> list[tuple[str, float, float]]:
    """Prints a row for each command on one shape, and returns their checks."""
    checks, costs = [], {}
    with scratch() as directory:
        record(directory, name, calls)
        for label, command in commands_for(directory, SHAPES[name]).items():
            cost = costs[label] = min(cost_of(*command) for _ in range(REPEATS))
            row, ratio = f"{name}: {label}", cost.seconds / empty_seconds
            print(f"  {row:<36}{cost.seconds:8.2f} s {ratio:7.2f}x {cost.mib:6.0f} MiB")
            checks.append((f"{row} / recording", ratio, MOST_RATIO))
            if ratio > MOST_RATIO:
                profile_command(row, *command)
    check_answers(costs, SHAPES[name], calls)
    return [
        *checks,
        (f"{name}: the highest peak, in MiB", max(each.mib for each in costs.values()), MOST_MIB),
    ]


def main() -> int:
    calls = int(sys.argv[1]) if sys.argv[1:] else CALLS
    seconds = []
    for _ in range(REPEATS):
        with scratch() as directory:
            seconds.append(record(directory, "empty", calls))
    print(f"{calls:,} empty zones were recorded in {min(seconds):.2f} s")
    return judge(*(check for name in SHAPES for check in measure(name, calls, min(seconds))))


if __name__ == "__main__":
    sys.exit(main())
