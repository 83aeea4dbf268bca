"""--torch beside torch.profiler, on CPU training loops: their operators, their cost and the memory.

The tools take turns in one process, a few steps at a time, and each figure is a median of those
rounds. The cost is of the steps alone, without what either tool does as it starts and stops.
"""

import json
import sys
from pathlib import Path
from statistics import median

from measuring import cost_of, judge, scratch

PROGRAM = Path(__file__).with_name("torch_loop_program.py")
OURS, THEIRS = "--torch", "torch.profiler"
COSTLIEST = 5
TOLERANCE = 0.1
MOST_GROWTH_MIB = 2

Check = tuple[str, float, float]


def check_operators(model: str, operators: dict[str, list[dict[str, float]]]) -> list[Check]:
    ours, theirs = (
        {name: median(each.get(name, 0) for each in rounds) for name in rounds[0]}
        for rounds in (operators[OURS], operators[THEIRS])
    )
    our_top, their_top = (
        sorted(times, key=times.get, reverse=True)[:COSTLIEST] for times in (ours, theirs)
    )
    print(f"{'self ms in a round':48}{OURS:>10}{THEIRS:>16}{'ratio':>8}")
    differences = []
    for name in dict.fromkeys(their_top + our_top):
        ratio = ours[name] / theirs[name]
        differences.append(abs(ratio - 1))
        print(f"{name:48}{ours[name]:10.2f}{theirs[name]:16.2f}{ratio:8.3f}")
    # An operator that is all but tied with the fifth may take its place.
    least_ms = theirs[their_top[-1]] * (1 - TOLERANCE)
    strangers = [name for name in our_top if theirs[name] < least_ms]
    return [
        (f"{model}: operators among our costliest and not among theirs", len(strangers), 0),
        (f"{model}: greatest difference in their times", max(differences), TOLERANCE),
    ]


def check_cost(model: str, steps_ms: dict[str, list[list[float]]]) -> list[Check]:
    rounds_ms = {way: list(map(median, rounds)) for way, rounds in steps_ms.items()}

    def ratio(way: str, base: str) -> float:
        return median(a / b for a, b in zip(rounds_ms[way], rounds_ms[base], strict=True))

    print(f"{'CPU time of a step':48}{'ms':>10}{'against plain':>16}")
    for way, times_ms in rounds_ms.items():
        print(f"{way:48}{median(times_ms):10.2f}{ratio(way, 'plain'):16.3f}")
    return [
        (f"{model}: {OURS}{more}, against {THEIRS}", ratio(OURS + more, THEIRS + more), 1)
        for more in ("", ", shapes")
    ]


def check_memory(label: str, shapes: str, capture: str) -> Check:
    with scratch() as directory:
        options = {"PERFZONE_OUTPUT": directory / "rec", "PERFZONE_CAPTURE": capture}
        cost = cost_of(sys.executable, PROGRAM, "grow", shapes, PERFZONE_TORCH=1, **options)
        growth_mib = float(cost.printed)
        size = sum(file.stat().st_size for file in (directory / "rec").iterdir())
    print(f"10,000 steps {label}: {growth_mib:+.2f} MiB of memory, {size / 2**20:.0f} MiB on disk")
    return f"MiB gained {label}", growth_mib, MOST_GROWTH_MIB


def main() -> bool:
    checks = []
    for model in ("convolutional", "transformer"):
        print(model)
        result = json.loads(cost_of(sys.executable, PROGRAM, "compare", model).printed)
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
