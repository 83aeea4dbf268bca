"""How long `perfzone export` takes, and in how much memory, beside VizTracer saving as many calls.

perfzone's time is that of the whole command, with Python's start. VizTracer's is that of save().
"""

import sys

from measuring import cost_of, judge, scratch

SIZES, REPEATS = (10**6, 10**7), 3
FASTER, MOST_MIB, MOST_GROWTH = 5, 200, 1.1

CALLS = """
import sys, time
def work(): pass
def main(work):
    for _ in range(int(sys.argv[1])):
        work()
"""
RECORD = f"""{CALLS}
import perfzone as pz
with pz.record(sys.argv[2]):
    main(pz.zone(work))
"""
VIZTRACER = f"""{CALLS}
from viztracer import VizTracer
tracer = VizTracer(verbose=0, tracer_entries=int(sys.argv[1]) + 100, file_info=False)
tracer.start()
main(work)
tracer.stop()
start = time.perf_counter()
tracer.save(sys.argv[2])
print(time.perf_counter() - start)
"""


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds, unless the program prints its own, and the peak in MiB."""
    cost = cost_of(sys.executable, *arguments)
    return float(cost.printed or cost.seconds), cost.mib


def main() -> int:
    results = {}
    for calls in SIZES:
        with scratch() as directory:
            recording, output = directory / "rec", directory / "out.json"
            measure("-c", RECORD, calls, recording)
            export = "-m", "perfzone", "export", recording, "-o", output, "--format"
            cases = {format: (*export, format) for format in ("trace", "perfetto", "speedscope")}
            if calls == SIZES[0]:
                cases["VizTracer"] = "-c", VIZTRACER, calls, output
            for label, arguments in list(cases.items()) * REPEATS:
                result = (*measure(*arguments), output.stat().st_size / calls)
                results[label, calls] = min(results.get((label, calls), result), result)
                output.unlink()
    for (label, calls), (seconds, mib, size) in results.items():
        print(
            f"{calls:>10,} calls, {label:10} {seconds:6.2f} s {mib:6.0f} MiB {size:4.0f} B a call"
        )

    (seconds, mib, _), (_, large_mib, _) = (results["trace", calls] for calls in SIZES)
    return judge(
        ("time / VizTracer's", seconds / results["VizTracer", SIZES[0]][0], 1 / FASTER),
        ("peak in MiB", mib, MOST_MIB),
        ("growth of memory", large_mib / mib, MOST_GROWTH),
    )


if __name__ == "__main__":
    sys.exit(main())
