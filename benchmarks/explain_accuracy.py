"""How often `explain` ranks a planted cause first, and how often it blames the innocent.

    python explain_accuracy.py [FIRST_SEED [RUNS]]

Seeds below 2000 were used in tuning it.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from planted import ANSWERS

import perfzone as pz

PROGRAM = Path(__file__).with_name("planted.py")
CASES = [
    *(((cause,), factor) for cause in ANSWERS for factor in (8, 2)),
    *(((cause, "decoy"), 4) for cause in ("input", "pages", "sleep", "route")),
    *((pair, 8) for pair in (("sleep", "collection"), ("route", "input"), ("pages", "grandchild"))),
]


def explained(
    seed: int, factor: float, causes: tuple[str, ...], tail: str | None = None
) -> pz.Explanation:
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, PROGRAM, str(seed), str(factor), *causes]
        subprocess.run(
            command,
            env={**os.environ, "PERFZONE_OUTPUT": directory, "PERFZONE_NO_GC": ""},
            check=True,
        )
        return pz.load(directory).explain("step", tail=tail, brief=True)


def is_right(seed: int, factor: float, causes: tuple[str, ...]) -> bool:
    """Two causes must be the first two. Between them they slow 6% of calls, so that is the tail."""
    wanted = {ANSWERS[cause] for cause in causes if cause in ANSWERS}
    explanation = explained(seed, factor, causes, "5%" if len(wanted) > 1 else None)
    found = [(cause["kind"], cause["name"]) for cause in explanation.as_dict()["causes"]]
    right = (
        set(found[: len(wanted)]) == wanted
        if wanted
        else not {"tag", "counter"} & dict(found).keys()
    )
    if not right and os.environ.get("VERBOSE"):
        print(f"seed {seed}, {causes} at {factor}x\n{explanation}", file=sys.stderr)
    return right


def main() -> int:
    first_seed, runs = (*map(int, sys.argv[1:]), *(2000, 10)[len(sys.argv) - 1 :])
    seeds, right = iter(range(first_seed, sys.maxsize)), 0
    for causes, factor in CASES:
        passed = sum(is_right(next(seeds), factor, causes) for _ in range(runs))
        print(f"{' and '.join(causes):24}{factor}x{passed:6} of {runs}", flush=True)
        right += passed
    blamed = sum(not is_right(next(seeds), 1, ()) for _ in range(5 * runs))
    accuracy, false_rate = right / (runs * len(CASES)), blamed / (5 * runs)
    print(f"ranked first in {accuracy:.1%}, target 95% {'met' if accuracy >= 0.95 else 'MISSED'}")
    verdict = "met" if false_rate <= 0.05 else "MISSED"
    print(
        f"nothing planted: a tag or counter blamed in {blamed} of {5 * runs}, target 5% {verdict}"
    )
    return accuracy < 0.95 or false_rate > 0.05


if __name__ == "__main__":
    sys.exit(main())
