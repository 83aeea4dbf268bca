"""What an NVTX range costs under --annotations, beside a PZ_ZONE in the same run."""

import importlib.util
import subprocess
import sys
from pathlib import Path

from measuring import LINK, cost_of, judge, scratch

import perfzone as pz
from perfzone.session.injection import receiving_variables

ROUNDS = 4
JUDGED = ("a plain string", "a registered string", "the same in a domain")


def measure(program: Path) -> dict[str, float]:
    """Nanoseconds a call, by the case's label, which is also its zone's name."""
    with scratch() as directory:
        recording = directory / "recording"
        printed = cost_of(program, PERFZONE_OUTPUT=recording, **receiving_variables()).printed
        zones = pz.load(recording).report().as_dict()["flat"]
    cases = [line.split("\t") for line in printed.splitlines()]
    statuses = {counter["status"] for zone in zones for counter in zone["counters"].values()}
    made = {label: int(calls) for label, _, calls in cases}
    if {zone["name"]: zone["calls"] for zone in zones} != made or statuses != {"exact"}:
        sys.exit("the ranges were not all recorded with their counters")
    return {label: float(ns) for label, ns, _ in cases}


def main() -> int:
    (package,) = importlib.util.find_spec("nvidia.nvtx").submodule_search_locations
    with scratch() as directory:
        program, source = directory / "ranges", Path(__file__).with_suffix(".c")
        flags = ["-O2", f"-I{package}/include", *LINK, "-ldl"]
        subprocess.run(["cc", source, *flags, "-o", program], check=True)
        rounds = [measure(program) for _ in range(ROUNDS)]
    best = {label: min(costs[label] for costs in rounds) for label in rounds[0]}
    for label, ns in best.items():
        print(f"{ns:6.1f} ns  {ns / best['PZ_ZONE']:.2f}x  {label}")
    return judge(*((f"{label} / PZ_ZONE", best[label] / best["PZ_ZONE"], 3) for label in JUDGED))


if __name__ == "__main__":
    sys.exit(main())
