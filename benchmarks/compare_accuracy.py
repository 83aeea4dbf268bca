"""How often `perfzone compare` is right on this machine, with all its noise.

compare_accuracy.py [TRIES OF EACH CASE]

It prints the rows of the table in docs/accuracy.md.
"""

import json
import shlex
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from measuring import PACKAGE, PERFZONE, judge, scratch

# It does so many percent of its usual work, which takes 10 to 20 ms.
PROGRAM = """
import sys, time
import perfzone as pz

TEXT = " ".join(map(str, range(400)))

def count_words(zone, rounds):
    with pz.zone(zone):
        for _ in range(rounds):
            counts = {}
            for word in TEXT.split():
                counts[word] = counts.get(word, 0) + 1

shape, percent = sys.argv[1], int(sys.argv[2])
with pz.zone("main"):
    if shape in ("loop", "renamed"):
        count_words("count" if shape == "loop" else "tally", 3 * percent)
    elif shape == "calls":
        for _ in range(30):
            count_words("count", percent // 10)
    elif shape == "small":
        count_words("setup", 6)
        count_words("count", 3 * percent)
        count_words("write", 15)
    elif shape == "sleeps":
        for _ in range(4):
            with pz.zone("wait"):
                time.sleep(percent * 40e-6)
            count_words("count", 30)
"""
SHAPES = {
    "loop": "One loop",
    "calls": "30 calls",
    "small": "With zones of 2% and 5%",
    "sleeps": "Mostly sleeping",
}
TIME = "--fail-above", "5%"
ALLOCATIONS = "--metric", "allocated-bytes", "--fail-above", "0.5%"
SIMULATED = "--simulator", "callgrind", "--roi", "count", "--fail-above", "0.5%"

Result = dict[str, Any]


def compare(program: Path, base: str, head: str, *options: str) -> Result:
    command = shlex.join(
        ["env", f"PYTHONPATH={PACKAGE.parent}", sys.executable, "-S", str(program)]
    )
    commands = "--base", f"{command} {base}", "--head", f"{command} {head}"
    arguments = [*PERFZONE, "compare", *commands, "--format", "json", *options]
    return json.loads(subprocess.run(arguments, stdout=subprocess.PIPE).stdout)


def share(results: list[Result], outcome: str) -> float:
    return sum(result["outcome"] == outcome for result in results) / max(len(results), 1)


def print_row(label: str, results: list[Result]) -> None:
    outcomes = [result["outcome"] for result in results]
    counts = [outcomes.count(outcome) for outcome in ("pass", "fail", "unknown")]
    runs = statistics.median([result["base_runs"] for result in results] or [0])
    print("|", " | ".join(map(str, [label, len(results), *counts, round(runs)])), "|", flush=True)


def main(tries: int) -> int:
    with scratch() as directory:
        program = directory / "program.py"
        program.write_text(PROGRAM)

        def case(label: str, base: str, head: str, times: int, *options: str) -> list[Result]:
            results = [compare(program, base, head, *options) for _ in range(times)]
            print_row(label, results)
            return results

        print("| Case | Tries | Passed | Failed | Inconclusive | Median runs a side |")
        same, slower, advised = [], [], []
        for shape, words in SHAPES.items():
            for what, percent, found in (("unchanged", 100, same), ("10% slower", 110, slower)):
                sides = f"{shape} 100", f"{shape} {percent}"
                results = case(f"{words}, {what}", *sides, tries, *TIME, "--runs", "10")
                found += results
                # The first of each case's advice is followed, which bounds the time that it takes.
                if runs := next(filter(None, (each["runs_needed"] for each in results)), None):
                    advised.append(compare(program, *sides, *TIME, "--runs", str(min(runs, 200))))
        print_row("Inconclusive ones, again with the runs that it asked for", advised)

        few = max(tries // 2, 1)
        open_same = case(
            "One loop, unchanged, with no `--runs`", "loop 100", "loop 100", few, *TIME
        )
        open_slower = case("The same, 10% slower", "loop 100", "loop 110", few, *TIME)
        renamed = case("A zone renamed", "loop 100", "renamed 100", 2, *TIME)
        as_much = case("Allocating as much", "small 100", "small 100", tries, *ALLOCATIONS)
        more = case("Allocating 1% more", "small 100", "small 101", tries, *ALLOCATIONS)
        planted = case("1% more instructions", "loop 100", "loop 101", 1, *SIMULATED)
    return judge(
        ("unchanged: share that fails", share(same + open_same, "fail"), 0.05),
        ("10% slower: share that passes", share(slower + open_slower, "pass"), 0.05),
        ("ten runs, unchanged: share that is inconclusive", share(same, "unknown"), 0.25),
        ("no --runs: share that is inconclusive", share(open_same + open_slower, "unknown"), 0.1),
        ("a renamed zone: share that passes", share(renamed, "pass"), 0),
        ("allocating as much: share that does not pass", 1 - share(as_much, "pass"), 0),
        ("allocating 1% more: share that does not fail", 1 - share(more, "fail"), 0),
        ("1% more simulated instructions: missed", 1 - share(planted, "fail"), 0),
    )


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 10))
