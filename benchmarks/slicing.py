"""The time and memory of choosing and grouping calls, in the recordings that make that hardest.

The arguments are the numbers of calls, in millions.
"""

import sys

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


def main() -> int:
    checks = []
    for millions in map(int, sys.argv[1:] or ["10"]):
        costs = {}
        for shape in ("empty", *SHAPES):
            with scratch() as rec:
                variables = {"PERFZONE_OUTPUT": rec, "PERFZONE_MAX_SIZE": "32G"}
                program = sys.executable, "-c", PROGRAM, shape, millions * 10**6
                recording = cost_of(*program, **variables)
                if shape == "empty":
                    empty_seconds = recording.seconds
                    continue
                commands = {
                    "report --by": ("report", rec, "--by", "k"),
                    "report --where": ("report", rec, "--where", "k!=/route/1"),
                    "check": ("check", rec, "step: p99.9 < 1s"),
                    "compare --by": ("compare", rec, rec, "--by", "k"),
                }
                for name, arguments in commands.items():
                    cost = costs[shape, name] = cost_of(*PERFZONE, *arguments)
                    row, ratio = f"{millions}M {shape}, {name}", cost.seconds / empty_seconds
                    print(f"{row}: {cost.seconds:.2f} s, {ratio:.2f}x, {cost.mib:.0f} MiB")
                    if name == "report --by" and shape != "processes":
                        checks.append((f"{row} / recording", ratio, MOST_RATIO))
                        if ratio > MOST_RATIO:
                            profile_command(row, *PERFZONE, *arguments)
        largest = max(costs[shape, "report --by"].mib for shape in SHAPES)
        checks.append((f"{millions}M, peak of --by in MiB", largest, MOST_MIB))
    return judge(*checks)


if __name__ == "__main__":
    sys.exit(main())
