"""What grows with a recording, and what must not: its file, and the time and memory of a report.
Also what `import perfzone` adds to Python's start.
"""

import json
import sys
from pathlib import Path

from measuring import PERFZONE, Cost, cost_of, judge, scratch

SIZES, REPEATS, STARTS = (2_000_000, 20_000_000), 3, 200
PROGRAM = """
import itertools, sys, time
import perfzone as pz
def main():
    for _ in itertools.repeat(None, int(sys.argv[1])):
        with pz.zone("x"):
            pass
start = time.perf_counter()
main()
print(time.perf_counter() - start)
"""


def record_and_report(recording: Path, calls: int) -> tuple[float, Cost, float]:
    """The seconds of the loop, the cost of the whole command, and the bytes a call."""
    loop = cost_of(sys.executable, "-c", PROGRAM, calls, PERFZONE_OUTPUT=recording)
    report = cost_of(*PERFZONE, "report", recording)
    found = json.loads(cost_of(*PERFZONE, "report", recording, "--format", "json").printed)
    if found["retained_calls"] != calls:
        sys.exit(f"the calls were not all recorded:\n{report.printed}")
    size = sum(file.stat().st_size for file in recording.iterdir())
    return float(loop.printed), report, size / calls


def main() -> int:
    best = {}
    for calls in SIZES:
        tries = []
        for _ in range(REPEATS):
            with scratch() as recording:
                tries.append(record_and_report(recording, calls))
        seconds, report, size = best[calls] = tuple(map(min, zip(*tries, strict=True)))
        print(
            f"{calls:>10,} calls: recorded in {seconds:.2f} s and {size:.2f} bytes each; "
            f"report {report.seconds:.2f} s, {report.mib:.0f} MiB"
        )

    starts = [
        [cost_of(sys.executable, "-c", program).seconds for program in ("pass", "import perfzone")]
        for _ in range(STARTS)
    ]
    bare, importing = map(min, zip(*starts, strict=True))
    print(f"Python starts in {bare * 1000:.1f} ms, or {importing * 1000:.1f} ms with perfzone")

    (_, small, _), (seconds, large, size) = best.values()
    return judge(
        ("bytes a call", size, 17),
        ("report / recording", large.seconds / seconds, 0.5),
        ("report's peak in MiB", large.mib, 150),
        ("growth of that peak", large.mib / small.mib, 1.05),
        ("start with perfzone / without", importing / bare, 1.3),
    )


if __name__ == "__main__":
    sys.exit(main())
