"""--torch beside torch.profiler, on CPU training loops: their operators, their cost and the memory.

Each target is on a median of many rounds. The operators' totals are of steps that both tools record
at once, so that noise is the same for both; "each alone" compares their quickest rounds apart. For
the cost, the tools take turns in one process. That target includes stopping, as torch.profiler
leaves most of its work on each call until then.
"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from measuring import cost_of, judge, scratch

PROGRAM = Path(__file__).with_name("torch_loop_program.py")
OURS, THEIRS = "--torch", "torch.profiler"
COSTLIEST = 5
TOLERANCE = 0.1
MOST_GROWTH_MIB = 2

Check = tuple[str, float, float]


def paired_ratio(ours: Iterable[float], theirs: Iterable[float]) -> float:
    return median(a / b for a, b in zip(ours, theirs, strict=True))


def check_operators(model: str, rounds: dict[str, list[dict[str, float]]]) -> list[Check]:
    def times(way: str, name: str) -> list[float]:
        return [each[name] for each in rounds[way]]

    ours, theirs = (
        {name: median(times(way, name)) for name in rounds[way][0]} for way in (OURS, THEIRS)
    )
    our_top, their_top = (
        sorted(totals, key=totals.get, reverse=True)[:COSTLIEST] for totals in (ours, theirs)
    )
    print(f"{'self ms in a round':40}{OURS:>10}{THEIRS:>16}{'ratio':>8}{'each alone':>12}")
    differences = []
    for name in dict.fromkeys(their_top + our_top):
        ratio = ours[name] / theirs[name]
        apart = min(times(f"{OURS} alone", name)) / min(times(f"{THEIRS} alone", name))
        differences.append(abs(ratio - 1))
        print(f"{name:40}{ours[name]:10.2f}{theirs[name]:16.2f}{ratio:8.3f}{apart:12.3f}")
    # An operator that is all but tied with the fifth may take its place.
    least_ms = theirs[their_top[-1]] * (1 - TOLERANCE)
    strangers = [name for name in our_top if theirs[name] < least_ms]
    return [
        (f"{model}: operators among our costliest and not among theirs", len(strangers), 0),
        (f"{model}: greatest difference in their totals", max(differences), TOLERANCE),
    ]


def check_cost(model: str, rounds: dict[str, list[tuple[float, float]]]) -> list[Check]:
    alone = {way: [each[0] for each in times] for way, times in sorted(rounds.items())}
    in_all = {way: [each[1] for each in times] for way, times in rounds.items()}
    print(f"{'CPU time of a step':40}{'ms':>10}{'against plain':>16}{'with stopping':>20}")
    for way, times_ms in alone.items():
        ratios = [paired_ratio(each[way], each["plain"]) for each in (alone, in_all)]
        print(f"{way:40}{median(times_ms):10.2f}{ratios[0]:16.3f}{ratios[1]:20.3f}")
    pairs = [(OURS + more, THEIRS + more) for more in ("", ", shapes")]
    return [
        (f"{model}: {ours}, against {theirs}", paired_ratio(in_all[ours], in_all[theirs]), 1)
        for ours, theirs in pairs
    ]


def check_memory(label: str, shapes: str, capture: str) -> Check:
    with scratch() as directory:
        options = {"PERFZONE_OUTPUT": directory / "rec", "PERFZONE_CAPTURE": capture}
        cost = cost_of(sys.executable, PROGRAM, "grow", shapes, PERFZONE_TORCH=1, **options)
        growth_mib = float(cost.printed)
        size = sum(file.stat().st_size for file in (directory / "rec").iterdir())
    print(f"10,000 steps {label}: {growth_mib:+.2f} MiB of memory, {size / 2**20:.0f} MiB on disk")
    return f"MiB gained {label}", growth_mib, MOST_GROWTH_MIB


def main() -> int:
    checks = []
    for model in ("convolutional", "transformer"):
        print(model)
        # torch.profiler would otherwise log a line for each start and stop.
        cost = cost_of(sys.executable, PROGRAM, "compare", model, KINETO_LOG_LEVEL=6)
        result = json.loads(cost.printed)
        checks += check_operators(model, result["operators"])
        checks += check_cost(model, result["steps_ms"])
        print(flush=True)
    checks += [
        check_memory("without shapes", "fixed", ""),
        check_memory("with shapes", "fixed", "shapes"),
        check_memory("with ever new shapes", "varying", "shapes"),
    ]
    return judge(*checks)


if __name__ == "__main__":
    sys.exit(main())
