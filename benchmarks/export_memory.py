"""The peak memory of every export of calls, for recordings of several shapes and two sizes.

    export_memory.py [--calls N] [--shapes SHAPE...] [--exports EXPORT...]

export_memory_program.py has the shapes. Each is recorded with N calls, and with four times as many.
"""

import argparse
import sys
from pathlib import Path

from measuring import PERFZONE, Cost, cost_of, judge, scratch

PROGRAM = Path(__file__).with_name("export_memory_program.py")
SHAPES = ("plain", "tags", "tasks", "jobs", "frames", "workers", "crowd", "processes", "passes")
EXPORTS = {
    "parquet": ("--format", "parquet"),
    "dataset": ("--partition-by", "date,zone"),
    "csv": ("--format", "csv"),
    "regions": ("--format", "regions"),
    "perfetto": ("--format", "perfetto"),
    "trace": ("--format", "trace"),
    "speedscope": ("--format", "speedscope"),
    "hatchet": ("--format", "hatchet"),
}
FACTOR, MOST_MIB, MOST_GROWTH = 4, 300, 1.25


def record(recording: Path, shape: str, calls: int) -> None:
    program = sys.executable, PROGRAM, shape, calls
    settings = {"PERFZONE_MAX_SIZE": "16G", "PERFZONE_NO_GC": 1}
    if shape != "passes":
        cost_of(*program, PERFZONE_OUTPUT=recording, **settings)
        return
    # This needs no PMU: the first run names an event that it hardly ever reads.
    settings["PERFZONE_EVENTS"] = "minor-faults"
    cost_of(*program, PERFZONE_OUTPUT=recording, PERFZONE_COUNTER_SAMPLE=10**9, **settings)
    cost_of(*program, PERFZONE_OUTPUT=recording / "pass-2", **settings)


def measure(shape: str, calls: int, exports: list[str]) -> dict[str, Cost]:
    with scratch() as directory:
        record(directory / "rec", shape, calls)
        costs = {}
        for name in exports:
            output = directory / "dataset" if name == "dataset" else "/dev/null"
            costs[name] = cost_of(
                *PERFZONE, "export", directory / "rec", "-o", output, *EXPORTS[name]
            )
        return costs


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--calls", type=int, default=1_500_000)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--exports", nargs="+", choices=EXPORTS)
    options = parser.parse_args()
    print(f"Seconds and MiB at {options.calls:,} calls, and at {FACTOR * options.calls:,}")
    peaks, growths = [], []
    for shape in options.shapes:
        # The regions take Python's time for each call, and no shape changes how they are written.
        usual = [name for name in EXPORTS if name != "regions" or shape == "tags"]
        exports = options.exports or usual
        small, large = (measure(shape, options.calls * each, exports) for each in (1, FACTOR))
        for name in exports:
            figures = (
                f"{each[name].seconds:6.1f} s {each[name].mib:4.0f} MiB" for each in (small, large)
            )
            print(f"{shape:10}{name:11}", *figures, flush=True)
            peaks.append(large[name].mib)
            growths.append(large[name].mib / small[name].mib)
    return judge(("peak in MiB", max(peaks), MOST_MIB), ("growth", max(growths), MOST_GROWTH))


if __name__ == "__main__":
    sys.exit(main())
