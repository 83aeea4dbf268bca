"""What it costs a running program to mark frames, to read them back and to save them."""

import statistics
import sys
import tempfile
from collections import defaultdict
from time import perf_counter_ns

from measuring import judge

import perfzone as pz

FRAME_NS, TARGET = 16_600_000, 0.02
FRAMES, SYSTEMS, PARTS = 3000, 20, 9  # 200 zones, all different
PLAIN_CALLS = 100_000
SAVES = 30


class Timer:
    name = "Floor"
    mark = staticmethod(pz.now_ns)

    def read(self, mark: int) -> int:
        return mark


def measure_frames() -> dict[str, list[int]]:
    zones = [
        (pz.zone(f"system {system}"), [pz.zone(f"part {system}.{part}") for part in range(PARTS)])
        for system in range(SYSTEMS)
    ]
    times, timer = defaultdict(list), Timer()

    def with_gpu_zone() -> None:
        with pz.gpu_zone("timed", timer):
            pass

    with pz.record(in_memory=True) as recording:
        cases = {
            "pz.frame()": pz.frame,
            "the last frame's rows": lambda: recording.frames(last=1).rows(),
            "the last 300 frames' rows": lambda: recording.frames().rows(),
            "pz.add_gpu_zone": lambda: pz.add_gpu_zone("added", 0, 1),
            "pz.gpu_zone, less its timer": with_gpu_zone,
        }
        for _ in range(FRAMES):
            for system, parts in zones:
                with system:
                    for part in parts:
                        with part:
                            pass
            for label, case in cases.items():
                start = perf_counter_ns()
                case()
                times[label].append(perf_counter_ns() - start)
        pz.frame()
        with tempfile.TemporaryDirectory() as directory:
            for number in range(SAVES):
                start = perf_counter_ns()
                pz.save_frames(f"{directory}/{number}")
                times["saving the last 300 frames"].append(perf_counter_ns() - start)
        assert len(recording.frames(last=2).rows()) >= 1 + SYSTEMS * (1 + PARTS)
    return times


def zone_ns(with_frames: bool) -> float:
    with pz.record():
        if with_frames:
            pz.frame()
        start = perf_counter_ns()
        for _ in range(PLAIN_CALLS):
            with pz.zone("x"):
                pass
        return (perf_counter_ns() - start) / PLAIN_CALLS


def main() -> int:
    times = measure_frames()
    for label, samples in times.items():
        median, p99 = (statistics.quantiles(samples, n=100)[at] / 1000 for at in (49, 98))
        print(f"{label:30} {median:8.1f} µs, p99 {p99:8.1f} µs")
    pairs = [(zone_ns(False), zone_ns(True)) for _ in range(30)]
    without, with_history = map(min, zip(*pairs, strict=True))
    print(
        f"a zone, loop included: {without:.0f} ns, or {with_history:.0f} ns once there are frames"
    )
    share = statistics.median(times["the last frame's rows"]) / FRAME_NS
    return judge(("the last frame / 16.6 ms", share, TARGET))


if __name__ == "__main__":
    sys.exit(main())
