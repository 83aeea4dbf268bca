"""What a zone costs in Python, as a ratio to timing it by hand, with a column for each Python.

    python benchmarks/overhead.py [--only zones|refused|peers] [PYTHON ...]

Each PYTHON must have perfzone installed; the default is this one. The other profilers are measured
on the first alone, so only that needs them.

The cases are in overhead_cases.py, and each group of them runs in processes of its own. The Pythons
and the groups take turns, so that a slow spell of the machine falls on all. A figure is the best
batch less the best batch of the same loop with no zone. The pair's figure is its best in any
group, as the groups with fewer batches would otherwise have an easier yardstick.
"""

import argparse
import itertools
import json
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from measuring import judge, without_perf
from overhead_profile import describe_profile
from profiling import can_profile

TURNS = 4
GROUPS = {
    "zones": "Perf allowed",
    "refused": "Perf refused by a seccomp filter",
    "peers": "Other profilers",
}
PAIR = "the pair"


@dataclass(frozen=True)
class Target:
    group: str
    case: str
    yardstick: str
    most: float
    oldest: int = 11  # These are the minor versions of Python to which it applies.
    newest: int = sys.maxsize

    def __str__(self) -> str:
        return f"{self.group}: {self.case} / {self.yardstick}"


TARGETS = (
    Target("zones", "with", PAIR, 0.42, newest=13),
    Target("zones", "with", "empty C manager", 1.3, oldest=14),
    Target("zones", "decorator", PAIR, 0.4, newest=13),
    Target("zones", "decorator", PAIR, 0.75, oldest=14),
    Target("zones", "with, one integer tag", PAIR, 0.75, newest=11),
    Target("zones", "with, recording off", PAIR, 0.3, newest=11),
    Target("zones", "with, at the size limit", "with", 1.25),
    Target("refused", "with", PAIR, 0.75),
    Target("refused", "added to 5 µs of work", PAIR, 1.5),
    Target("peers", "with", "VizTracer log_event", 1 / 15, newest=11),
    Target("peers", "--zone", "VizTracer, a call", 1),
    Target("peers", "--zone", "cProfile, a call", 1),
    Target("peers", "--zone", "tracypy, a call", 1, oldest=13, newest=14),
)

# The nanoseconds of each case, by the version of Python.
Figures = dict[str, dict[str, float]]


def run_cases(python: str, group: str) -> dict[str, Any]:
    launcher = without_perf() if group == "refused" else []
    script = Path(__file__).with_name("overhead_cases.py")
    child = subprocess.run([*launcher, python, script, group], stdout=subprocess.PIPE)
    if child.returncode:
        sys.exit(f"the group {group!r} failed on {python}")
    return json.loads(child.stdout)


class Measured(NamedTuple):
    figures: dict[str, Figures]  # of each group
    lacking: dict[str, float]  # the largest share of calls that lacked each counter
    pythons: dict[str, str]  # the command for each version


def measure(pythons: list[str], groups: list[str]) -> Measured:
    commands: dict[str, str] = {}
    lacking: dict[str, float] = {}
    best: dict[tuple[str, str, str], tuple[float, float]] = {}
    for _, group, python in itertools.product(range(TURNS), groups, pythons):
        if group == "peers" and python != pythons[0]:
            continue
        result = run_cases(python, group)
        commands[result["python"]] = python
        for counter, share in result["lacking"].items():
            lacking[counter] = max(share, lacking.get(counter, 0))
        for case, times in result["best_ns"].items():
            key = (group, result["python"], case)
            best[key] = tuple(map(min, times, best.get(key, times)))

    figures: dict[str, Figures] = {group: {} for group in groups}
    for (group, version, case), (ns, baseline_ns) in best.items():
        figures[group].setdefault(version, {})[case] = ns - baseline_ns
    for version in figures[groups[0]]:
        of_version = [of_group[version] for of_group in figures.values() if version in of_group]
        best_pair_ns = min(ns[PAIR] for ns in of_version)
        for ns in of_version:
            ns[PAIR] = best_pair_ns
    return Measured(figures, lacking, commands)


def print_table(title: str, figures: Figures) -> None:
    print(f"\n{title:32}", *(f"{version:>12}" for version in figures))
    for case in dict.fromkeys(itertools.chain(*figures.values())):
        cells = (
            f"{ns[case]:6.0f}{ns[case] / ns[PAIR]:6.2f}" if case in ns else f"{'-':>12}"
            for ns in figures.values()
        )
        print(f"  {case:30}", *cells)


def list_ratios(figures: dict[str, Figures]) -> Iterator[tuple[Target, str, float]]:
    """Each target, with each version of Python to which it applies, and the figure there."""
    for target in TARGETS:
        for version, ns in figures.get(target.group, {}).items():
            minor = int(re.findall(r"\d+", version)[1])
            if target.oldest <= minor <= target.newest:
                yield target, version, ns[target.case] / ns[target.yardstick]


def main() -> int:
    parser = argparse.ArgumentParser(description="What a zone costs in Python.")
    parser.add_argument("pythons", nargs="*", default=[sys.executable], metavar="PYTHON")
    parser.add_argument("--only", action="append", choices=GROUPS, help="may be repeated")
    arguments = parser.parse_args()

    figures, lacking, pythons = measure(arguments.pythons, arguments.only or list(GROUPS))
    print(f"{platform.machine()}, Linux {platform.release()}: nanoseconds, and times the pair")
    for group, of_group in figures.items():
        print_table(GROUPS[group], of_group)
    print()
    for counter, share in sorted(lacking.items()):
        print(f"With perf refused, at most {share:.2%} of a recording's calls lacked {counter}")
    ratios = list(list_ratios(figures))
    status = judge(
        *((f"{version}, {target}", ratio, target.most) for target, version, ratio in ratios)
    )
    if status and can_profile():
        for target, version, ratio in ratios:
            if ratio > target.most and target.group != "peers":
                profile = describe_profile(pythons[version], target.group, target.case)
                print(f"Profile of {version}, {target.group}: {target.case}\n  {profile}")
    return status


if __name__ == "__main__":
    sys.exit(main())
