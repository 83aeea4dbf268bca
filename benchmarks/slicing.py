"""The time and memory of choosing and grouping calls, in the recordings that make that hardest.

The arguments are the numbers of calls, in millions.
"""

import sys
from pathlib import Path

from measuring import PERFZONE, cost_of, judge, scratch
from profiling import profile_command

MOST_RATIO, MOST_MIB = 3, 300
PROGRAM = """
import asyncio, os, sys
import perfzone as pz

ROUTES = [f"/route/{number}" for number in range(20)]

def empty(calls):
    for _ in range(calls):
        with pz.zone("request"):
            pass

def unique(calls):
    for number in range(calls):
        with pz.zone("step", k=f"id {number}"):
            pass

def nested(calls):
    for number in range(calls // 5):
        with pz.zone("step"):
            for _ in range(2):
                with pz.zone("outer"), pz.zone("inner"):
                    pass
            pz.tag(k=ROUTES[number % 20])

async def spawned():
    for _ in range(8):
        with pz.zone("inner"):
            pass

async def spawning(calls):
    for number in range(calls // 10):
        with pz.zone("step", k=ROUTES[number % 20]):
            task = asyncio.create_task(spawned())
        if number % 100 == 99:
            await task

def tasks(calls):
    asyncio.run(spawning(calls))

def processes(calls):
    for _ in range(2000):
        if not os.fork():
            nested(calls // 2000)
            sys.exit()
        os.wait()

globals()[sys.argv[1]](int(sys.argv[2]))
"""
SHAPES = ("unique", "nested", "tasks", "processes")


def record(recording: Path, shape: str, millions: int) -> float:
    """Returns the seconds."""
    program = sys.executable, "-c", PROGRAM, shape, millions * 10**6
    return cost_of(*program, PERFZONE_OUTPUT=recording, PERFZONE_MAX_SIZE="32G").seconds


def measure(shape: str, millions: int, empty_seconds: float) -> list[tuple[str, float, float]]:
    """Prints a row for each command on one shape, and returns the checks of `report --by`."""
    label = f"{millions}M {shape}"
    is_one_process = shape != "processes"  # Only such a shape has a target for its time.
    with scratch() as recording, scratch() as other:
        record(recording, shape, millions)
        commands = {
            "report --by": ("report", recording, "--by", "k"),
            "report --where": ("report", recording, "--where", "k!=/route/1"),
            "check": ("check", recording, "step: p99.9 < 1s"),
        }
        if is_one_process:
            record(other, shape, millions)
            commands["compare --by"] = "compare", recording, other, "--by", "k"
        costs = {name: cost_of(*PERFZONE, *arguments) for name, arguments in commands.items()}
        for name, cost in costs.items():
            ratio = cost.seconds / empty_seconds
            print(f"{label}, {name}: {cost.seconds:.2f} s, {ratio:.2f}x, {cost.mib:.0f} MiB")

        checks = [(f"{label}: peak of --by in MiB", costs["report --by"].mib, MOST_MIB)]
        if is_one_process:
            ratio = costs["report --by"].seconds / empty_seconds
            checks.append((f"{label}: --by / recording", ratio, MOST_RATIO))
            if ratio > MOST_RATIO:
                profile_command(label, *PERFZONE, *commands["report --by"])
    return checks


def main() -> int:
    checks = []
    for millions in map(int, sys.argv[1:] or ["10"]):
        with scratch() as recording:
            empty_seconds = record(recording, "empty", millions)
        for shape in SHAPES:
            checks += measure(shape, millions, empty_seconds)
    return judge(*checks)


if __name__ == "__main__":
    sys.exit(main())
