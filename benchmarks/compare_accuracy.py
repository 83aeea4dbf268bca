"""How often `perfzone compare --fail-above 5%` is right on this machine, with all its noise.

compare_accuracy.py [COMPARISONS OF IDENTICAL CODE]
"""

import collections
import json
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

from measuring import PACKAGE, PERFZONE, judge, scratch

PROGRAM = """
import sys
import perfzone as pz

def count_words(text, rounds):
    for _ in range(rounds):
        counts = {}
        for word in text.split():
            counts[word] = counts.get(word, 0) + 1

name, rounds = sys.argv[1], int(sys.argv[2])
with pz.zone("main"):
    with pz.zone(name):
        count_words(" ".join(map(str, range(400))), rounds)
"""


def outcomes(program: Path, head: str, tries: int, *options: str) -> collections.Counter[int]:
    command = shlex.join(
        ["env", f"PYTHONPATH={PACKAGE.parent}", sys.executable, "-S", str(program)]
    )
    arguments = ["compare", "--base", f"{command} count 100", "--head", f"{command} {head}"]
    arguments += ["--format", "json", *(options or ("--fail-above", "5%"))]
    results = [
        subprocess.run([*PERFZONE, *arguments], stdout=subprocess.PIPE) for _ in range(tries)
    ]
    statuses = collections.Counter(result.returncode for result in results)
    runs = [json.loads(result.stdout)["base_runs"] for result in results]
    print(
        f"{head:10} {tries:3} tries: {statuses[0]} passed, {statuses[1]} failed, {statuses[3]} "
        f"inconclusive; runs a side: median {statistics.median(runs):.0f}, most {max(runs)}",
        flush=True,
    )
    return statuses


def main(tries: int) -> int:
    simulated = "--simulator", "callgrind", "--roi", "count", "--fail-above", "0.5%"
    with scratch() as directory:
        program = directory / "program.py"
        program.write_text(PROGRAM)
        slower = outcomes(program, "count 110", tries // 5)
        same = outcomes(program, "count 100", tries)
        renamed = outcomes(program, "tally 100", 5)
        planted = outcomes(program, "count 101", 1, *simulated)
    return judge(
        ("identical code: share that fails", same[1] / tries, 0.05),
        ("identical code: share that does not pass", 1 - same[0] / tries, 0.1),
        ("10% slower: share that does not fail", 1 - slower[1] / (tries // 5), 0.1),
        ("a renamed zone: passes", renamed[0], 0),
        ("1% more simulated instructions: missed", 1 - planted[1], 0),
    )


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 100))
